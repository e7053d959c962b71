/* The recorder while its events run, and afterwards. */
#include "record/counters.h"
#include "record/recorder_state.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/epoll.h>
#include <sys/mman.h>

enum {
	/* At most so much is lost to kill -9, and a binary must last so long to be opened. */
	DRAIN_MILLISECONDS = 100,
	MILLISECOND = 1000000,
};

/* Switches the events if it is time, and returns how many milliseconds may pass before the next. */
static int follow_schedule(struct recorder *recorder)
{
	const u64_vec *times = &recorder->options->switch_times;
	uint64_t now = (monotonic_now() - recorder->start_time) / MILLISECOND;
	for (; recorder->switches_done < times->count; recorder->switches_done++) {
		uint64_t next = times->items[recorder->switches_done];
		if (next > now)
			return MIN(next - now, DRAIN_MILLISECONDS);
		recorder->is_on = !recorder->is_on;
		counters_switch(&recorder->plan.events, recorder->is_on);
	}
	return DRAIN_MILLISECONDS;
}

/* Returns whether `stop_fd` can be read. */
static bool wait_for_records(struct recorder *recorder, int milliseconds, int stop_fd)
{
	struct epoll_event ready[64];
	int count = epoll_wait(recorder->poll_fd, ready, ARRAY_COUNT(ready), milliseconds);
	bool asked = false;
	for (int i = 0; i < count; i++) {
		if (ready[i].data.fd == stop_fd) {
			asked = true;
		} else if (ready[i].events & (EPOLLHUP | EPOLLERR)) {
			epoll_ctl(recorder->poll_fd, EPOLL_CTL_DEL, ready[i].data.fd, NULL);
			recorder->living--;
		}
	}
	return asked;
}

struct error *recorder_run(struct recorder *recorder, int stop_fd, enum recorder_stop *stop)
{
	struct epoll_event interest = {.events = EPOLLIN, .data.fd = stop_fd};
	if (epoll_ctl(recorder->poll_fd, EPOLL_CTL_ADD, stop_fd, &interest) != 0 && errno != EEXIST)
		return error_errno(errno, "cannot wait for samples");
	for (uint64_t limit = recorder->options->max_size;;) {
		bool asked = wait_for_records(recorder, follow_schedule(recorder), stop_fd);
		LOCK_SCOPE(&recorder->lock);
		struct error *error = recorder_drain(recorder);
		recorder->has_failed = error;
		TRY(error);
		if (limit && recorder->writer.data_size >= limit)
			*stop = STOP_SIZE_REACHED;
		else if (asked)
			*stop = STOP_ASKED;
		else if (!recorder->living && !target_is_cpus(&recorder->target))
			*stop = STOP_TASKS_ENDED;
		else
			continue;
		return NULL;
	}
}

static uint64_t read_lost_count(const struct selector *event, const struct counter *counter,
                                size_t place_in_group)
{
	uint64_t format = event->attr.read_format, words[512];
	size_t times = __builtin_popcountll(format & (READ_TIME_ENABLED | READ_TIME_RUNNING));
	size_t index = format & READ_GROUP ? 3 + times + 3 * place_in_group : 2 + times;
	ssize_t size = format & READ_LOST ? read(counter->fd, words, sizeof words) : 0;
	return size > (ssize_t)(8 * index) ? words[index] : 0;
}

/* The kernel tells of a loss with the next record that fits, so the last is only in its counters.
 */
static void add_lost_counts(struct recorder *recorder)
{
	struct encoder *out = &recorder->writer.records;
	uint64_t total = 0;
	size_t place = 0;
	vec_each (event, &recorder->plan.events) {
		place = event->is_member ? place + 1 : 0;
		vec_each (counter, &event->counters) {
			uint64_t lost = read_lost_count(event, counter, place);
			if (!lost)
				continue;
			total += lost;
			size_t begin = encode_record_begin(out, RECORD_LOST_SAMPLES, 0);
			encode_u64(out, lost);
			encode_trailer(out, begin, &event->attr, &(struct record_trailer){.id = counter->id});
			encode_record_end(out, begin);
		}
	}
	recorder->totals.lost = MAX(recorder->totals.lost, total);
}

static void warn_of_losses(struct recorder *recorder)
{
	const struct record_totals *totals = &recorder->totals;
	const struct ring *ring = recorder->rings.items;
	struct runtime *runtime = recorder->host.runtime;
	if (totals->lost && !recorder->was_full)
		runtime_say(
		    runtime, totals->lost > totals->samples / 100 ? SEVERITY_WARNING : SEVERITY_NOTE,
		    "the kernel or the CPU dropped %" PRIu64 " records although the buffers had room; "
		    "fewer samples (-F, -c) may help",
		    totals->lost);
	else if (totals->lost)
		runtime_say(runtime, SEVERITY_WARNING,
		            "%" PRIu64 " records were lost (%.1f%%) because a buffer was full; use larger "
		            "buffers (-m %" PRIu64 "K) or fewer samples (-F, -c)%s",
		            totals->lost, 100.0 * totals->lost / (totals->lost + totals->samples),
		            ring->data_size * 4 >> 10,
		            recording_samples(&recorder->layout, SAMPLE_STACK_USER)
		                ? ", or copy less of the stack (--call-graph dwarf,SIZE)"
		                : "");
	if (totals->throttles)
		runtime_say(
		    runtime, SEVERITY_WARNING,
		    "the kernel throttled sampling %" PRIu64 " times, so busy stretches have too few "
		    "samples; take fewer (-F, -c), or raise the sysctl "
		    "kernel.perf_event_max_sample_rate (it is %d)",
		    totals->throttles, (int)host_setting(&recorder->host, "perf_event_max_sample_rate", 0));
	if (totals->cut_traces)
		runtime_say(runtime, SEVERITY_WARNING,
		            "the trace has %" PRIu64 " gaps because its buffer was full; use a larger one "
		            "(-m ,%" PRIu64 "K) or trace less",
		            totals->cut_traces, ring->aux_size * 4 >> 10);
}

static struct error *write_last_records(struct recorder *recorder)
{
	TRY(recorder_drain(recorder));
	add_lost_counts(recorder);
	TRY(recorder_flush_plain(recorder));
	return writer_checkpoint(&recorder->writer);
}

struct error *recorder_finish(struct recorder *recorder, struct record_totals *totals)
{
	struct writer *writer = &recorder->writer;
	LOCK_SCOPE(&recorder->lock);
	recorder->is_on = false;
	counters_switch(&recorder->plan.events, false);
	struct error *error = NULL;
	if (!recorder->is_live) {
		error = recorder->has_failed ? NULL : write_last_records(recorder);
		recorder_describe_content(recorder, writer);
		if (!error && !recorder->has_failed)
			error = writer_finish(writer);
		if (error || recorder->has_failed)
			error_free(writer_cut_short(writer));
	}
	warn_of_losses(recorder);
	recorder->totals.bytes = writer->data_offset + writer->data_size;
	*totals = recorder->totals;
	return error;
}

static struct error *write_snapshot(struct recorder *recorder, uint64_t since,
                                    struct writer *writer)
{
	for (size_t feature = 0; feature < FEATURE_LIMIT; feature++) {
		struct bytes content = encoded(&recorder->writer.features[feature]);
		if (recorder->writer.has_feature[feature])
			strbuf_add(&writer_feature(writer, feature)->bytes, content.data, content.size);
	}
	TRY(writer_begin(writer, recorder->events.items, recorder->events.count));
	TRY(writer_add(writer, encoded(&recorder->writer.records)));
	vec_each (batch, &recorder->batches)
		if (batch->time > since)
			TRY(writer_add(
			    writer, (struct bytes){(const uint8_t *)batch->records.data, batch->records.size}));
	recorder_describe_content(recorder, writer);
	return writer_finish(writer);
}

struct error *recorder_snapshot(struct recorder *recorder, uint64_t since, int *fd,
                                struct record_totals *totals)
{
	LOCK_SCOPE(&recorder->lock);
	TRY(recorder_drain(recorder));
	*totals = recorder->totals;
	if ((*fd = memfd_create("hotlens-snapshot", MFD_CLOEXEC)) < 0)
		return error_errno(errno, "cannot make a file in memory");
	AUTO(writer_free) struct writer writer;
	writer_init(&writer, *fd, recorder->writer.name, &(struct writer_options){0});
	struct error *error = write_snapshot(recorder, since, &writer);
	if (error)
		close_fd(fd);
	return error;
}

void recorder_forget(struct recorder *recorder, uint64_t before)
{
	LOCK_SCOPE(&recorder->lock);
	live_forget(recorder, before);
}

void recorder_close(struct recorder **handle)
{
	struct recorder *recorder = *handle;
	if (!recorder)
		return;
	recorder_forget(recorder, UINT64_MAX);
	vec_free(&recorder->batches);
	key_table_free(&recorder->live.missing);
	vec_free(&recorder->trace_offsets);
	strbuf_free(&recorder->scratch);
	sample_reader_free(&recorder->reader);
	recording_close(&recorder->layout);
	binaries_free(&recorder->binaries);
	writer_free(&recorder->writer);
	close_fd(&recorder->poll_fd);
	vec_each (event, &recorder->events)
		vec_free(&event->ids);
	vec_free(&recorder->events);
	rings_free(&recorder->rings);
	selectors_free(&recorder->plan.events);
	target_free(&recorder->target);
	host_close(&recorder->host);
	pthread_mutex_destroy(&recorder->lock);
	free(recorder);
	*handle = NULL;
}

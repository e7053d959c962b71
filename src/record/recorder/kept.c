/* What a recorder keeps in memory. It stays bounded: old samples go and the history is folded. */
#include "base/parallel.h"
#include "record/recorder/state.h"

#include <errno.h>
#include <sys/mman.h>

enum {
	FOLDS_IN_A_SPAN = 4
};

/* The time of the oldest sample that is kept or may still come. */
static uint64_t find_horizon(const struct recorder *recorder)
{
	uint64_t newest = MAX(recorder->last_sample_time, recorder->history.last_record_time);
	uint64_t horizon = newest - MIN(newest, SETTLING_TIME);
	vec_each (batch, &recorder->batches)
		horizon = MIN(horizon, batch->first_sample_time);
	return horizon;
}

void recorder_fold_history(struct recorder *recorder)
{
	recorder->folded_at = monotonic_now();
	history_fold(&recorder->history, find_horizon(recorder),
	             recorder->is_live ? recorder->totals.kept_since : recorder->folded_at);
}

void recorder_renew_binaries(struct recorder *recorder)
{
	binaries_forget_processes(&recorder->binaries);
	recorder_note_binaries(recorder, encoded(&recorder->history.records));
}

/* Frees the samples that were read before that time. The caller holds the lock. */
static void live_forget(struct recorder *recorder, uint64_t before)
{
	size_t kept = 0;
	vec_each (batch, &recorder->batches) {
		if (batch->time < before)
			strbuf_free(&batch->records);
		else
			recorder->batches.items[kept++] = *batch;
	}
	recorder->batches.count = kept;
	recorder->totals.kept_since = MAX(recorder->totals.kept_since, before);
}

void recorder_trim(struct recorder *recorder)
{
	const struct live_limits *limits = &recorder->limits;
	uint64_t now = recorder->totals.read_at, before = now - MIN(now, limits->span), size = 0;
	if (!limits->span)
		return;
	for (size_t i = recorder->batches.count; i-- > 1;) {
		const struct batch *batch = &recorder->batches.items[i];
		size += batch->records.size;
		/* For `top` the size is the most that is kept, and for --overwrite the least. */
		if (size + (recorder->options->overwrites ? 0 : batch[-1].records.size) > limits->size) {
			before = MAX(before, batch[-1].time + 1);
			break;
		}
	}
	live_forget(recorder, before);
	if (now - recorder->folded_at <
	    MIN(limits->span / FOLDS_IN_A_SPAN, LONGEST_FOLD_SECONDS * SECOND))
		return;
	recorder_fold_history(recorder);
	if (recorder->options->overwrites)
		recorder_renew_binaries(recorder);
}

static struct error *write_snapshot(struct recorder *recorder, uint64_t since,
                                    struct writer *writer)
{
	for (size_t feature = 0; feature < FEATURE_LIMIT; feature++) {
		struct bytes content = encoded(&recorder->writer.features[feature]);
		if (recorder->writer.has_feature[feature])
			strbuf_add(&writer_feature(writer, feature)->bytes, content.data, content.size);
	}
	recorder_describe_content(recorder, writer);
	TRY(writer_begin(writer, recorder->events.items, recorder->events.count));
	TRY(writer_add_plain(writer, encoded(&recorder->history.records)));
	vec_each (batch, &recorder->batches)
		if (batch->time > since)
			TRY(writer_add(
			    writer, (struct bytes){(const uint8_t *)batch->records.data, batch->records.size}));
	return writer_finish(writer);
}

struct error *recorder_write_kept(struct recorder *recorder, const struct record_output *output)
{
	LOCK_SCOPE(&recorder->lock);
	TRY(recorder_drain(recorder));
	recorder_fold_history(recorder);
	recorder_renew_binaries(recorder);
	vec_each (batch, &recorder->batches) {
		recorder_note_binaries(
		    recorder, (struct bytes){(const uint8_t *)batch->records.data, batch->records.size});
		recorder->written_samples += batch->samples;
	}
	AUTO(writer_free) struct writer writer;
	recorder_open_writer(recorder, &writer, output);
	TRY(write_snapshot(recorder, 0, &writer));
	recorder->totals.bytes += writer.data_offset + writer.data_size;
	live_forget(recorder, recorder->totals.read_at + 1);
	recorder->piece_start = recorder->totals.read_at;
	return NULL;
}

struct error *recorder_snapshot(struct recorder *recorder, uint64_t since, int *fd,
                                struct record_totals *totals)
{
	LOCK_SCOPE(&recorder->lock);
	if (recorder->off_cpu)
		off_cpu_cut(recorder->off_cpu);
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

/* The recorder: it plans and opens the events, and waits for their records. */
#include "record/recorder/recorder.h"

#include "base/parallel.h"
#include "base/refusal.h"
#include "record/events/stack_copies.h"
#include "record/recorder/state.h"
#include "record/recorder/stopwatch.h"

#include <errno.h>
#include <sys/epoll.h>

enum {
	/* The longest that perf 6.1 reads. */
	PORTABLE_ATTR_SIZE = offsetof(struct event_attr, config3),
	/* At most so much is lost to kill -9, and a binary must last so long to be opened. */
	DRAIN_MILLISECONDS = 100,
	MILLISECOND = 1000000,
};

struct error *recorder_plan(struct recorder **result, const struct record_options *options,
                            int command, struct runtime *runtime)
{
	struct recorder *recorder = *result = NEW(struct recorder);
	struct host *host = &recorder->host;
	struct sampling_plan *plan = &recorder->plan;
	recorder->options = options;
	recorder->poll_fd = -1;
	pthread_mutex_init(&recorder->lock, NULL);
	host_open(host, runtime);
	*plan = (struct sampling_plan){
	    .host = host, .target = &recorder->target, .options = options->sampling};
	plan->options.is_delayed = options->switch_times.count || options->starts_off;
	plan->options.is_snapshot = options->snapshot.is_wanted;
	if (options->target.tids && !plan->options.inherit)
		plan->options.inherit = TRISTATE_OFF;
	TRY(target_resolve(&recorder->target, host, &options->target, command));
	if (options->target.any_cpu && target_is_cpus(&recorder->target))
		return error_new("--per-thread needs a command, -p, -t or -u, and cannot watch CPUs");
	if (options->memory.loads || options->memory.stores)
		TRY(memory_events_select(&plan->events, host, &options->memory,
		                         plan->options.all_user || plan->options.all_kernel));
	TRY(selectors_parse_words(&plan->events, host, &options->events));
	if (!plan->events.count)
		TRY(selectors_parse(&plan->events, host, "cycles:P"));
	sampling_replace_absent_cycles(plan);
	if (options->target.cgroups)
		TRY(selectors_assign_cgroups(&plan->events, host, options->target.cgroups));
	TRY(off_cpu_prepare(plan, &options->target));
	TRY(sampling_configure(plan));
	if (plan->trace && (options->overwrites || options->rotation.is_wanted))
		return refusal(error_new("a hardware trace goes into one file; -S keeps its newest part"));
	if (!plan->trace && options->snapshot.is_wanted)
		return refusal(
		    error_new("-S is for hardware traces; --overwrite keeps the newest samples"));
	return NULL;
}

const selector_vec *recorder_events(const struct recorder *recorder)
{
	return &recorder->plan.events;
}

static void list_events(struct recorder *recorder)
{
	const selector_vec *events = &recorder->plan.events;
	uint32_t size = PORTABLE_ATTR_SIZE, leader = 0;
	vec_each (event, events)
		size = event->attr.config3 || event->attr.config4 ? sizeof event->attr : size;
	for (size_t i = 0; i < events->count; i++) {
		const struct selector *chosen = &events->items[i];
		struct event *event = vec_add(&recorder->events);
		leader = chosen->is_member ? leader : i;
		*event = (struct event){.attr = chosen->attr,
		                        .name = chosen->name,
		                        .leader = leader,
		                        .group_size = leader == i ? selectors_group_end(events, i) - i : 1,
		                        .group_name = chosen->group_name};
		event->attr.size = size;
		vec_each (counter, &chosen->counters)
			vec_push(&event->ids, counter->id);
	}
	if (!recorder->off_cpu)
		return;
	struct event waits = off_cpu_event(recorder->off_cpu, recorder->events.items, events->count);
	vec_push(&recorder->events, waits);
}

static struct error *start_unwinding(struct recorder *recorder)
{
	const struct sampling_plan *plan = &recorder->plan;
	TRY(unwinder_open(&recorder->unwinder, &plan->events, recorder->events.items,
	                  plan->options.keeps_stack_copies));
	for (size_t i = 0; i < plan->events.count; i++)
		if (plan->events.items[i].is_unwound)
			selector_mark_unwound(&plan->events.items[i], &recorder->events.items[i].attr);
	return ring_queue_open(&recorder->queue, &recorder->rings,
	                       unwinder_kernel_layout(recorder->unwinder), recorder->options->priority);
}

/* To finish a file may take longer than a ring lasts, since binaries are copied then. */
static struct error *start_queue(struct recorder *recorder)
{
	TRY(recording_of_events(&recorder->queue_layout, "the recording", recorder->events.items,
	                        recorder->events.count, recorder->host.runtime));
	return ring_queue_open(&recorder->queue, &recorder->rings, &recorder->queue_layout,
	                       recorder->options->priority);
}

static struct error *watch_counters(struct recorder *recorder)
{
	if ((recorder->poll_fd = epoll_create1(EPOLL_CLOEXEC)) < 0)
		return error_errno(errno, "cannot wait for samples (see 'ulimit -n')");
	int poll_fd = recorder->poll_fd;
	if (recorder->queue) {
		struct epoll_event news = {.events = EPOLLIN,
		                           .data.fd = ring_queue_news_fd(recorder->queue)};
		if (epoll_ctl(poll_fd, EPOLL_CTL_ADD, news.data.fd, &news) != 0)
			return error_errno(errno, "cannot wait for samples");
		poll_fd = ring_queue_poll_fd(recorder->queue);
	}
	vec_each (event, &recorder->plan.events) {
		vec_each (counter, &event->counters) {
			/* A ring's counters tell that it is filling; a thread's, that the thread has ended. */
			const struct ring *ring = &recorder->rings.items[rings_find(&recorder->rings, counter)];
			if (ring->owner.fd != counter->fd &&
			    (counter->tid < 0 || !attr_has(&event->attr, ATTR_TASK)))
				continue;
			struct epoll_event interest = {.events = EPOLLIN, .data.fd = counter->fd};
			if (epoll_ctl(poll_fd, EPOLL_CTL_ADD, counter->fd, &interest) != 0)
				return error_errno(errno, "cannot wait for samples");
			recorder->living += counter->tid >= 0;
		}
	}
	return NULL;
}

/* A user's recorders share one lock limit, so the rings may turn out smaller than planned. */
static struct error *map_rings(struct recorder *recorder)
{
	struct sampling_plan *plan = &recorder->plan;
	TRY(rings_map(&recorder->rings, plan));
	if (recorder->rings.items->data_size >= plan->ring_size)
		return NULL;
	stack_copies_refit(plan, recorder->rings.items->data_size);
	rings_free(&recorder->rings);
	vec_each (event, &plan->events)
		selector_close(event);
	TRY(attach_counters(&plan->events, &recorder->host, &recorder->target, false));
	return rings_map(&recorder->rings, plan);
}

struct error *recorder_open(struct recorder *recorder)
{
	struct sampling_plan *plan = &recorder->plan;
	raise_file_limit();
	TRY(attach_counters(&plan->events, &recorder->host, &recorder->target, false));
	if (plan->options.off_cpu)
		TRY(off_cpu_open(&recorder->off_cpu, plan, &recorder->target));
	TRY(map_rings(recorder));
	list_events(recorder);
	if (plan->ring_size || recorder->off_cpu)
		TRY(start_unwinding(recorder));
	else if (recorder->options->rotation.is_wanted || recorder->options->overwrites)
		TRY(start_queue(recorder));
	if (plan->options.is_snapshot)
		vec_resize(&recorder->traces, recorder->rings.count);
	return watch_counters(recorder);
}

void recorder_note_switch(struct recorder *recorder, bool on)
{
	recorder->is_on = on;
	if (recorder->off_cpu)
		off_cpu_switch(recorder->off_cpu, on);
}

/* Switches the events if it is time, and returns how many milliseconds may pass before the next. */
static int follow_schedule(struct recorder *recorder)
{
	const u64_vec *times = &recorder->options->switch_times;
	uint64_t now = (monotonic_now() - recorder->start_time) / MILLISECOND;
	for (; recorder->switches_done < times->count; recorder->switches_done++) {
		uint64_t next = times->items[recorder->switches_done];
		if (next > now)
			return MIN(next - now, DRAIN_MILLISECONDS);
		recorder_note_switch(recorder, !recorder->is_on);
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
		} else if (recorder->queue && ready[i].data.fd == ring_queue_news_fd(recorder->queue)) {
			recorder->living -= ring_queue_take_news(recorder->queue);
		} else if (ready[i].events & (EPOLLHUP | EPOLLERR)) {
			epoll_ctl(recorder->poll_fd, EPOLL_CTL_DEL, ready[i].data.fd, NULL);
			recorder->living--;
		}
	}
	return asked;
}

static bool is_piece_due(const struct recorder *recorder)
{
	const struct rotation *rotation = &recorder->options->rotation;
	return (rotation->size &&
	        recorder->writer.data_size - recorder->start_size >= rotation->size) ||
	       (rotation->span && monotonic_now() - recorder->piece_start >= rotation->span);
}

struct error *recorder_run(struct recorder *recorder, int stop_fd, enum recorder_stop *stop)
{
	struct epoll_event interest = {.events = EPOLLIN, .data.fd = stop_fd};
	if (epoll_ctl(recorder->poll_fd, EPOLL_CTL_ADD, stop_fd, &interest) != 0 && errno != EEXIST)
		return error_errno(errno, "cannot wait for samples");
	for (uint64_t limit = recorder->options->max_size;;) {
		bool asked = wait_for_records(recorder, follow_schedule(recorder), stop_fd);
		LOCK_SCOPE(&recorder->lock);
		recorder->is_in_loop = true;
		struct error *error = recorder_drain(recorder);
		recorder->is_in_loop = false;
		recorder->has_failed = error;
		TRY(error);
		if (limit && recorder->totals.bytes + recorder->writer.data_size >= limit)
			*stop = STOP_SIZE_REACHED;
		else if (is_piece_due(recorder))
			*stop = STOP_PIECE_DUE;
		else if (asked)
			*stop = STOP_ASKED;
		else if (!recorder->living && !target_is_cpus(&recorder->target))
			*stop = STOP_TASKS_ENDED;
		else
			continue;
		return NULL;
	}
}

void recorder_read_stopwatch(struct recorder *recorder, const struct workload *workload)
{
	struct run_times *times = &recorder->totals.times;
	struct run_times now = stopwatch_read(&recorder->host, &recorder->target, workload);
	if (times->elapsed) {
		end_watch_stop(&recorder->end_watch, &now);
		*times = stopwatch_between(&recorder->host, *times, now);
		return;
	}
	*times = now;
	/* The waits of running tasks are followed until off_cpu_stop, so their samples must be too. */
	if (recorder->unwinder && (recorder->target.is_command || !recorder->off_cpu))
		recorder->end_watch =
		    end_watch_start(&recorder->host, &recorder->target, &recorder->plan.events, workload);
}

void recorder_close(struct recorder **handle)
{
	struct recorder *recorder = *handle;
	if (!recorder)
		return;
	end_watch_stop(&recorder->end_watch, NULL);
	off_cpu_close(&recorder->off_cpu);
	ring_queue_close(&recorder->queue);
	unwinder_close(&recorder->unwinder);
	recorder_forget(recorder, UINT64_MAX);
	vec_free(&recorder->batches);
	history_free(&recorder->history);
	vec_free(&recorder->lost_before);
	vec_each (trace, &recorder->traces)
		held_trace_free(trace);
	vec_free(&recorder->traces);
	recording_close(&recorder->queue_layout);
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
	if (recorder->target.cpus.count && !recorder->target.is_some_cpus)
		host_say_new_cpus(&recorder->host);
	target_free(&recorder->target);
	host_close(&recorder->host);
	pthread_mutex_destroy(&recorder->lock);
	free(recorder);
	*handle = NULL;
}

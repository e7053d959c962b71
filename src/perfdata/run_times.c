#include "perfdata/run_times.h"

#include "base/clock.h"

/* A shorter part of a run is not worth a note, since starting a program may take as long. */
#define NOTABLE_TIME (SECOND / 4)

void encode_run_times(struct encoder *encoder, const struct event *event,
                      const struct run_times *times)
{
	size_t begin = encode_record_begin(encoder, RECORD_EVENT_UPDATE, 0);
	ENCODE_WORDS(encoder, EVENT_UPDATE_RUN_TIMES, event->ids.count ? event->ids.items[0] : 0,
	             times->scope, times->elapsed, times->user, times->system, times->runnable);
	encode_record_end(encoder, begin);
}

bool recording_run_times(const struct recording *recording, struct run_times *times)
{
	for (size_t i = recording->describing_records.count; i--;) {
		struct record record =
		    recording_record_at(recording, recording->describing_records.items[i]);
		struct cursor fields = cursor_over(record.body, recording->swap);
		if (record.type != RECORD_EVENT_UPDATE || cursor_u64(&fields) != EVENT_UPDATE_RUN_TIMES)
			continue;
		cursor_u64(&fields); /* the event's id */
		uint64_t scope = cursor_u64(&fields);
		times->scope = MIN(scope, RUN_OF_UNKNOWN);
		times->elapsed = cursor_u64(&fields);
		times->user = cursor_u64(&fields);
		times->system = cursor_u64(&fields);
		times->runnable = cursor_u64(&fields);
		return !fields.overrun;
	}
	return false;
}

bool run_divide(const struct run_times *times, struct run_division *division)
{
	double user = (double)times->user, kernel = (double)times->system;
	double whole = MAX((double)times->elapsed, user + kernel);
	if (times->scope > RUN_OF_TASKS || whole <= 0)
		return false;
	*division = (struct run_division){user / whole, kernel / whole, 1 - (user + kernel) / whole};
	return true;
}

bool recording_samples_kernel(const struct recording *recording)
{
	vec_each (event, &recording->events)
		if (!event_is_dummy(event) && !event_is_off_cpu(event) &&
		    !attr_has(&event->attr, ATTR_EXCLUDE_KERNEL))
			return true;
	return false;
}

static bool shows_waits(const struct recording *recording)
{
	vec_each (event, &recording->events)
		if (event_is_off_cpu(event) || event_is_switch(event))
			return true;
	return false;
}

void run_say_missed(const struct recording *recording, const struct run_times *times,
                    struct runtime *runtime)
{
	struct run_division division;
	if (!run_divide(times, &division))
		return;
	double elapsed = (double)times->elapsed;
	/* A busy machine says nothing about the program. */
	double blocked = division.waiting * elapsed - (double)times->runnable;
	if (blocked > MAX(elapsed / 2, NOTABLE_TIME) && !shows_waits(recording))
		runtime_say(runtime, SEVERITY_NOTE,
		            "%s: %.0f%% of the run's %.2f s was spent waiting, which these samples do not "
		            "show; record with --off-cpu, and report with --wall",
		            recording->path, 100 * blocked / elapsed, elapsed / SECOND);
	else if (division.kernel > division.user && times->system > NOTABLE_TIME &&
	         !recording_samples_kernel(recording))
		runtime_say(runtime, SEVERITY_NOTE,
		            "%s: %.0f%% of the run's CPU time (%.2f s) was in the kernel, which was not "
		            "sampled; record without :u or --all-user, as root or with the sysctl "
		            "kernel.perf_event_paranoid at 1, or see its share with --off-cpu and --wall",
		            recording->path, 100 * division.kernel / (division.kernel + division.user),
		            ((double)times->user + (double)times->system) / SECOND);
}

void run_times_describe(const struct run_times *times, struct strbuf *text)
{
	strbuf_printf(text, "%.2f s elapsed", (double)times->elapsed / SECOND);
	if (times->scope != RUN_OF_UNKNOWN)
		strbuf_printf(text, ", %.2f s user, %.2f s system", (double)times->user / SECOND,
		              (double)times->system / SECOND);
}

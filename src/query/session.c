#include "query/session.h"

#include "base/clock.h"
#include "base/text.h"
#include "image/jit/jit.h"
#include "perfdata/features.h"
#include "perfdata/run_times.h"
#include "query/merge.h"
#include "query/wall.h"
#include "stack/stack.h"
#include "trace/decoder.h"

#include <errno.h>
#include <inttypes.h>

enum {
	MOST_NOTED = 10,
	/* A pipe's records are gathered for this many nanoseconds, and renewals times as long. */
	GATHERING_TIME = 5000000,
	GATHERING_RENEWALS = 4,
};

static struct error *check_input(const struct session_options *options)
{
	struct stat status;
	bool found = !text_equal(options->path, "-") && stat(options->path, &status) == 0;
	if (found && !options->force && status.st_uid && status.st_uid != geteuid())
		return error_new("%s belongs to another user; -f reads it all the same", options->path);
	if (!found && errno == ENOENT && text_equal(options->path, "perf.data"))
		return error_new(
		    "there is no perf.data here; record one first, or name a recording with -i");
	return NULL;
}

struct error *session_open_recording(struct session *session, const struct session_options *options,
                                     struct runtime *runtime)
{
	*session = (struct session){.runtime = runtime};
	TRY(check_input(options));
	TRY(recording_open_header(&session->recording, options->path, runtime));
	session->recording.keeps_bytes = options->keeps_bytes;
	return NULL;
}

static void describe_times(const struct recording *recording, struct image_options *images)
{
	if (S_ISREG(recording->status.st_mode) && !images->is_live)
		images->recorded_at = recording->status.st_mtim;
	struct cursor sample_times = recording_feature(recording, FEATURE_SAMPLE_TIME);
	images->first_sample_time = cursor_u64(&sample_times);
	struct clock_reference reference;
	if (recording_clock_reference(recording, &reference))
		images->clock_reference = (struct clock_pair){reference.time_of_day, reference.time};
	vec_each (event, &recording->events) {
		if (attr_has(&event->attr, ATTR_USE_CLOCKID)) {
			images->has_clock = true;
			images->clock = event->attr.clockid;
		}
	}
}

static struct error *add_timeline(struct session *session, const struct session_options *options)
{
	struct runtime *runtime = session->runtime;
	const struct recording *recording = &session->recording;
	struct image_options images = options->images;
	images.recording_path = options->path;
	runtime_add_recording(runtime, recording->path);
	describe_times(recording, &images);
	images.bundle = recording->bundle;
	images.arch = recording->arch;
	images.is_big_endian = recording->swap != HOST_IS_BIG_ENDIAN;
	images.kernel_release = recording_feature_string(recording, FEATURE_OSRELEASE);
	images.host_name = recording_feature_string(recording, FEATURE_HOSTNAME);
	images.embedded_kallsyms = recording->embedded_kallsyms;
	session->borrows_images = options->lent_images;
	session->images = options->lent_images ?: image_set_new(&images, runtime);
	TRY(image_set_check_options(session->images));
	if (options->wall)
		wall_add_images(session->images);
	session->timeline = timeline_build(recording, session->images, runtime);
	return NULL;
}

struct error *session_open_timeline(struct session *session, const struct session_options *options,
                                    struct runtime *runtime)
{
	TRY(session_open_recording(session, options, runtime));
	TRY(recording_read_rest(&session->recording, runtime));
	return add_timeline(session, options);
}

struct error *session_open_trace(struct session *session, const struct session_options *options)
{
	TRY(trace_open(&(struct trace){.recording = &session->recording,
	                               .timeline = session->timeline,
	                               .images = session->images,
	                               .runtime = session->runtime,
	                               .options = options->itrace},
	               &session->trace));
	return options->wall ? wall_open(session) : NULL;
}

struct error *session_open(struct session *session, const struct session_options *options,
                           struct runtime *runtime)
{
	if (options->path_count > 1)
		return merge_open(session, options, runtime);
	TRY(session_open_timeline(session, options, runtime));
	return session_open_trace(session, options);
}

struct error *session_open_rest(struct session *session, const struct session_options *options,
                                bool follows)
{
	if (!follows || !recording_is_arriving(&session->recording))
		TRY(recording_read_rest(&session->recording, session->runtime));
	TRY(add_timeline(session, options));
	return session_open_trace(session, options);
}

enum jit_naming {
	JIT_NONE,
	JIT_NAMED_AT_ONCE,
	JIT_NAMED_LATE, /* a JVM's map is written at the end, and a jitdump through a large buffer */
};

static enum jit_naming jit_naming_of(struct image_set *images)
{
	enum jit_naming naming = JIT_NONE;
	for (uint32_t id = 0; id < image_set_count(images); id++) {
		struct image *image = image_set_get(images, id);
		if (image_identity(image)->kind != IMAGE_JIT)
			continue;
		if (image_identity(image)->is_jit_dump || image_jit_runtime(image) == JIT_RUNTIME_JVM)
			return JIT_NAMED_LATE;
		naming = JIT_NAMED_AT_ONCE;
	}
	return naming;
}

static void renew_timeline(struct session *session)
{
	uint64_t start = clock_now(CLOCK_MONOTONIC);
	timeline_free(session->timeline);
	image_set_refresh_jit(session->images);
	session->timeline = timeline_build(&session->recording, session->images, session->runtime);
	session->renewal_time = clock_now(CLOCK_MONOTONIC) - start;
}

struct error *session_follow(struct session *session, bool *renewed)
{
	struct recording *recording = &session->recording;
	size_t side_records = recording->side_records.count;
	uint64_t wait = GATHERING_TIME + GATHERING_RENEWALS * session->renewal_time;
	TRY(recording_read_more(recording, clock_now(CLOCK_MONOTONIC) + wait, session->runtime));
	*renewed =
	    recording->side_records.count != side_records || jit_naming_of(session->images) != JIT_NONE;
	if (*renewed)
		renew_timeline(session);
	if (recording->unread && jit_naming_of(session->images) == JIT_NAMED_LATE) {
		TRY(recording_read_rest(recording, session->runtime));
		renew_timeline(session);
	}
	if (recording->record_counts[RECORD_AUXTRACE_INFO])
		return error_new("%s: a hardware trace begins after the first samples; save the stream to "
		                 "a file, and read that",
		                 recording->path);
	session_warn_of_losses(session);
	return NULL;
}

size_t session_part_count(const struct session *session)
{
	return session->parts ? session->part_count : 1;
}

const struct session *session_part(const struct session *session, size_t index)
{
	return session->parts ? &session->parts[index].session : session;
}

void session_close(struct session *session)
{
	if (session->parts) {
		merge_close(session);
		return;
	}
	wall_free(session->wall);
	trace_free(session->trace);
	timeline_free(session->timeline);
	if (!session->borrows_images)
		image_set_free(session->images);
	runtime_say_error(session->runtime, SEVERITY_DAMAGE,
	                  recording_check_unchanged(&session->recording));
	recording_close(&session->recording);
	*session = (struct session){0};
}

static void say_gaps(const struct session *session, enum severity note)
{
	const struct recording *recording = &session->recording;
	uint64_t lost = recording_lost(recording);
	double share = 100.0 * lost / ((double)lost + recording->record_counts[RECORD_SAMPLE]);
	if (lost)
		runtime_say(
		    session->runtime, share < 1 ? note : SEVERITY_WARNING,
		    "%s: %" PRIu64 " samples or other records (%.1f%%) were lost while recording, so "
		    "shares may be skewed; record with a larger buffer (-m) or a lower frequency (-F)",
		    recording->path, lost, share);
	if (recording->record_counts[RECORD_THROTTLE])
		runtime_say(session->runtime, note,
		            "%s: the kernel throttled sampling %" PRIu64
		            " times, which leaves gaps; record "
		            "with a lower frequency (-F)",
		            recording->path, recording->record_counts[RECORD_THROTTLE]);
}

static void warn_of_losses(const struct session *session, enum severity note)
{
	const struct recording *recording = &session->recording;
	say_gaps(session, note);
	struct run_times times;
	if (!session->wall && recording_run_times(recording, &times))
		run_say_missed(recording, &times, session->runtime);
	if (recording->unknown_records)
		runtime_say(session->runtime, SEVERITY_WARNING,
		            "%s: skipped %" PRIu64 " records of a type that is newer than this hotlens",
		            recording->path, recording->unknown_records);
}

void session_warn_of_losses(const struct session *session)
{
	if (session->recording.unread)
		return;
	/* Of many recordings, one note gives the sum, and -v the notes of each. */
	bool are_many = session_part_count(session) > MOST_NOTED;
	if (are_many)
		say_gaps(session, SEVERITY_NOTE);
	for (size_t i = 0; i < session_part_count(session); i++)
		warn_of_losses(session_part(session, i), are_many ? SEVERITY_DETAIL : SEVERITY_NOTE);
}

struct error *session_check_stacks(const struct session *session)
{
	if (stack_sources_present(&session->recording) & STACK_CALL_SOURCES)
		return NULL;
	return error_new("%s has no call stacks; %s", session->recording.path,
	                 session_has_instruction_trace(session)
	                     ? "add g to --itrace, as in --itrace=i1000ig"
	                     : "record with -g");
}

struct error *session_check_switches(const struct session *session)
{
	vec_each (event, &session->recording.events)
		if (attr_has(&event->attr, ATTR_CONTEXT_SWITCH))
			return NULL;
	return error_new("%s does not say when threads ran, which latency and parallelism need; "
	                 "record with --switch-events",
	                 session->recording.path);
}

bool session_has_instruction_trace(const struct session *session)
{
	return session->trace && session->trace->decoder->follows_execution;
}

uint32_t session_instruction_event(const struct session *session)
{
	vec_each (event, &session->recording.events)
		if (event->synthesized && event->attr.type == EVENT_HARDWARE &&
		    event->attr.config == HARDWARE_INSTRUCTIONS)
			return event - session->recording.events.items;
	return NO_ID;
}

bool session_trace_lacks(const struct session *session, uint64_t field)
{
	const struct recording *recording = &session->recording;
	bool synthesizes = false, found = false;
	vec_each (event, &recording->events) {
		synthesizes |= event->synthesized;
		found |= event->synthesized && event_samples(event, field);
	}
	if (synthesizes && !recording->record_counts[RECORD_SAMPLE])
		return !found;
	return session->trace && !recording_samples(recording, field);
}

void session_note_trace_period(const struct session *session)
{
	if (!session_has_instruction_trace(session))
		return;
	const struct itrace_options *options = &session->trace->options;
	if (itrace_has(options, 'i') && options->period && options->unit != PERIOD_INSTRUCTIONS)
		runtime_say(
		    session->runtime, SEVERITY_NOTE,
		    "%s: with a period in time, each sample falls just after a timestamp and weighs "
		    "the whole interval, so shares may mislead; --itrace=i samples by instructions, "
		    "and --exact counts them all",
		    session->recording.path);
}

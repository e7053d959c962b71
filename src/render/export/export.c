/* What the formats share. */
#include "render/export/export.h"

#include "base/text.h"
#include "perfdata/features.h"
#include "query/time_filter.h"

static size_t count_before_event(const struct stack_profile *profile, uint32_t event)
{
	size_t count = 0;
	while (count < profile->weights.count && profile->weights.items[count].event < event)
		count++;
	return count;
}

struct weight_list event_weights(const struct stack_profile *profile, uint32_t event)
{
	size_t first = count_before_event(profile, event);
	return (struct weight_list){profile->weights.items + first,
	                            count_before_event(profile, event + 1) - first};
}

void add_function_label(const struct stack_profile *profile, const struct stack_function *function,
                        struct strbuf *text)
{
	if (function_is_stripped(function))
		strbuf_printf(text, "%s+", profile->binaries.items[function->binary].name);
	strbuf_puts(text, function->name);
}

void add_frame_label(const struct stack_profile *profile, uint32_t frame, struct strbuf *text)
{
	const struct stack_frame *place = &profile->frames.items[frame];
	add_function_label(profile, frame_function(profile, frame), text);
	if (place->file)
		strbuf_printf(text, " (%s:%u)", path_base_name(place->file), place->line);
}

void add_thread_label(const struct stack_profile *profile, uint32_t thread, struct strbuf *text)
{
	const struct stack_thread *task = &profile->threads.items[thread];
	strbuf_puts(text, *task->comm ? task->comm : "[unnamed]");
	if (profile->shape.threads >= THREADS_BY_PID)
		strbuf_printf(text, "-%d", task->pid);
	if (profile->shape.threads >= THREADS_BY_TID)
		strbuf_printf(text, "/%d", task->tid);
}

enum code_kind function_kind(const struct stack_function *function)
{
	if (function->mode == MODE_KERNEL || function->mode == MODE_GUEST_KERNEL)
		return CODE_KERNEL;
	if (!function->image)
		return CODE_OTHER;
	return image_identity(function->image)->kind == IMAGE_JIT ? CODE_JIT : CODE_USER;
}

static struct range narrow(struct range span, const range_vec *allowed)
{
	struct range hull = {UINT64_MAX, 0};
	vec_each (range, allowed)
		hull = (struct range){MIN(hull.first, range->first), MAX(hull.last, range->last)};
	hull = (struct range){MAX(hull.first, span.first), MIN(hull.last, span.last)};
	return !allowed->count           ? span
	       : hull.first <= hull.last ? hull
	                                 : (struct range){span.last, span.last};
}

/* Without a clock reference, the file was last written just after its last sample. */
static struct export_times recording_times(const struct session *session,
                                           const struct selection *selection)
{
	const struct recording *recording = &session->recording;
	bool is_timed =
	    recording_samples(recording, SAMPLE_TIME) && !session_trace_lacks(session, SAMPLE_TIME);
	struct range whole = is_timed ? session_time_span(session) : (struct range){0};
	struct range span = narrow(whole, &selection->times);
	struct export_times times = {.first = span.first, .duration = span.last - span.first};
	struct clock_reference reference;
	if (!recording_clock_reference(recording, &reference) || !is_timed)
		reference = (struct clock_reference){.time_of_day = recording->status.st_mtim.tv_sec *
		                                                    UINT64_C(1000000000),
		                                     .time = whole.last};
	if (reference.time_of_day + span.first > reference.time)
		times.date = reference.time_of_day + span.first - reference.time;
	return times;
}

struct export_times export_times(const struct session *session, const struct selection *selection)
{
	struct export_times sum = {0};
	for (size_t i = 0; i < session_part_count(session); i++) {
		struct export_times times = recording_times(session_part(session, i), selection);
		sum.first = i ? MIN(sum.first, times.first) : times.first;
		sum.date = i ? MIN(sum.date, times.date) : times.date;
		sum.duration += times.duration;
	}
	return sum;
}

/* The model of an export: its events, stacks and times, and the labels that the formats share. */
#include "commands/export/export.h"

#include "base/text.h"
#include "commands/export/code_counts.h"
#include "perfdata/features.h"
#include "query/merge.h"
#include "query/selection.h"

#include <libdeflate.h>

enum {
	GZIP_LEVEL = 3,
	MOST_EVENTS = 256, /* each pprof sample has values for every event */
};

static size_t count_before_event(const struct stack_table *table, uint32_t event)
{
	size_t count = 0;
	while (count < table->weights.count && table->weights.items[count].event < event)
		count++;
	return count;
}

struct weight_list event_weights(const struct stack_table *table, uint32_t event)
{
	size_t first = count_before_event(table, event);
	return (struct weight_list){table->weights.items + first,
	                            count_before_event(table, event + 1) - first};
}

void add_function_label(const struct stack_table *table, const struct stack_function *function,
                        struct strbuf *text)
{
	if (function_is_stripped(function))
		strbuf_printf(text, "%s+", table->binaries.items[function->binary].name);
	strbuf_puts(text, function->name);
}

void add_frame_label(const struct stack_table *table, uint32_t frame, struct strbuf *text)
{
	const struct stack_frame *entry = &table->frames.items[frame];
	add_function_label(table, frame_function(table, frame), text);
	if (entry->file)
		strbuf_printf(text, " (%s:%u)", path_base_name(entry->file), entry->line);
}

void add_thread_label(const struct stack_table *table, uint32_t thread, struct strbuf *text)
{
	const struct stack_thread *task = &table->threads.items[thread];
	strbuf_puts(text, *task->comm ? task->comm : "[unnamed]");
	if (table->shape.threads >= THREADS_BY_PID)
		strbuf_printf(text, "-%d", task->pid);
	if (table->shape.threads >= THREADS_BY_TID)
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

/* The durations of several recordings add up. */
static struct export_times export_times(const struct session *session,
                                        const struct selection *selection)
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

/* An event is found by its whole name, else by what comes before its modifiers, else by its number
 * from 1. */
static struct error *find_event(const struct session *session, const char *name, uint32_t *found)
{
	size_t count = session_event_count(session);
	AUTO(strbuf_free) struct strbuf names = {0};
	uint32_t short_match = NO_ID;
	for (*found = 0; *found < count; ++*found) {
		const char *known = session_event(session, *found)->name;
		if (text_equal(known, name))
			return NULL;
		if (short_match == NO_ID && event_name_is(known, name))
			short_match = *found;
		strbuf_printf(&names, "%s%s", *found ? ", " : "", known);
	}
	uint64_t number;
	*found = text_to_u64(name, 10, &number) && number - 1 < count ? number - 1 : short_match;
	if (*found != NO_ID)
		return NULL;
	return error_new("--event: %s has no '%s'; it has %s", session->recording.path, name,
	                 strbuf_string(&names));
}

/* Weights of different events cannot be added, so most formats take the first. */
static void choose_events(struct export *export, const struct event_totals *totals)
{
	const struct session *session = export->session;
	u32_vec *events = &export->events;
	AUTO(strbuf_free) struct strbuf others = {0};
	for (uint32_t event = 0; event < session_event_count(session); event++) {
		if (!totals[event].shown.samples)
			continue;
		if (!events->count || export->options->format->takes_all_events)
			vec_push(events, event);
		else
			strbuf_printf(&others, "%s%s", others.size ? ", " : "",
			              session_event(session, event)->name);
	}
	if (others.size)
		runtime_say(session->runtime, SEVERITY_NOTE, "exported %s; --event chooses another: %s",
		            session_event(session, events->items[0])->name, strbuf_string(&others));
	if (!events->count)
		vec_push(events, 0);
}

struct error *export_count_stacks(struct export *export, const struct report_options *report)
{
	struct session *session = export->session;
	const struct stack_table *stacks = &export->stacks;
	TRY(stack_table_build(&export->stacks, session, report, &export->options->shape));
	if (!export->options->event)
		choose_events(export, stacks->totals);
	else if (stacks->weights.count && !stacks->totals[export->events.items[0]].shown.samples)
		runtime_say(session->runtime, SEVERITY_WARNING, "%s: there is no sample of %s to export",
		            session->recording.path, export->options->event);
	if (stacks->weights.count && !(stack_sources_present(&session->recording) & STACK_CALL_SOURCES))
		runtime_say(session->runtime, SEVERITY_NOTE,
		            "%s has no call stacks, so there are no callers; %s", session->recording.path,
		            session->trace ? "add g to --itrace" : "record with -g");
	if (export->events.count > MOST_EVENTS)
		return error_new("%s: a %s file takes at most %d events; choose one with --event",
		                 session->recording.path, export->options->format->name, MOST_EVENTS);
	if (export->options->format->has_times)
		export->times = export_times(session, report->selection);
	return NULL;
}

/* Such as cpu-clock and cpu-clock:u. */
static bool count_user_code_alike(const struct event *a, const struct event *b)
{
	size_t length = strcspn(a->name, ":/");
	return length == strcspn(b->name, ":/") && !strncmp(a->name, b->name, length) &&
	       a->attr.type == b->attr.type && a->attr.config == b->attr.config && !a->synthesized &&
	       !b->synthesized && event_has_ranges(a) == event_has_ranges(b) &&
	       !attr_has(&a->attr, ATTR_EXCLUDE_USER) && !attr_has(&b->attr, ATTR_EXCLUDE_USER);
}

/* Each recording that lacks the event gives it the samples of its first one that is alike. */
static void join_alike_events(struct session *session, uint32_t event)
{
	for (size_t i = 0; i < session->part_count; i++) {
		uint32_t *alike = NULL;
		vec_each (id, &session->parts[i].events)
			if (*id == event || (!alike && count_user_code_alike(session_event(session, *id),
			                                                     session_event(session, event))))
				alike = id;
		if (alike)
			*alike = event;
	}
}

struct error *export_count_code(struct export *export, const struct report_options *report)
{
	struct session *session = export->session;
	if (session->wall)
		return error_new("--wall: the %s format is of the code that ran",
		                 export->options->format->name);
	/* The event that is exported is joined last, so that no other takes its samples. */
	for (uint32_t event = session_event_count(session); event--;)
		join_alike_events(session, event);
	if (export->events.count)
		join_alike_events(session, export->events.items[0]);
	struct code_counts *counts = export->code = NEW(struct code_counts);
	struct query query =
	    code_counts_query(counts, session, export->events.count ? export->events.items[0] : NO_ID);
	query.selection = report->selection;
	query.stacks = report->stacks;
	AUTO(profile_free) struct profile profile = {0};
	TRY(profile_build(&profile, session, &query));
	for (uint32_t event = 0; event < session_event_count(session); event++)
		if (counts->source == COUNTS_FROM_BRANCHES &&
		    !event_has_ranges(session_event(session, event)))
			profile.totals[event].shown = (struct counts){0};
	/* A trace counts under one event, whichever of its events was named. */
	if (counts->source == COUNTS_FROM_TRACE)
		export->events.count = 0;
	if (!export->events.count)
		choose_events(export, profile.totals);
	return code_counts_build(counts, &profile, export->events.items[0], export->options->binary);
}

static struct error *write_compressed(const struct export *export, struct output *output)
{
	AUTO(strbuf_free) struct strbuf plain = {0}, packed = {0};
	TRY(export->options->format->write(export, &(struct output){.capture = &plain}));
	struct libdeflate_compressor *compressor = libdeflate_alloc_compressor(GZIP_LEVEL);
	if (!compressor)
		out_of_memory();
	size_t room = libdeflate_gzip_compress_bound(compressor, plain.size);
	char *start = strbuf_extend(&packed, room);
	packed.size =
	    libdeflate_gzip_compress(compressor, strbuf_string(&plain), plain.size, start, room);
	libdeflate_free_compressor(compressor);
	return output_write(output, &packed);
}

static void export_free(struct export *export)
{
	vec_free(&export->events);
	stack_table_free(&export->stacks);
	if (export->code)
		code_counts_free(export->code);
	free(export->code);
}

struct error *export_write(const struct export_options *options, struct session *session,
                           const struct report_options *report, struct output *output)
{
	const char *path = session->recording.path;
	AUTO(export_free) struct export export = {options, session,
	                                          .title = options->title
	                                                       ?: session->parts
	                                                          ? path
	                                                          : path_base_name(path)};
	if (options->event)
		TRY(find_event(session, options->event, vec_add(&export.events)));
	TRY(options->format->count(&export, report));
	progress_begin(session->runtime, "Writing", 0);
	return (options->compresses ? write_compressed : options->format->write)(&export, output);
}

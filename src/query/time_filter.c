/* The span of a recording, and the parts of it that --time selects. */
#include "query/selection.h"

#include "base/text.h"

#include <math.h>

#define NANOSECONDS UINT64_C(1000000000)

static struct error *widen_span(void *context, const struct sample *sample)
{
	struct range *span = context;
	span->first = MIN(span->first, sample->time);
	span->last = MAX(span->last, sample->time);
	return NULL;
}

static void widen_by_traced(void *context, const struct sample *sample)
{
	if (sample->time)
		error_free(widen_span(context, sample));
}

/* Whoever decodes the trace next meets the same error, and reports it. */
static void widen_by_trace(const struct trace *trace, struct range *span)
{
	AUTO(trace_pass_end) struct trace_pass pass;
	struct error *error = trace_pass_begin(&pass, trace, TRACE_NEEDS_TIME);
	struct trace_reader *reader =
	    trace_reader_new(&pass, (struct trace_sink){.sample = widen_by_traced, .context = span});
	for (size_t piece = 0; !error && piece < pass.pieces.count; piece++)
		error = trace_reader_decode(reader, piece);
	trace_reader_finish(reader);
	error_free(error);
}

static struct range recording_time_span(const struct session *session)
{
	const struct recording *recording = &session->recording;
	struct cursor header = recording_feature(recording, FEATURE_SAMPLE_TIME);
	struct range span = {.first = cursor_u64(&header)};
	span.last = cursor_u64(&header);
	if (span.first < span.last)
		return span;
	span = (struct range){UINT64_MAX, 0};
	AUTO(sample_reader_free) struct sample_reader reader;
	sample_reader_init(&reader, recording);
	vec_each (chunk, &recording->chunks) {
		error_free(sample_reader_visit(&reader, chunk, session->runtime, widen_span, &span));
		recording_release(recording, chunk);
	}
	if (session->trace)
		widen_by_trace(session->trace, &span);
	return span.first <= span.last ? span : (struct range){0};
}

struct range session_time_span(const struct session *session)
{
	struct range whole = {0};
	for (size_t i = 0; i < session_part_count(session); i++) {
		struct range span = recording_time_span(session_part(session, i));
		if (span.last)
			whole = (struct range){whole.last ? MIN(whole.first, span.first) : span.first,
			                       MAX(whole.last, span.last)};
	}
	return whole;
}

/* Leaves `time` as it is for empty text. */
static bool parse_seconds(char *text, uint64_t *time)
{
	if (!*text)
		return true;
	char *fraction = text;
	uint64_t seconds = 0, nanoseconds = 0;
	strsep(&fraction, ".");
	size_t digits = fraction ? strlen(fraction) : 0;
	if ((*text && !text_to_u64(text, 10, &seconds)) || seconds >= UINT64_MAX / NANOSECONDS ||
	    digits > 9 || (digits && !text_to_u64(fraction, 10, &nanoseconds)))
		return false;
	for (; digits < 9; digits++)
		nanoseconds *= 10;
	*time = seconds * NANOSECONDS + nanoseconds;
	return true;
}

static bool parse_absolute(char *text, struct range *range)
{
	char *end = text;
	strsep(&end, ",");
	*range = (struct range){0};
	bool valid = parse_seconds(text, &range->first) && (!end || parse_seconds(end, &range->last));
	range->last = range->last ? range->last : UINT64_MAX;
	return valid && range->first <= range->last;
}

static bool parse_share(char *text, double *share)
{
	if (!text_ends_with(text, "%"))
		return false;
	text[strlen(text) - 1] = '\0';
	bool valid = text_to_double(text, share);
	*share /= 100;
	return valid;
}

static bool parse_slice(char *text, struct range span, struct range *range)
{
	bool numbered = strchr(text, '/');
	char *second = text;
	strsep(&second, "/-");
	double from, to;
	uint64_t number = 1;
	if (!parse_share(text, &from))
		return false;
	if (second && !numbered) {
		if (!parse_share(second, &to))
			return false;
	} else {
		if (second && !text_to_u64(second, 10, &number))
			return false;
		to = from * number;
		from *= (double)number - 1;
	}
	if (from < 0 || from >= to || to > 1 + 1e-9)
		return false;
	double length = MIN(span.last - span.first, BIT(63)); /* its parts must convert back */
	range->first = span.first + (uint64_t)round(from * length);
	range->last = span.first + (uint64_t)round(to * length);
	/* Neighbouring slices must not share a sample. */
	range->last -= range->last > range->first && range->last < span.last;
	return true;
}

static struct error *check_has_times(const struct session *session)
{
	if (session_trace_lacks(session, SAMPLE_TIME))
		return error_new("the trace of %s has no times; %s", session->recording.path,
		                 itrace_has(&session->trace->options, 'Z')
		                     ? "take Z out of --itrace"
		                     : "record without --per-thread, and with the event's timestamps on "
		                       "(timestamp, tsc or ts_enable)");
	if (!recording_samples(&session->recording, SAMPLE_TIME))
		return error_new("the samples of %s have no times; record with -T",
		                 session->recording.path);
	return NULL;
}

struct error *time_filter_parse(const char *text, const struct session *session, range_vec *ranges)
{
	for (size_t i = 0; i < session_part_count(session); i++)
		TRY(check_has_times(session_part(session, i)));
	bool relative = strchr(text, '%');
	if (relative && session->parts)
		return error_new(
		    "percentages are of one recording; with several, give the span in seconds");
	struct range span = relative ? session_time_span(session) : (struct range){0};
	AUTO(arena_free) struct arena arena = {0};
	AUTO_VEC string_vec pieces = {0};
	text_split(text, relative ? ", " : " ", &arena, &pieces);
	vec_each (piece, &pieces) {
		char *copy = arena_strdup(&arena, *piece);
		struct range range;
		if (relative ? !parse_slice(copy, span, &range) : !parse_absolute(copy, &range))
			return error_new("'%s' is not a span of time such as 12.5,13.25 (seconds), 10%%/2 (the "
			                 "second tenth) or 0%%-25%%",
			                 *piece);
		vec_push(ranges, range);
	}
	return NULL;
}

#include "commands/diff/inputs.h"

#include "base/text.h"
#include "image/search/files.h"

#include <errno.h>

enum {
	COMPARED_EVENT_LIMIT = 4096
};

void diff_inputs_free(struct diff_inputs *inputs)
{
	for (size_t i = 0; inputs->sessions && i < inputs->paths.count; i++)
		session_close(&inputs->sessions[i]);
	free(inputs->sessions);
	image_set_free(inputs->last_images);
	vec_free(&inputs->times);
	vec_free(&inputs->paths);
	vec_free(&inputs->sides);
	vec_free(&inputs->events);
	arena_free(&inputs->arena);
}

size_t diff_side_of(const struct diff_inputs *inputs, size_t recording)
{
	size_t side = inputs->sides.count - 1;
	while (recording < inputs->sides.items[side].first)
		side--;
	return side;
}

static struct error *explain_missing(const struct diff_inputs *inputs, size_t recording)
{
	struct error *error = error_errno(errno, "%s", inputs->paths.items[recording]);
	if (recording + inputs->named >= inputs->paths.count)
		return error;
	return error_wrap(
	    error, "%s",
	    inputs->named ? "only one recording is named, so diff takes perf.data.old as the old one"
	                  : "no recording is named, so diff takes perf.data.old and perf.data");
}

/* A run that is counted twice would hide the noise between runs, or on two sides the change. */
static struct error *check_paths(const struct diff_inputs *inputs)
{
	AUTO(key_table_free) struct key_table last_sides = KEY_TABLE(2, 1);
	for (size_t i = 0; i < inputs->paths.count; i++) {
		const char *path = inputs->paths.items[i];
		bool is_piped = text_equal(path, "-");
		struct stat status = {0};
		if (!is_piped && stat(path, &status) != 0)
			return explain_missing(inputs, i);
		uint64_t side = is_piped ? 1 : diff_side_of(inputs, i) + 1;
		uint64_t *last = key_table_at(&last_sides, (uint64_t[]){status.st_dev, status.st_ino});
		if (*last == side)
			return error_new("%s is given twice; each run needs a recording of its own", path);
		if (*last && inputs->has_dividers)
			runtime_say(inputs->runtime, SEVERITY_WARNING,
			            "%s is on two sides of --vs, which makes them look alike", path);
		*last = side;
	}
	return NULL;
}

static struct error *split_times(struct diff_inputs *inputs)
{
	const char *list = inputs->selection.time;
	char *rest = list ? arena_strdup(&inputs->arena, list) : NULL;
	for (const char *span; (span = strsep(&rest, ":"));)
		vec_push(&inputs->times, *span ? span : NULL);
	if (inputs->times.count > 1 && inputs->times.count != inputs->paths.count)
		return error_new("--time: %zu spans are given for %zu recordings", inputs->times.count,
		                 inputs->paths.count);
	return NULL;
}

struct error *diff_inputs_check(struct diff_inputs *inputs)
{
	inputs->sessions = NEW_ARRAY(struct session, inputs->paths.count);
	TRY(split_times(inputs));
	return check_paths(inputs);
}

/* The samples that it lacks would count as a gain, and could hide any regression. */
static struct error *check_whole(const struct diff_inputs *inputs,
                                 const struct recording *recording)
{
	if (!recording->is_cut)
		return NULL;
	if (inputs->has_gate)
		return error_new("--fail-above: %s is not a whole run, so it cannot be judged",
		                 recording->path);
	runtime_say(inputs->runtime, SEVERITY_WARNING,
	            "%s is not a whole run, so its costs are too low: trust only the shares, and no "
	            "verdict",
	            recording->path);
	return NULL;
}

struct error *diff_inputs_open(struct diff_inputs *inputs, size_t recording,
                               struct selection *selection)
{
	struct session *session = &inputs->sessions[recording];
	struct session_options options = inputs->session;
	options.path = inputs->paths.items[recording];
	TRY(session_open(session, &options, inputs->runtime));
	if (inputs->last_images)
		image_set_borrow(session->images, inputs->last_images);
	image_set_free(inputs->last_images);
	inputs->last_images = session->recording.bundle ? NULL : image_set_keep(session->images);
	TRY(check_whole(inputs, &session->recording));
	struct selection_options typed = inputs->selection;
	if (inputs->times.count)
		typed.time = inputs->times.items[inputs->times.count > 1 ? recording : 0];
	TRY(selection_parse(selection, &typed, session));
	session_note_trace_period(session);
	return NULL;
}

void diff_note_single_runs(const struct diff_inputs *inputs)
{
	for (size_t side = 1; side < inputs->sides.count; side++) {
		uint32_t before = inputs->sides.items[0].count, after = inputs->sides.items[side].count;
		if (before == 1 && after == 1)
			runtime_say(
			    inputs->runtime, inputs->has_gate ? SEVERITY_WARNING : SEVERITY_NOTE,
			    "with one recording a side, the intervals hold the noise of sampling but "
			    "not that between runs; record several, and give them as OLD... --vs NEW...");
		else if (before == 1 || after == 1)
			runtime_say(inputs->runtime, SEVERITY_NOTE,
			            "one side has only one recording, so its runs are taken to vary as much as "
			            "the other's");
	}
}

static enum cost_kind cost_of(const struct event *event)
{
	const struct event_attr *attr = &event->attr;
	if (event_is_clock(event) || event_is_off_cpu(event))
		return COST_NANOSECONDS;
	/* The high half names the kind of core, on a hybrid processor. */
	return attr->type == EVENT_HARDWARE && !(uint32_t)attr->config ? COST_CYCLES : COST_COUNT;
}

static void list_events(struct diff_inputs *inputs, const struct session *session)
{
	vec_each (event, &session->recording.events) {
		if (event_is_dummy(event) ||
		    (inputs->only_event && !event_name_is(event->name, inputs->only_event)))
			continue;
		vec_push(&inputs->events,
		         (struct diff_event){
		             arena_strdup(&inputs->arena, event->name), event->attr, cost_of(event),
		             .wholes = ARENA_ARRAY(&inputs->arena, struct run_cost, inputs->paths.count)});
	}
}

/* The numbers of tracepoints and of most PMUs change from one boot to the next. */
static bool counts_the_same(const struct event_attr *a, const struct event_attr *b)
{
	return a->type == b->type && a->config == b->config && a->type != EVENT_TRACEPOINT &&
	       a->type <= EVENT_RAW;
}

static bool claim_event(const struct diff_inputs *inputs, uint32_t wanted,
                        const struct session *session, bool by_name, u32_vec *matches)
{
	const struct diff_event *known = &inputs->events.items[wanted];
	for (uint32_t id = 0; id < matches->count; id++) {
		const struct event *event = session_event(session, id);
		if (matches->items[id] != NO_ID || !(by_name ? text_equal(event->name, known->name)
		                                             : counts_the_same(&event->attr, &known->attr)))
			continue;
		matches->items[id] = wanted;
		if ((event->attr.flags ^ known->attr.flags) &
		    (BIT(ATTR_EXCLUDE_USER) | BIT(ATTR_EXCLUDE_KERNEL)))
			runtime_say(inputs->runtime, SEVERITY_WARNING,
			            "%s: its %s and the %s that it is compared with do not both cover the "
			            "kernel and user code",
			            session->recording.path, event->name, known->name);
		return true;
	}
	return false;
}

static struct error *no_common_event(const struct diff_inputs *inputs,
                                     const struct session *session)
{
	AUTO(strbuf_free) struct strbuf own = {0};
	vec_each (event, &session->recording.events)
		strbuf_printf(&own, "%s%s", own.size ? ", " : "", event->name);
	if (inputs->only_event)
		return error_new("--event: %s has no event '%s', only %s", session->recording.path,
		                 inputs->only_event, strbuf_string(&own));
	return error_new("%s has no event in common with the other recordings: it has %s",
	                 session->recording.path, strbuf_string(&own));
}

struct error *diff_match_events(struct diff_inputs *inputs, const struct session *session,
                                u32_vec *matches)
{
	if (session_event_count(session) > COMPARED_EVENT_LIMIT)
		return error_new("%s has %zu events; at most %d can be compared", session->recording.path,
		                 session_event_count(session), COMPARED_EVENT_LIMIT);
	if (!inputs->seen++)
		list_events(inputs, session);
	vec_resize(matches, session_event_count(session));
	vec_each (match, matches)
		*match = NO_ID;
	AUTO_FREE bool *is_named = NEW_ARRAY(bool, inputs->events.count);
	for (uint32_t id = 0; id < inputs->events.count; id++)
		is_named[id] = claim_event(inputs, id, session, true, matches);
	bool any = false;
	for (uint32_t id = 0; id < inputs->events.count; id++) {
		struct diff_event *event = &inputs->events.items[id];
		if (!is_named[id] && !claim_event(inputs, id, session, false, matches))
			event->missing_from = arena_strdup(&inputs->arena, session->recording.path);
		any |= !event->missing_from;
	}
	return any ? NULL : no_common_event(inputs, session);
}

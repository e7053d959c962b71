#include "view/diff_inputs.h"

#include "base/text.h"

enum {
	COMPARED_EVENT_LIMIT = 4096
};

void diff_inputs_free(struct diff_inputs *inputs)
{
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

static enum cost_kind cost_of(const struct event *event)
{
	const struct event_attr *attr = &event->attr;
	if (event_is_clock(event))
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
		             .wholes = ARENA_ARRAY(&inputs->arena, struct tally, inputs->paths.count)});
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

/* `evlist` */
#include "base/text.h"
#include "commands/inspect/attr_text.h"
#include "commands/inspect/header.h"
#include "commands/inspect/inspect.h"
#include "query/keys/tracepoints.h"

#include <inttypes.h>

static void add_trace_fields(const struct event *event, const struct tracepoint *tracepoint,
                             struct strbuf *text)
{
	if (!tracepoint || !tracepoint->fields.count) {
		strbuf_puts(text, event->attr.type == EVENT_TRACEPOINT ? " (no trace field)"
		                                                       : " (not a tracepoint)");
		return;
	}
	vec_each (field, &tracepoint->fields) {
		strbuf_puts(text, field == tracepoint->fields.items ? " trace_fields: " : ",");
		strbuf_puts_visible(text, field->name);
	}
}

static void add_event(const struct session *session, uint32_t index,
                      const struct evlist_options *options, const struct tracepoints *tracepoints,
                      struct strbuf *text)
{
	const struct event *event = session_event(session, index);
	strbuf_puts_visible(text, event->name);
	if (options->attributes) {
		strbuf_puts(text, ": ");
		attr_text(&session->recording, &event->attr, event->name, ": ", text);
	} else if (options->frequency) {
		strbuf_printf(text, ": sample_%s=%" PRIu64,
		              attr_has(&event->attr, ATTR_FREQ) ? "freq" : "period",
		              event->attr.sample_period);
	}
	if (tracepoints) {
		strbuf_putc(text, options->attributes || options->frequency ? ',' : ':');
		add_trace_fields(event, tracepoint_of(tracepoints, index), text);
	}
}

struct error *inspect_events(const struct session *session, const struct evlist_options *options,
                             struct output *output)
{
	AUTO(strbuf_free) struct strbuf text = {0};
	struct tracepoints *tracepoints = options->trace_fields ? tracepoints_open(session) : NULL;
	bool has_tracepoints = false, has_groups = false;
	for (uint32_t i = 0; i < session_event_count(session); i++) {
		const struct event *event = session_event(session, i);
		has_tracepoints |= event->attr.type == EVENT_TRACEPOINT;
		has_groups |= event->leader != i;
		if (options->groups && event->leader != i)
			continue;
		if (options->groups && event->group_size > 1)
			group_text(event, &text);
		else
			add_event(session, i, options, options->groups ? NULL : tracepoints, &text);
		strbuf_putc(&text, '\n');
	}
	tracepoints_close(tracepoints);
	if (has_tracepoints && !options->trace_fields)
		strbuf_puts(
		    &text,
		    "# Tip: use 'perf evlist --trace-fields' to show fields for tracepoint events\n");
	if (has_groups && !options->groups)
		strbuf_puts(&text, "# Tip: use 'perf evlist -g' to show group information\n");
	return output_write(output, &text);
}

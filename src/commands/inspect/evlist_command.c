/* `hotlens evlist` */
#include "cli/input.h"
#include "commands/inspect/inspect.h"

struct settings {
	struct input_settings input;
	struct evlist_options evlist;
};

static const struct option_spec options[] = {
    INCLUDE(input_options, struct settings, input),
    FLAG('F', "freq", struct settings, evlist.frequency, "show each event's frequency or period"),
    FLAG('g', "group", struct settings, evlist.groups, "show each group on one line"),
    FLAG(0, "trace-fields", struct settings, evlist.trace_fields, "show the fields of tracepoints"),
    OPTIONS_END,
};

static struct error *run(struct invocation *invocation, void *context)
{
	struct settings *settings = context;
	struct evlist_options *evlist = &settings->evlist;
	evlist->attributes = settings->input.verbosity;
	if (evlist->groups && (evlist->attributes || evlist->frequency))
		return error_new("evlist: -g does not go with -v or -F");
	TRY(input_prepare(invocation, &settings->input));
	AUTO(session_close) struct session session = {0};
	TRY(session_open_recording(&session, &settings->input.session, invocation->runtime));
	return inspect_events(&session, evlist, invocation->output);
}

const struct command evlist_command = {
    .name = "evlist",
    .summary = "list the events of a recording",
    .examples = "hotlens evlist -i old.data\n"
                "hotlens evlist -v\n",
    .options = options,
    .settings_size = sizeof(struct settings),
    .run = run,
};

#include "commands/export/stack_options.h"

static struct error *parse_source(void *field, const char *value, bool negated)
{
	enum stack_source *source = field;
	*source = STACK_BEST;
	if (!negated && (!stack_source_parse(value, source) || *source == STACK_BRANCH))
		return error_new("'%s' is not fp, dwarf or lbr", value);
	return NULL;
}

#define S struct report_settings

const struct option_spec stack_input_options[] = {
    INCLUDE(merged_input_options, S, input),
    PICK(report_options, S, input,
         "max-stack inline stitch-lbr ignore-callees itrace wall idle-threads"),
    INCLUDE(filter_options, S, selection),
    CALLBACK('g', "call-graph", "SOURCE", S, call_graph.source, parse_source,
             "which stacks to use if there are several kinds: fp, dwarf or lbr",
             .words = "fp dwarf lbr"),
    INCLUDE(symbol_options, S, input),
    PICK(report_options, S, input, "modules"),
    FLAG('q', "quiet", S, input.quiet, "print no notes"),
    OPTIONS_END,
};

static void leave_out_idle_threads(const struct report_settings *settings, struct report_run *run)
{
	struct wall_summary *summary = &run->wall_summary;
	wall_summary_choose_threads(summary, &run->session, &run->selection, settings->idle_threads);
	if (summary->hidden_threads)
		runtime_say(run->session.runtime, SEVERITY_NOTE,
		            "%zu of %zu threads %s idle, and left out; see --idle-threads",
		            summary->hidden_threads, summary->threads.count,
		            summary->hidden_threads == 1 ? "is" : "are");
}

struct error *stack_input_open(struct invocation *invocation, struct report_settings *settings,
                               struct report_run *run)
{
	if (settings->max_stack > UINT32_MAX)
		return error_new("--max-stack: the limit is %u", UINT32_MAX);
	if (settings->selection.parent && !settings->selection.exclude_other)
		return error_new("--parent: there are no columns here; add -x to keep only its callees");
	if (settings->idle_threads && !settings->input.session.wall)
		return error_new("--idle-threads needs --wall");
	settings->branch_stack = CHOICE_OFF;
	TRY(input_open(invocation, &settings->input, &run->session));
	TRY(report_settle_options(invocation, settings, &run->session, run));
	if (run->session.wall)
		leave_out_idle_threads(settings, run);
	return NULL;
}

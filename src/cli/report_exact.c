/* `report --exact`, which has fixed columns and so takes few of report's options. */
#include "cli/report.h"

#include "render/json/report.h"
#include "render/report_text.h"

static struct error *check_options(const struct report_settings *settings)
{
	const struct report_options *options = &settings->report;
	const struct {
		bool given;
		const char *name;
	} others[] = {
	    {options->sort, "--sort"},
	    {options->fields, "--fields"},
	    {options->hierarchy, "--hierarchy"},
	    {options->show_samples, "--show-nr-samples"},
	    {options->show_period, "--show-total-period"},
	    {options->show_modes, "--show-cpu-utilization"},
	    {options->latency_first, "--latency"},
	    {settings->selection.parent && !settings->selection.exclude_other, "--parent without -x"},
	    {options->ignore_callees, "--ignore-callees"},
	    {options->unit == UNIT_WEIGHTED, "--mem-mode"},
	    {settings->call_graph.given && settings->call_graph.graph.layout != GRAPH_NONE,
	     "--call-graph"},
	    {settings->branch_stack == CHOICE_ON, "--branch-stack"},
	    {settings->branch_history, "--branch-history"},
	    {settings->widths, "--column-widths"},

	};
	for (size_t i = 0; i < ARRAY_COUNT(others); i++)
		if (others[i].given)
			return error_new("--exact has its own columns, and cannot be used with %s",
			                 others[i].name);
	return NULL;
}

struct error *run_exact_report(const struct report_settings *settings, struct session *session,
                               const struct report_options *options,
                               const struct report_style *style, struct output *output)
{
	TRY(check_options(settings));
	AUTO(exact_report_free) struct exact_report report = {0};
	TRY(exact_report_build(&report, session, options));
	if (!report.rows.count)
		runtime_say(session->runtime, SEVERITY_WARNING, "%s: no instruction is left to show",
		            session->recording.path);
	if (settings->json)
		return print_exact_report_json(&report, session, output);
	return exact_report_print(&report, style, output);
}

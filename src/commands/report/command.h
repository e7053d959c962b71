/* The settings of `report`, which other commands that show a report share. */
#pragma once

#include "cli/input.h"
#include "commands/annotate/code_options.h"
#include "commands/report/graph_options.h"
#include "commands/report/text.h"
#include "query/wall_summary.h"

struct report_settings {
	struct input_settings input;
	struct selection_options selection;
	struct report_options report; /* the part that needs no recording to settle */
	struct call_graph_settings call_graph;
	struct code_settings code;
	enum choice tui, children, group, branch_stack, color, short_names;
	const char *separator, *widths;
	uint64_t max_stack;
	bool mem_mode, inverted, branch_history, exact, stdio, json;
	bool header, header_only, full_header, stats, tasks, mappings, dump, unsorted;
	bool idle_threads;
};

#define REPORT_DEFAULTS                                                          \
	{.input = INPUT_DEFAULTS,                                                    \
	 .report = {.skip_empty = true, .inlines = true, .time_quantum = 100000000}, \
	 .code = CODE_DEFAULTS,                                                      \
	 .call_graph.graph.threshold = 0.5,                                          \
	 .max_stack = DEFAULT_MAX_STACK}

extern const struct option_spec report_options[];
extern const struct config_binding report_bindings[];

struct error *run_report(struct invocation *invocation, void *settings) MUST_CHECK;

/* The steps of run_report, for a command that has its own sessions. */

struct report_run {
	struct session session;
	struct selection selection;
	struct report_options options;
	struct report_style style;
	struct report report;
	struct browser browser;
	struct report_stages stages;
	struct wall_summary wall_summary;
};

void report_run_free(struct report_run *run);

/* What needs no recording: checks the settings, chooses text or the browser, and sets the style. */
struct error *report_prepare(struct invocation *invocation, const char *command,
                             struct report_settings *settings, struct report_run *run,
                             bool *browses) MUST_CHECK;

/* Sets the filter and the options to suit a session's events. */
struct error *report_settle_options(const struct invocation *invocation,
                                    const struct report_settings *settings, struct session *session,
                                    struct report_run *run) MUST_CHECK;

/* Of --field-separator, which may be NULL. */
struct error *check_separator(const char *separator) MUST_CHECK;

struct error *report_check_group_index(const struct report *report) MUST_CHECK;

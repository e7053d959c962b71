/* The settings of `report`, which other commands that show a report share. */
#pragma once

#include "cli/browse.h"
#include "cli/call_graph.h"
#include "cli/input.h"

struct report_settings {
	struct input_settings input;
	struct filter_options filter;
	struct report_options report; /* the part that needs no recording to settle */
	struct call_graph_settings call_graph;
	struct code_settings code;
	enum choice tui, children, group, branch_stack, color;
	const char *separator, *widths, *sockets, *parallelism;
	uint64_t max_stack;
	bool mem_mode, inverted, branch_history, exact, stdio;
	bool header, header_only, full_header, stats, tasks, mappings, dump, unsorted;
};

#define REPORT_DEFAULTS                                                          \
	{.input = INPUT_DEFAULTS,                                                    \
	 .report = {.skip_empty = true, .inlines = true, .time_quantum = 100000000}, \
	 .code = CODE_DEFAULTS, \
	 .call_graph.graph.threshold = 0.5,                                          \
	 .max_stack = DEFAULT_MAX_STACK}

extern const struct option_spec report_options[];
extern const struct config_binding report_bindings[];

struct error *run_report(struct invocation *invocation, void *settings) MUST_CHECK;

struct report_style;
struct error *run_exact_report(const struct report_settings *settings, struct session *session,
                               const struct report_options *options,
                               const struct report_style *style, struct output *output) MUST_CHECK;

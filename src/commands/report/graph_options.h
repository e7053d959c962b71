/* The comma list of -g and --call-graph, whose words may come in any order. */
#pragma once

#include "cli/command.h"
#include "commands/report/report.h"

struct call_graph_settings {
	struct graph_options graph;
	enum stack_source source;
	bool given, order_given;
};

/* An option callback on a struct call_graph_settings. */
struct error *parse_call_graph_words(void *field, const char *value, bool negated) MUST_CHECK;

#define CALL_GRAPH_WORDS                                                                          \
	"graph fractal flat folded none caller callee function address srcline percent period count " \
	"fp dwarf lbr branch"

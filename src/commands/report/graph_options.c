#include "commands/report/graph_options.h"

#include "base/text.h"

enum aspect {
	ASPECT_LAYOUT,
	ASPECT_ORDER,
	ASPECT_NODE,
	ASPECT_VALUE
};

/* A word may be cut short; the first that it starts wins. */
static const struct {
	const char *word;
	enum aspect aspect;
	int value;
} words[] = {
    {"none", ASPECT_LAYOUT, GRAPH_NONE},      {"graph", ASPECT_LAYOUT, GRAPH_ABSOLUTE},
    {"flat", ASPECT_LAYOUT, GRAPH_FLAT},      {"fractal", ASPECT_LAYOUT, GRAPH_FRACTAL},
    {"folded", ASPECT_LAYOUT, GRAPH_FOLDED},  {"caller", ASPECT_ORDER, true},
    {"callee", ASPECT_ORDER, false},          {"function", ASPECT_NODE, NODE_FUNCTION},
    {"address", ASPECT_NODE, NODE_ADDRESS},   {"srcline", ASPECT_NODE, NODE_LINE},
    {"percent", ASPECT_VALUE, GRAPH_PERCENT}, {"period", ASPECT_VALUE, GRAPH_PERIOD},
    {"count", ASPECT_VALUE, GRAPH_COUNT},
};

static bool take_word(struct call_graph_settings *settings, const char *word)
{
	struct graph_options *graph = &settings->graph;
	for (size_t i = 0; i < ARRAY_COUNT(words); i++) {
		if (!text_starts_with(words[i].word, word))
			continue;
		if (words[i].aspect == ASPECT_LAYOUT)
			graph->layout = words[i].value;
		else if (words[i].aspect == ASPECT_NODE)
			graph->node_kind = words[i].value;
		else if (words[i].aspect == ASPECT_VALUE)
			graph->value = words[i].value;
		else
			graph->caller_first = words[i].value;
		settings->order_given |= words[i].aspect == ASPECT_ORDER;
		return true;
	}
	return stack_source_parse(word, &settings->source);
}

struct error *parse_call_graph_words(void *field, const char *value, bool negated)
{
	struct call_graph_settings *settings = field;
	AUTO(arena_free) struct arena arena = {0};
	AUTO_VEC string_vec pieces = {0};
	text_split(negated ? "none" : value, ",", &arena, &pieces);
	settings->given = true;
	bool has_threshold = false;
	vec_each (word, &pieces) {
		if (take_word(settings, *word))
			continue;
		bool valid = has_threshold ? text_to_u64(*word, 10, &settings->graph.print_limit)
		                           : text_to_double(*word, &settings->graph.threshold) &&
		                                 settings->graph.threshold >= 0;
		if (!valid)
			return error_new(
			    "'%s' is not a layout (graph, fractal, flat, folded, none), a threshold, a limit, "
			    "an order (caller, callee), a key (function, address, srcline), a value (percent, "
			    "period, count) or a source (fp, dwarf, lbr, branch)",
			    *word);
		has_threshold = true;
	}
	return NULL;
}

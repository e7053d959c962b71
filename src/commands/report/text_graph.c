/* A row's call tree as text: graph, fractal, flat or folded. */
#include "base/sort.h"
#include "base/text.h"
#include "commands/report/text.h"
#include "perfdata/names.h"

#include <inttypes.h>

enum {
	MARGIN = 12,
	STEP = 11
};

struct graph {
	const struct report *report;
	const struct graph_options *options;
	const struct report_style *style;
	struct call_tree tree;
	uint32_t own_class; /* of the row's own frames */
	struct strbuf *text;
	struct strbuf prefix; /* the margin, and the rails of the levels above */
	struct strbuf label;
};

static void put_stat(struct strbuf *text, size_t start, const char *format, ...) PRINTF_LIKE(3);
static void put_stat(struct strbuf *text, size_t start, const char *format, ...)
{
	strbuf_puts(text, text->size == start ? " (" : " ");
	STRBUF_PRINT_ARGUMENTS(text, format);
}

void put_branch_stats(const struct branch_stats *stats, const struct arch *arch,
                      struct strbuf *text)
{
	size_t start = text->size;
	if (!stats->arrivals && !stats->departures)
		put_stat(text, start, "calltrace");
	if (stats->forward)
		put_stat(text, start, "COND_FWD");
	if (stats->backward)
		put_stat(text, start, "COND_BWD");
	for (size_t kind = 0; kind < BRANCH_KINDS; kind++)
		if (stats->kinds[kind] && kind != BRANCH_TYPE_CONDITIONAL)
			put_stat(text, start, "%s", branch_type_name(branch_kind_flags(kind), arch));
	if (stats->crossing_4k)
		put_stat(text, start, "CROSS_4K");
	if (stats->crossing_2m)
		put_stat(text, start, "CROSS_2M");
	if (stats->predicted < stats->arrivals)
		put_stat(text, start, "predicted:%.1f%%", 100.0 * stats->predicted / stats->arrivals);
	if (stats->aborted && 1000 * stats->aborted >= stats->arrivals)
		put_stat(text, start, "abort:%.1f%%", 100.0 * stats->aborted / stats->arrivals);
	if (stats->departures && stats->cycles >= stats->departures)
		put_stat(text, start, "cycles:%" PRIu64, stats->cycles / stats->departures);
	if (stats->departures && stats->loop_iterations >= stats->departures)
		put_stat(text, start, "iter:%" PRIu64 " avg_cycles:%" PRIu64,
		         stats->loop_iterations / stats->departures,
		         stats->loop_cycles / stats->loop_iterations);
	strbuf_puts(text, text->size == start ? "" : ")");
}

static void put_label(struct graph *graph, const struct call_node *node, size_t frame)
{
	graph->label.size = 0;
	call_frame_label(&graph->report->keys, graph->options->node_kind, node->frames.ids[frame],
	                 &graph->label);
	strbuf_add_visible(graph->text, graph->label.data, graph->label.size);
}

static void put_frame_line(struct graph *graph, const struct call_node *node, size_t frame)
{
	put_label(graph, node, frame);
	if (graph->options->branch_counts && graph->tree.stats.count)
		put_branch_stats(&graph->tree.stats.items[node->first_stats + frame],
		                 graph->report->session->recording.arch, graph->text);
	strbuf_putc(graph->text, '\n');
}

/* As in perf, only percentages are coloured. */
static void put_value(struct graph *graph, struct cell value)
{
	cell_put(value, 0, graph->style->color && value.type == CELL_PERCENT, graph->text);
}

static void put_prefix(struct graph *graph, char rail)
{
	strbuf_add(graph->text, graph->prefix.data, graph->prefix.size);
	strbuf_putc(graph->text, rail);
}

static void put_fork(struct graph *graph, char rail, struct cell value)
{
	put_prefix(graph, rail);
	strbuf_puts(graph->text, "--");
	put_value(graph, value);
	strbuf_puts(graph->text, "--");
}

/* A node's children, part-way through being printed. */
struct fork {
	const struct call_node *node;
	uint32_t printed;
	struct counts left; /* of a fractal level */
};

static struct fork fork_at(const struct call_node *node, uint64_t samples)
{
	return (struct fork){node, 0, {samples, node->level_period}};
}

static const struct call_node *put_next_child(struct graph *graph, struct fork *fork)
{
	const struct call_node *child =
	    &graph->tree.nodes.items[fork->node->children.first + fork->printed++];
	fork->left.period -= child->total.period;
	fork->left.samples -= child->total.samples;
	bool last = fork->printed == fork->node->children.count &&
	            (graph->options->layout != GRAPH_FRACTAL || !fork->left.period);
	char rail = last ? ' ' : '|';
	put_prefix(graph, '|');
	strbuf_repeat(graph->text, ' ', STEP - 1);
	strbuf_putc(graph->text, '\n');
	put_fork(graph, rail, report_node_cell(graph->report, &graph->tree, child));
	strbuf_putc(&graph->prefix, rail);
	strbuf_repeat(&graph->prefix, ' ', STEP - 1);
	for (size_t frame = 0; frame < child->frames.count; frame++) {
		if (frame)
			strbuf_add(graph->text, graph->prefix.data, graph->prefix.size);
		put_frame_line(graph, child, frame);
	}
	return child;
}

/* Not recursive, since a stack may fork at each of thousands of frames. */
static void put_children(struct graph *graph, const struct call_node *top)
{
	bool fractal = graph->options->layout == GRAPH_FRACTAL;
	AUTO_VEC VEC(struct fork) forks = {0};
	vec_push(&forks, fork_at(top, graph->tree.nodes.items->total.samples));
	while (forks.count) {
		struct fork *fork = vec_last(&forks);
		uint64_t limit = graph->options->print_limit;
		if (fork->printed < fork->node->children.count && (!limit || fork->printed < limit)) {
			const struct call_node *child = put_next_child(graph, fork);
			vec_push(&forks, fork_at(child, child->total.samples - child->own.samples));
			continue;
		}
		if (fractal && fork->left.period && fork->printed) {
			double share = percent_of(fork->left.period, fork->node->level_period);
			put_fork(graph, ' ', report_graph_cell(graph->report, fork->left, share));
			strbuf_puts(graph->text, "[...]\n");
		}
		if (--forks.count)
			graph->prefix.size -= STEP;
	}
}

/* The frames that all of the row's samples start with have no share beside them. */
static void put_trunk(struct graph *graph, const struct call_node *trunk)
{
	const struct report_options *options = &graph->report->options;
	size_t first =
	    !options->fields && options->sort && text_starts_with(options->sort, "sym") &&
	    graph->report->stack_groups.class_of_frame[trunk->frames.ids[0]] == graph->own_class;
	for (size_t frame = first; frame < trunk->frames.count; frame++) {
		if (graph->options->print_limit && frame - first == graph->options->print_limit)
			break;
		if (frame == first) {
			put_prefix(graph, '|');
			strbuf_putc(graph->text, '\n');
			put_prefix(graph, '-');
			strbuf_puts(graph->text, "--");
			strbuf_repeat(&graph->prefix, ' ', 3);
		} else {
			strbuf_add(graph->text, graph->prefix.data, graph->prefix.size);
		}
		put_frame_line(graph, trunk, frame);
	}
}

static void put_tree(struct graph *graph)
{
	const struct call_node *top = graph->tree.nodes.items + graph->tree.has_trunk;
	size_t start = graph->text->size;
	strbuf_repeat(&graph->prefix, ' ', MARGIN);
	if (graph->tree.has_trunk)
		put_trunk(graph, top);
	put_children(graph, top);
	if (graph->text->size > start)
		strbuf_putc(graph->text, '\n');
}

static void put_chain(struct graph *graph, uint32_t end, const char *before, const char *between)
{
	AUTO_VEC u32_vec nodes = {0};
	for (uint32_t node = end; node; node = graph->tree.nodes.items[node].parent)
		vec_push(&nodes, node);
	for (; nodes.count; nodes.count--) {
		const struct call_node *node = &graph->tree.nodes.items[*vec_last(&nodes)];
		for (size_t frame = 0; frame < node->frames.count; frame++) {
			strbuf_puts(graph->text, before);
			size_t start = graph->text->size;
			put_label(graph, node, frame);
			if (graph->options->layout != GRAPH_FLAT)
				strbuf_hide_separator(graph->text, start, between);
			before = between;
		}
	}
}

static void put_chains(struct graph *graph)
{
	uint64_t least = graph->tree.threshold.period, limit = graph->options->print_limit;
	AUTO_VEC VEC(struct sort_pair) ends = {0};
	vec_each (node, &graph->tree.nodes)
		if (node->own.samples && node->own.period >= least)
			vec_push(&ends, (struct sort_pair){~node->own.period, node - graph->tree.nodes.items});
	sort_pairs(ends.items, ends.count);
	bool flat = graph->options->layout == GRAPH_FLAT;
	const char *line = "\n                ", *separator = graph->style->separator;
	for (size_t i = 0; i < ends.count && (!limit || i < limit); i++) {
		strbuf_repeat(graph->text, ' ', flat ? STEP : 0);
		put_value(graph, report_node_cell(graph->report, &graph->tree,
		                                  &graph->tree.nodes.items[ends.items[i].value]));
		put_chain(graph, ends.items[i].value, flat ? line : " ",
		          flat        ? line
		          : separator ? separator
		                      : ";");
		strbuf_puts(graph->text, flat ? "\n\n" : "\n");
	}
}

void report_put_graph(const struct report *report, const struct report_row *row,
                      const struct report_style *style, struct strbuf *text)
{
	const struct row *data = report_row_data(report, row);
	struct graph graph = {.report = report,
	                      .options = &report->options.graph,
	                      .style = style,
	                      .text = text,
	                      .own_class = data->frame_class};
	report_call_tree(report, row, &graph.tree);
	if (graph.options->layout == GRAPH_FLAT || graph.options->layout == GRAPH_FOLDED)
		put_chains(&graph);
	else
		put_tree(&graph);
	call_tree_free(&graph.tree);
	strbuf_free(&graph.prefix);
	strbuf_free(&graph.label);
}

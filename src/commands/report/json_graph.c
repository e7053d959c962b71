/* A call tree as a flat list, since stacks fork more deeply than JSON readers nest. */
#include "commands/report/json.h"

struct graph {
	struct json *json;
	const struct report *report;
	struct call_tree tree;
};

static void put_branch_counts(struct json *json, const struct branch_stats *stats)
{
	json_object(json, "branches");
	json_unsigned(json, "arrivals", stats->arrivals);
	json_unsigned(json, "predicted", stats->predicted);
	json_unsigned(json, "aborted", stats->aborted);
	json_unsigned(json, "departures", stats->departures);
	json_unsigned(json, "cycles", stats->cycles);
	json_unsigned(json, "loop_iterations", stats->loop_iterations);
	json_unsigned(json, "loop_cycles", stats->loop_cycles);
	json_end_object(json);
}

static void put_frame(const struct graph *graph, const struct call_node *node, size_t frame)
{
	struct json *json = graph->json;
	const struct graph_options *options = &graph->report->options.graph;
	uint32_t frame_id = node->frames.ids[frame];
	const struct location *location = frame_location(&graph->report->logical_frames, frame_id);
	struct logical_frame detail = logical_frame(&graph->report->logical_frames, frame_id);
	json_object(json, NULL);
	json_function(json, location, frame_function_name(&graph->report->logical_frames, frame_id),
	              detail.inlined);
	if (options->node_kind == NODE_ADDRESS && location->symbol)
		json_unsigned(json, "offset", location->address - location->symbol->start);
	if (options->node_kind != NODE_FUNCTION)
		json_position(json, "position", detail.position);
	if (options->branch_counts && graph->tree.stats.count)
		put_branch_counts(json, &graph->tree.stats.items[node->first_stats + frame]);
	json_end_object(json);
}

static void put_node(const struct graph *graph, const struct call_node *node, uint32_t parent)
{
	struct json *json = graph->json;
	json_new_line(json);
	json_object(json, NULL);
	json_index(json, "parent", parent);
	json_counts(json, node->total, call_tree_share(&graph->tree, node->total));
	if (graph->report->options.graph.layout == GRAPH_FRACTAL)
		json_percent(json, "fractal_percent", call_node_fractal_share(&graph->tree, node));
	json_object(json, "self");
	json_counts(json, node->own, call_tree_share(&graph->tree, node->own));
	json_end_object(json);
	json_array(json, "frames");
	for (size_t frame = 0; frame < node->frames.count; frame++)
		put_frame(graph, node, frame);
	json_end_array(json);
	json_end_object(json);
}

void json_call_graph(struct json *json, const char *name, const struct report *report,
                     const struct report_row *row)
{
	struct graph graph = {.json = json, .report = report};
	report_call_tree(report, row, &graph.tree);
	uint64_t limit = report->options.graph.print_limit ?: UINT32_MAX;
	struct waiting {
		uint32_t node, parent; /* in the tree; in the list */
	};
	AUTO_VEC VEC(struct waiting) stack = {0};
	vec_push(&stack, (struct waiting){0, NO_ID});
	json_array(json, name);
	for (uint32_t written = 0; stack.count;) {
		struct waiting next = stack.items[--stack.count];
		const struct call_node *node = &graph.tree.nodes.items[next.node];
		if (next.node)
			put_node(&graph, node, next.parent);
		uint32_t own_frame = next.node ? written++ : NO_ID;
		for (uint32_t child = MIN(node->children.count, limit); child--;)
			vec_push(&stack, (struct waiting){node->children.first + child, own_frame});
	}
	json_end_array(json);
	call_tree_free(&graph.tree);
}

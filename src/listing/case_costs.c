/* What each case of a jump table costs: the code that only its label leads to. */
#include "code/flow_graph.h"
#include "listing/analysis_parts.h"

/* An owner is the instruction of a case's label, NO_ID while there is none, or this. */
#define SHARED (NO_ID - 1)

static bool starts_case(const struct listing *listing, const struct flow_node *node)
{
	return node->count && listing->analysis.cases[node->first].ranges.count;
}

/* A block changes its owner twice at most, so this takes linear time. */
static void find_owners(const struct listing *listing, const struct flow_graph *graph,
                        uint32_t *owners)
{
	AUTO_VEC u32_vec pending = {0};
	for (uint32_t id = 0; id < graph->nodes.count; id++) {
		const struct flow_node *node = &graph->nodes.items[id];
		owners[id] = starts_case(listing, node) ? node->first : id ? NO_ID : SHARED;
		if (owners[id] != NO_ID)
			vec_push(&pending, id);
	}
	while (pending.count) {
		uint32_t from = pending.items[--pending.count];
		const struct flow_node *node = &graph->nodes.items[from];
		for (uint32_t edge = node->first_edge; edge < node->end_edge; edge++) {
			uint32_t to = graph->edges.items[edge];
			uint32_t owner =
			    owners[to] == NO_ID || owners[to] == owners[from] ? owners[from] : SHARED;
			if (owner == owners[to] || starts_case(listing, &graph->nodes.items[to]))
				continue;
			owners[to] = owner;
			vec_push(&pending, to);
		}
	}
}

void analyze_case_costs(struct listing *listing)
{
	struct analysis *analysis = &listing->analysis;
	if (!analysis->tables.all.count)
		return;
	AUTO(flow_graph_free) struct flow_graph graph;
	flow_graph_build(&graph, &listing->function, &analysis->tables);
	AUTO_FREE uint32_t *owners = NEW_ARRAY(uint32_t, graph.nodes.count);
	find_owners(listing, &graph, owners);
	for (uint32_t i = 0; i < listing->function.instructions.count; i++) {
		if (!analysis->cases[i].ranges.count || !listing->event_count)
			continue;
		analysis->cases[i].total = new_counts(listing);
		analysis->cases[i].with_calls = analysis->calls ? new_counts(listing) : NULL;
	}
	vec_each (node, &graph.nodes) {
		uint32_t owner = owners[node - graph.nodes.items];
		for (uint32_t i = node->first; owner < SHARED && i < node->first + node->count; i++) {
			struct case_labels *labels = &analysis->cases[owner];
			analysis->cases[i].owner_plus_one = owner + 1;
			for (size_t event = 0; event < listing->event_count; event++) {
				counts_add(&labels->total[event], listing_counts(listing, i)[event]);
				if (labels->with_calls)
					counts_add(&labels->with_calls[event], listing_with_calls(listing, i, event));
			}
		}
	}
}

/*
 * A function's basic blocks and the ways between them. Indirect jumps go through a hub, a node
 * with no instructions: one for each jump table, and one for all jumps whose targets are unknown.
 */
#pragma once

#include "code/jump_tables.h"

struct flow_node {
	uint32_t first, count;         /* its instructions */
	uint32_t first_edge, end_edge; /* in flow_graph.edges */
	bool is_reached;               /* from the function's entry; a landing pad is not */
	bool is_guess;                 /* a hub whose edges are guessed */
	bool is_filler;                /* padding or data that nothing leads to */
};

struct flow_graph {
	/* The blocks in order, then the hubs; the last is for the unknown. */
	VEC(struct flow_node) nodes;
	u32_vec edges; /* the nodes that they lead to */
};

void flow_graph_build(struct flow_graph *graph, const struct function *function,
                      const struct jump_tables *tables);
void flow_graph_free(struct flow_graph *graph);

/*
 * Tells whether the instruction before falls through to this one. A call that never returns does
 * not, and only jumps enter a cold part.
 */
bool is_fallen_into(const struct function *function, uint32_t index);

/* Answers as is_fallen_into does, but no for padding after a jump, which never runs. */
bool is_reached_from_above(const struct function *function, uint32_t index);

/*
 * The call tree of one row, made only when it is shown and only as deep as its threshold lets it be
 * seen. As in perf, a sample of the row itself gives its whole path, and one that only passes
 * through gives the path from there on.
 */
#pragma once

#include "query/rows/branch_stats.h"
#include "query/rows/row_set.h"

/* A run of frames in which no path ends or turns off. */
struct call_node {
	struct path frames;
	struct counts total, own; /* `own` is of the paths that end here */
	uint32_t parent;
	uint64_t level_period;    /* what the children's shares are of, in a fractal graph */
	struct id_range children; /* the heaviest first */
	uint32_t first_stats;     /* in a branch history: one branch_stats for each frame */
};

/* Node 0 is the root, which has no frames. */
struct call_tree {
	VEC(struct call_node) nodes;
	VEC(struct branch_stats) stats;
	uint64_t event_period; /* what all other shares are of */
	bool has_trunk;        /* all of the row's samples start with the frames of node 1 */
	struct call_threshold {
		uint64_t period; /* lighter nodes are left out */
		double share;    /* as are those under this share of their siblings' sum */
	} threshold;
};

/* For a set of the finest rows. Thread-safe. */
void call_tree_build(struct call_tree *tree, const struct row_set *set,
                     const struct key_context *context, uint32_t row, uint32_t event,
                     struct call_threshold threshold);
void call_tree_free(struct call_tree *tree);

static inline double call_tree_share(const struct call_tree *tree, struct counts counts)
{
	return percent_of(counts.period, tree->event_period);
}

static inline double call_node_fractal_share(const struct call_tree *tree,
                                             const struct call_node *node)
{
	return percent_of(node->total.period, tree->nodes.items[node->parent].level_period);
}

/* Appends a frame's name, as raw text. */
void call_frame_label(const struct key_context *context, enum node_kind kind, uint32_t frame_id,
                      struct strbuf *text);

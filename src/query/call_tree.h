/*
 * The call tree of one row, made only when it is shown and only as deep as its threshold lets it be
 * seen. As in perf, a sample of the row itself gives its whole path, and one that only passes
 * through gives the path from there on.
 */
#pragma once

#include "query/branch_stats.h"
#include "query/row_set.h"

/* A run of frames in which no path ends or turns off. */
struct call_node {
	struct path frames;
	struct counts total, own; /* `own` is of the paths that end here */
	uint32_t parent;
	struct id_range children; /* the heaviest first */
	uint32_t first_stats;     /* in a branch history: one branch_stats for each frame */
};

/* Node 0 is the root, which has no frames. */
struct call_tree {
	VEC(struct call_node) nodes;
	VEC(struct branch_stats) stats;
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

/* Appends a frame's name, as raw text. */
void call_frame_label(const struct key_context *context, enum node_kind kind, uint32_t place,
                      struct strbuf *text);

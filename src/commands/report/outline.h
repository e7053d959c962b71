/*
 * A report's table as a list of rows and of the frames of their call trees, as far as those are
 * unfolded. What is open is remembered by what it reads, so it outlasts a new grouping or report.
 */
#pragma once

#include "commands/report/report.h"

enum fold_sign {
	FOLD_NONE = ' ',
	FOLD_OPEN = '-',
	FOLD_CLOSED = '+',
};

struct outline_item {
	uint64_t identity; /* 0 for a closed row until it is needed; see outline_identity */
	uint32_t row;      /* in report.rows */
	uint32_t node;     /* in the row's tree; NO_ID for the row itself */
	uint32_t frame_id; /* of a frame */
	uint32_t frame; /* its number in the node; in the flat layouts, in the chain that ends there */
	uint32_t depth;
	enum fold_sign sign;
};

struct fold {
	uint64_t time; /* the later of an item's own fold and a deep one above it counts */
	bool is_open;
};

struct outline {
	const struct report *report;
	VEC(struct outline_item) items;
	VEC(struct call_tree) trees; /* by row; one with no nodes has not been built */
	bool *hidden_rows;           /* from report_sift; or NULL */
	u32_vec start_up;            /* rows of the table that was last listed */
	bool has_passing_frames;     /* among those */
	bool shows_start_up;
	struct key_table folds; /* identity: the last fold of any kind, the last deep one */
	struct fold everything;
	uint64_t clock;
};

void outline_init(struct outline *outline, const struct report *report);
void outline_free(struct outline *outline);

/* Before the report is grouped again or freed. */
void outline_forget_trees(struct outline *outline);

/* Lists the items anew. An open row has no frames until its tree has grown. */
void outline_list(struct outline *outline, const struct report_table *table);

/* Grows the trees of the open rows within `reach` items of the cursor, which stays on its item. */
void outline_grow(struct outline *outline, const struct report_table *table, size_t *cursor,
                  size_t reach);

uint64_t outline_identity(const struct outline *outline, const struct outline_item *item);

/* With `deep`, all that is under the item too. A NULL item stands for all. List again after it. */
void outline_fold(struct outline *outline, const struct outline_item *item, bool open, bool deep);

/* Appends the frames from the root of a tree to the end of a node. */
void call_chain_frames(const struct call_tree *tree, uint32_t node, u32_vec *logical_frames);

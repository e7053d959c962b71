/* Rows: stack groups grouped by the first so many keys. A hierarchy has one set for each level. */
#pragma once

#include "query/rows/stack_groups.h"

/* The events that share rows: one, or the members of a group. */
struct event_member {
	uint32_t member, member_count;
};

struct row {
	uint32_t table;
	uint32_t bucket_class, frame_class; /* of the stack groups: one of those that the row covers */
	uint32_t first_own, first_passage;  /* lists, in rising order of stack group; NO_ID ends them */
	bool entered;                       /* while the set is built */
	uint64_t *sums;                     /* a sum_layout's words for each member */
};

/* Neighbouring stack groups whose paths are the same up to where they first meet a row. */
struct passage {
	uint32_t first, end, depth;
	uint32_t next;
};

struct row_set {
	const struct stack_groups *stack_groups;
	VEC(struct row) rows;
	uint32_t *bucket_groups, *frame_groups; /* by the stack groups' classes */
	struct key_table row_ids;
	struct arena storage;
	VEC(struct passage) passages;
	uint32_t *next_own; /* by stack group */
};

/* With `children`, a sample counts once for each distinct row in its path. */
void row_set_build(struct row_set *set, const struct stack_groups *stack_groups, size_t key_count,
                   const struct event_member *members, bool children);
void row_set_free(struct row_set *set);

/* The row that covers a row of a finer set. */
uint32_t row_set_row_of(const struct row_set *set, const struct row *finer);

struct subject row_subject(const struct row_set *set, const struct row *row);

/* A key's value in a row; `index` counts the plan's keys. */
struct key_value row_key_value(const struct row_set *set, const struct row *row, size_t index);

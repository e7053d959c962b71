/*
 * The first step of grouping. Buckets that no key and no call tree can tell apart are merged into
 * stack groups, which are far fewer, since stacks of addresses become paths of functions. Where the
 * scan has made its stacks of functions already, each bucket is a stack group, and several may be
 * alike.
 */
#pragma once

#include "query/keys/keys.h"
#include "query/keys/measures.h"
#include "query/rows/paths.h"

/* What makes two frames one node of a call tree. */
enum node_kind {
	NODE_FUNCTION,
	NODE_ADDRESS,
	NODE_LINE,
};

struct stack_group_plan {
	sort_key_vec keys;
	struct sum_layout sums;
	const uint32_t *table_of_event; /* events with the same number share rows */
	bool paths;                     /* needs DIM_STACK */
	bool spends_stacks; /* the profile's stacks are by function, and paths may overwrite them */
	bool caller_first;
	bool hide_unresolved;
	enum node_kind node_kind;
	const bool *frame_hidden, *bucket_hidden; /* either may be NULL */
};

/* Distinct combinations of the values of some keys, each with one bucket or frame that has them. */
struct classes {
	struct key_table table;
	u32_vec examples;
	uint32_t last; /* neighbours are mostly alike */
};

struct stack_group {
	struct path path; /* in the plan's direction; one frame stands for all that are alike */
	uint32_t bucket_class, event;
	uint32_t own_class; /* of its own frame; NO_ID if that is hidden */
	uint32_t sums;
	uint32_t
	    shared; /* frames in common with the stack group before it, if of its class and event */
};

struct stack_groups {
	const struct stack_group_plan *plan;
	/* A bucket's class starts with its table's number; then each key has two words, in order. */
	struct classes bucket_classes, frame_classes;
	uint32_t *class_of_frame;      /* NO_ID if hidden */
	uint32_t *node_of_frame;       /* with paths */
	VEC(struct stack_group) items; /* with paths, sorted by event, bucket class and path */
	struct counts *before; /* with paths: for each item and the end, the sum of those before it */
	struct key_table sums;
	VEC(struct interner) path_storage;
};

void stack_groups_build(struct stack_groups *stack_groups, const struct stack_group_plan *plan,
                        struct key_context *context);
void stack_groups_free(struct stack_groups *stack_groups);

static inline const uint64_t *stack_group_sums(const struct stack_groups *stack_groups,
                                               const struct stack_group *stack_group)
{
	return key_table_values(&stack_groups->sums, stack_group->sums);
}

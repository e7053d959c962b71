/* Makes a list of stacks short enough for a limit, by merging the rarest. No sample is dropped. */
#pragma once

#include "commands/export/stack_table.h"

/* What the rarest stacks have lost. Each step is taken only if the one before is not enough. */
enum loss {
	LOSS_NONE,
	LOSS_ADDRESSES, /* and lines; every function keeps its own and its inclusive total */
	LOSS_CALLERS,   /* every function keeps its own total */
	LOSS_FUNCTIONS, /* every thread keeps its total */
	LOSS_COUNT,
};

/* A frame with this bit stands for all of its function. The other two are no frames of the table.
 */
#define WHOLE_FUNCTION UINT32_C(0x80000000)
#define RARE_CALLERS (UINT32_MAX - 1)
#define RARE_STACKS UINT32_MAX

struct listed_stack {
	uint32_t column, thread;
	struct path path;
	struct counts counts;
};

typedef VEC(struct listed_stack) listed_stack_vec;

/* A zeroed one may be freed. */
struct stack_list {
	listed_stack_vec stacks;
	enum loss loss;
	uint64_t merged_samples; /* those that had that loss */
	struct interner paths[LOSS_COUNT];
};

typedef bool stack_list_test(const void *context, const listed_stack_vec *stacks);

/* Returns false if even one stack for each column and thread does not fit. */
bool stack_list_shrink(struct stack_list *list, const struct stack_table *table,
                       stack_list_test *fits, const void *context);
void stack_list_free(struct stack_list *list);

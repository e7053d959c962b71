/*
 * What branch stacks say of each function. Between one entry's target and the next one's source,
 * the code ran straight on: that is a block, and the later entry has its cycles.
 */
#pragma once

#include "code/function.h"
#include "query/profile.h"

#define BLOCK_DIMENSIONS                                                                          \
	(BIT(DIM_BRANCH_FROM) | BIT(DIM_BRANCH_TO) | BIT(DIM_BRANCH_FLAGS) | BIT(DIM_BRANCH_CYCLES) | \
	 BIT(DIM_BLOCK_START))

/* Equal entries of branch stacks. Addresses are the binary's. */
struct branch_run {
	uint64_t end;   /* the branch's source */
	uint64_t start; /* of its block, if has_start */
	struct image *to_image;
	const struct symbol *to_symbol;
	uint64_t to, flags, count;
	uint32_t cycles, event;
	bool has_start; /* the block is known, and lies in the function */
};

struct function_runs {
	struct image *image;
	const struct symbol *symbol;
	VEC(struct branch_run) runs; /* by end */
};

/* A zeroed one is empty. */
struct block_profile {
	VEC(struct function_runs) functions; /* in no order */
	struct key_table index;              /* symbol: place in `functions` */
};

/* From a profile of UNIT_BRANCH with BLOCK_DIMENSIONS, which may then be freed. */
void block_profile_collect(struct block_profile *blocks, const struct profile *profile);
void block_profile_free(struct block_profile *blocks);

/* NULL if no recorded branch leaves from the function. */
const struct function_runs *block_profile_find(const struct block_profile *blocks,
                                               const struct symbol *symbol);

/* The timed blocks that end at one branch. */
struct timed_block {
	uint64_t start, end; /* of the longest; `start` is the function's if none is known */
	bool has_start;
	uint64_t count, cycles;
	uint32_t least, most;
	uint64_t longest_count, longest_cycles;
};

typedef VEC(struct timed_block) timed_block_vec;

/* Appends them by address; those of one event, or of all with NO_ID. */
void timed_blocks_list(const struct function_runs *function, uint32_t event,
                       timed_block_vec *blocks);

struct ipc_summary {
	double ipc;      /* 0 if unknown */
	double coverage; /* the percentage of instructions that lie in a timed block */
};

/* Also sets `by_instruction`, which may be NULL, where a block holds the instruction. */
struct ipc_summary timed_blocks_ipc(const timed_block_vec *blocks, const struct function *function,
                                    double *by_instruction);

/*
 * What branch stacks say of each function. Between one entry's target and the next one's source,
 * the code ran straight on: that is a block, and the later entry has its cycles.
 */
#pragma once

#include "code/function.h"
#include "query/scan/profile.h"

#define BLOCK_DIMENSIONS                                                                          \
	(BIT(DIM_BRANCH_FROM) | BIT(DIM_BRANCH_TO) | BIT(DIM_BRANCH_FLAGS) | BIT(DIM_BRANCH_CYCLES) | \
	 BIT(DIM_BLOCK_START))

/* As in perf, a sample whose newest entry has no cycles is taken to have none. */
static inline uint32_t bucket_block_cycles(const struct profile *profile, size_t bucket)
{
	bool is_untimed = bucket_get(profile, bucket, DIM_BRANCH_FLAGS) & BIT(BRANCH_UNTIMED);
	return is_untimed ? 0 : bucket_get(profile, bucket, DIM_BRANCH_CYCLES);
}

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

enum {
	MOST_IPC = 12 /* no core retires more instructions in a cycle */
};

/* Of the blocks whose IPC is possible. */
struct ipc_summary {
	double ipc;      /* 0 if unknown */
	double coverage; /* the percentage of instructions that lie in a timed block */
};

struct function_runs {
	struct image *image;
	const struct symbol *symbol;
	VEC(struct branch_run) runs; /* by end */
	struct ipc_summary ipc;      /* after block_profile_measure */
};

/* A zeroed one is empty. */
struct block_profile {
	VEC(struct function_runs) functions; /* in no order */
	struct key_table index;              /* symbol: place in `functions` */
};

/* From a profile of UNIT_BRANCH with BLOCK_DIMENSIONS, which may then be freed. */
void block_profile_collect(struct block_profile *blocks, const struct profile *profile);
void block_profile_free(struct block_profile *blocks);

/* Decodes each function that has timed blocks. */
void block_profile_measure(struct block_profile *blocks, unsigned threads);

/* NULL if no recorded branch leaves from the function. */
const struct function_runs *block_profile_find(const struct block_profile *blocks,
                                               const struct symbol *symbol);

/* The timed blocks that end at one branch. */
struct timed_block {
	uint64_t start, end; /* of the longest; */
	bool has_start;
	uint64_t count, cycles;
	uint32_t least, most;
	uint64_t longest_count, longest_cycles; /* 0 if it is one instruction long */
};

typedef VEC(struct timed_block) timed_block_vec;

/* Appends them by address; those of one event, or of all with NO_ID. */
void timed_blocks_list(const struct function_runs *function, uint32_t event,
                       timed_block_vec *blocks);

/*
 * By instruction, the first from which the code can run straight on to it. A block that starts
 * earlier comes from a stack that lost an entry. The caller frees them.
 */
uint32_t *find_straight_starts(const struct function *function);

/* Also fills the zeroed `by_instruction`, which may be NULL, from every block, possible or not. */
struct ipc_summary timed_blocks_ipc(const timed_block_vec *blocks, const struct function *function,
                                    double *by_instruction);

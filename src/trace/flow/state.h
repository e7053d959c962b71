/* What the files of this folder share of an execution. */
#pragma once

#include "trace/flow/calls.h"
#include "trace/flow/execution.h"

/* The key of a task, and so of its blocks. */
enum {
	TASK_THREAD,
	TASK_SPACES,
	TASK_NAME_AND_CPU,
	TASK_WORDS
};

struct execution_state {
	struct trace_reader *reader;
	const struct execution_rules *rules;
	uint32_t branch_event, instruction_event, wanted_kinds;
	bool sums_instructions, sums_branches; /* in the blocks, with no sample for each */
	bool keeps_calls, makes_chains, counts_cycles;
	bool keeps_branches, samples_by_time, is_scattered, is_exact;
	uint64_t period, skipped, last_sample, time_slot, lookup_time;

	struct task_state task;
	uint32_t task_id;
	struct key_table tasks;
	struct key_table blocks;    /* start, end or 0, task and set: struct block * */
	struct key_table edges;     /* struct block *, address, set: struct edge * */
	struct block *newest_block; /* all are listed from here */
	struct arena arena;

	/* At the last sample that had a cycle count: of instructions, and of branches. */
	struct counted {
		uint64_t instructions, cycles;
	} counted[2];

	struct call_tracker calls;
	uint64_t turn; /* at the last start of the trace */
	u64_vec chain;
	/* The last branches are those from `newest_branch` on, with room before it for more. */
	struct branch_entry *branches;
	uint32_t newest_branch, branch_count;

	/* A sample of a branch instruction waits until it is known where that went. */
	struct sample held;
	bool is_holding;
};

static inline struct moment execution_moment(const struct execution *execution)
{
	uint64_t lookup_time = execution->state->lookup_time;
	return (struct moment){lookup_time ? lookup_time : execution->time, execution->position};
}

/* A thread with a new name has a new stack, since that is how an exec shows. */
static inline void begin_stretch(struct execution *execution)
{
	struct execution_state *state = execution->state;
	calls_begin_stretch(&state->calls, (uint64_t)state->task.comm << 32 | (uint32_t)execution->tid,
	                    execution_moment(execution).time);
}

static inline bool wants_kind(const struct execution_state *state, uint32_t kind)
{
	return state->branch_event != NO_ID && kind & state->wanted_kinds;
}

/* Steps through the instructions of a block. */
struct block_walk {
	const struct block *block;
	const struct arch_code *code;
	struct decoder decoder;
	uint64_t address;
	struct bytes instruction;
};

struct block_walk block_walk(const struct execution_state *state, const struct block *block);
bool block_walk_next(struct block_walk *walk);

/* Emits the sums of all blocks and edges, and forgets them. */
void blocks_flush(struct execution *execution);

/* With a period in instructions: the number of the first sampled one after `number`. */
uint64_t sample_after(const struct execution_state *state, uint64_t number);

void release_held_sample(struct execution *execution);

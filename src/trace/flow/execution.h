/*
 * Turns what a program executed into samples, for any trace that records branches. A decoder walks
 * cached blocks of code and says what ran and where each branch went:
 *
 *   block = execution_block_at(execution, address, set);
 *   while (block->count) {
 *       execution_run(execution, block);
 *       block = taken ? execution_take(execution, block) : execution_pass(execution, block);
 *   }
 *
 * Unless the pass needs each sample, that only adds to counters in the blocks, and the samples come
 * at the end with their repeats. With a period, the blocks that ran are logged instead, and sampled
 * once it is known how many instructions came before. Periods and skips count in each stream.
 */
#pragma once

#include "arch/code.h"
#include "trace/decoder.h"

enum {
	INSTRUCTION_SET_LIMIT = 4
};

struct instruction_set {
	const struct arch_code *code;
	bool thumb;
};

/* A decoder settles these when it opens. */
struct execution_rules {
	struct instruction_set sets[INSTRUCTION_SET_LIMIT];
	/* Tells whether the trace decides what follows. It may change `kind`, which comes filled. */
	bool (*ends_block)(const struct decoded *decoded, const uint8_t *bytes, unsigned set,
	                   uint32_t *kind);
	uint32_t call_kinds, return_kinds; /* the branches that c and r ask for */
	bool stacks_span_pauses; /* the trace's ends and starts enter branch stacks, not reset them */
	uint64_t branch_flags;   /* of every entry of a branch stack */
	uint32_t branch_event, instruction_event; /* from execution_add_events; NO_ID if not wanted */
};

/*
 * Gives a profile with no period of its own one in instructions, as short as the trace's size
 * allows. A period in time, or samples of branches, would not give shares of the work.
 */
void execution_settle_profile(struct trace *trace);

/*
 * Adds the events of b and i, with the recorded event's fields less `absent_fields`. Before this,
 * the options' unit must be instructions or nanoseconds, or ticks with a known clock.
 */
void execution_add_events(struct trace *trace, uint32_t pmu_type, uint64_t absent_fields,
                          struct execution_rules *rules);

/* Returns false if `plan` must make each stream one piece. */
bool execution_allows_cuts(const struct trace_pass *pass);

/* Decodes the pieces once if they must know what came before them. Call it last in `plan`. */
struct error *execution_plan(struct trace_pass *pass) MUST_CHECK;

/* Instructions that run one after the other, as one task saw them. */
struct basic_block {
	uint64_t runs, taken;
	struct basic_block *fall_through, *destination; /* once known; the latter of a direct branch */
	uint32_t count;   /* of instructions; with none, there is no code here */
	uint8_t flow;     /* enum flow, of the last */
	bool conditional; /* the last */
	bool is_direct;   /* the last is a branch to `target` */
	bool is_open;     /* the last does not end a block: the trace has nothing to say of it */
	uint32_t kind;    /* enum branch_kind of the last; 0 if it is no branch */
	uint8_t set, target_set;
	uint8_t mode;              /* enum cpu_mode */
	uint8_t cause;             /* enum gap_cause, with no instructions */
	uint64_t start, last, end; /* run-time addresses */
	uint64_t target;
	const uint8_t *code;
	const struct mapping *mapping;
	struct moment moment; /* at which the task had that mapping */
	uint32_t task;
	struct basic_block *next_made;
};

/* An edge is one way that an indirect branch went. */
struct edge {
	const struct basic_block *from;
	uint64_t address, count;
	struct basic_block *to;
};

enum {
	EDGE_CACHE_SIZE = 4096
};

struct execution {
	uint64_t instructions, next_sample; /* the stream's so far, and the one that is sampled next */
	const struct basic_block **log_end; /* NULL unless the blocks are logged */
	bool watches_branches;
	struct edge *recent_edges[EDGE_CACHE_SIZE];
	/* The decoder may read these, and keeps `position` near the bytes that it is at. */
	int32_t pid, tid, cpu;
	uint64_t time, position;
	/* The decoder may set this, not to 0, and change it when the thread may have run elsewhere. */
	uint64_t turn;
	uint64_t cycles; /* the decoder adds to it, if its trace counts them */
	struct execution_state *state;
};

struct execution *execution_new(struct trace_reader *reader, const struct execution_rules *rules);

/* Emits what was counted. */
void execution_finish(struct execution *execution);

/* Call these around each piece. Blocks from before it are no longer valid. */
void execution_begin(struct execution *execution, const struct trace_piece *piece);
void execution_end(struct execution *execution);

/*
 * Says who runs, and when; call it before a piece's first block, and when anything changes. A pid
 * of -1 is looked up. `lookup_time` is as in a sample. True if the task or its mappings changed:
 * then no block from before may be used again.
 */
bool execution_locate(struct execution *execution, int32_t pid, int32_t tid, int32_t cpu,
                      uint64_t time, uint64_t lookup_time);

/* Never returns NULL. `set` is an index in the rules' sets. */
struct basic_block *execution_block_at(struct execution *execution, uint64_t address, unsigned set);

/* Returns the open block before `address`; NULL unless a later instruction starts there. */
struct basic_block *execution_block_before(struct execution *execution,
                                           const struct basic_block *block, uint64_t address);

/*
 * A change of flow that is no taken branch of a block: an interrupt, a start (from 0) or an end (to
 * 0) of the trace. `resume` is where an interrupted task will go on.
 */
void execution_transfer(struct execution *execution, uint64_t from, uint64_t to, uint32_t kind,
                        uint64_t resume);

/* The block's branch was taken to `to` (0 if unknown), where the trace does not follow it. */
void execution_leave(struct execution *execution, struct basic_block *block, uint64_t to,
                     uint32_t more_kinds);

/* The trace goes on at a later point, so the calls and branches so far no longer count. */
void execution_forget(struct execution *execution);

/* Reports a gap, with the task, time and position filled in, and forgets the calls and branches. */
void execution_gap(struct execution *execution, struct trace_gap gap);

/* Makes a sample of the running task, with chain and branches, for a decoder's own events. */
struct sample execution_sample(struct execution *execution, uint32_t event, uint64_t ip);

/* Emits it, unless it is skipped or the pass wants no samples. */
void execution_emit(struct execution *execution, const struct sample *sample);

/* The slow halves of what follows. */
void execution_sample_block(struct execution *execution, const struct basic_block *block);
void execution_watch_branch(struct execution *execution, const struct basic_block *block,
                            uint64_t to);
struct edge *execution_find_edge(struct execution *execution, const struct basic_block *block,
                                 uint64_t address, unsigned set);

/* All of the block's instructions ran. */
static inline void execution_run(struct execution *execution, struct basic_block *block)
{
	if (execution->log_end)
		*execution->log_end++ = block;
	else
		block->runs++;
	execution->instructions += block->count;
	if (UNLIKELY(execution->instructions >= execution->next_sample))
		execution_sample_block(execution, block);
}

/* The block after one that is open, or whose branch was not taken. */
static inline struct basic_block *execution_pass(struct execution *execution,
                                                 struct basic_block *block)
{
	if (UNLIKELY(!block->fall_through))
		block->fall_through = execution_block_at(execution, block->end, block->set);
	return block->fall_through;
}

/* The block's direct branch was taken. */
static inline struct basic_block *execution_take(struct execution *execution,
                                                 struct basic_block *block)
{
	block->taken++;
	if (UNLIKELY(execution->watches_branches))
		execution_watch_branch(execution, block, block->target);
	if (UNLIKELY(!block->destination))
		block->destination = execution_block_at(execution, block->target, block->target_set);
	return block->destination;
}

/* Takes or passes the branch, with no branch of the host's on an outcome it cannot predict. */
static inline struct basic_block *execution_choose(struct execution *execution,
                                                   struct basic_block *block, bool is_taken)
{
	struct basic_block *next =
	    (struct basic_block *[]){block->fall_through, block->destination}[is_taken];
	if (UNLIKELY(!next || execution->watches_branches))
		return is_taken ? execution_take(execution, block) : execution_pass(execution, block);
	block->taken += is_taken;
	return next;
}

/* The block's branch was taken to an address that the trace gave. */
static inline struct basic_block *execution_jump(struct execution *execution,
                                                 const struct basic_block *block, uint64_t address,
                                                 unsigned set)
{
	struct edge **edge =
	    &execution
	         ->recent_edges[hash_step(block->last << 20, address) >> 32 & (EDGE_CACHE_SIZE - 1)];
	if (UNLIKELY(!*edge || (*edge)->from != block || (*edge)->address != address ||
	             (*edge)->to->set != set))
		*edge = execution_find_edge(execution, block, address, set);
	(*edge)->count++;
	if (UNLIKELY(execution->watches_branches))
		execution_watch_branch(execution, block, address);
	return (*edge)->to;
}

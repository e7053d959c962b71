/*
 * An execution caches basic blocks and edges, counts what ran in them, and makes samples of that:
 * one by one with call chains and branch stacks, or as sums at the end.
 */
#include "trace/flow/execution.h"

#include "base/parallel.h"
#include "base/sort.h"
#include "trace/trace.h"

/*
 * Call stacks rebuilt from calls and returns. A thread's trace is spread over pieces and CPUs, so a
 * first round notes what each stretch of it does to the stack, and those notes are then replayed in
 * time order to give every stretch the stack that it starts with.
 */

enum call_step_kind {
	STEP_CALL,
	STEP_RETURN,
	STEP_FORGET,
};

struct call_step {
	uint64_t address; /* to return to */
	enum call_step_kind kind;
};

typedef VEC(struct call_step) call_step_vec;

struct call_tracker {
	struct trace_reader *reader;
	call_step_vec steps;          /* outermost first; only calls, except while measuring */
	struct call_stretch **link;   /* to the piece's next stretch */
	struct call_stretch *stretch; /* being measured */
};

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
	struct key_table blocks;          /* start, end or 0, task and set: struct basic_block * */
	struct key_table edges;           /* struct basic_block *, address, set: struct edge * */
	struct basic_block *newest_block; /* all are listed from here */
	struct arena arena;

	/* The blocks that ran since the last were sampled. `instructions` then counts in the piece. */
	const struct basic_block **log;
	const struct trace_piece *piece;
	uint64_t before_log; /* the piece's instructions */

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

static struct moment execution_moment(const struct execution *execution)
{
	uint64_t lookup_time = execution->state->lookup_time;
	return (struct moment){lookup_time ? lookup_time : execution->time, execution->position};
}

static bool wants_kind(const struct execution_state *state, uint32_t kind)
{
	return state->branch_event != NO_ID && kind & state->wanted_kinds;
}

/* Steps through the instructions of a block. */
struct block_walk {
	const struct basic_block *block;
	const struct arch_code *code;
	struct decoder decoder;
	uint64_t address;
	struct bytes instruction;
};

enum {
	STEP_LIMIT = 4096,
	BLOCK_LENGTH_LIMIT = 1024,
	LOG_LIMIT = 1 << 20, /* few pieces run more blocks, and those wait for the piece before */
	/* Blocks, edges and tasks. Past this they are flushed, so that memory has a bound. */
	CACHE_LIMIT = 1 << 18,
	INHERITED_FIELDS = SAMPLE_TIME | SAMPLE_ID | SAMPLE_STREAM_ID | SAMPLE_CPU | SAMPLE_IDENTIFIER,
	HARDWARE_BRANCHES = 4,
};

/* One thread running without a pause in one piece. */
struct call_stretch {
	uint64_t thread;
	uint64_t time;
	/* What it does to the stack; after the replay, the stack that it starts with. */
	const struct call_step *steps;
	size_t step_count;
	struct call_stretch *next;
};

static void push(call_step_vec *steps, struct call_step step)
{
	if (steps->count == STEP_LIMIT) {
		steps->count = STEP_LIMIT / 2;
		memcpy(steps->items, steps->items + steps->count, steps->count * sizeof step);
		steps->items[0].kind = steps->items[0].kind == STEP_CALL ? STEP_CALL : STEP_FORGET;
	}
	vec_push(steps, step);
}

/* A return may skip frames, as longjmp does. One with no call is noted only if `is_partial`. */
static void apply(call_step_vec *steps, struct call_step step, bool is_partial)
{
	if (step.kind == STEP_FORGET)
		steps->count = 0;
	for (size_t i = steps->count; step.kind == STEP_RETURN && i--;) {
		if (steps->items[i].kind != STEP_CALL)
			break;
		if (steps->items[i].address == step.address) {
			steps->count = i;
			return;
		}
	}
	if (step.kind == STEP_CALL || is_partial)
		push(steps, step);
}

static void keep_steps(struct trace_pass *pass, struct call_stretch *stretch,
                       const call_step_vec *steps)
{
	stretch->step_count = steps->count;
	if (steps->count)
		stretch->steps =
		    arena_copy(&pass->arena, steps->items, steps->count * sizeof *steps->items);
}

static void calls_prepare(struct trace_pass *pass)
{
	pass->stretches = ARENA_ARRAY(&pass->arena, struct call_stretch *, pass->pieces.count);
}

/* Runs after the measuring round. */
static void calls_replay(struct trace_pass *pass)
{
	AUTO_VEC VEC(struct call_stretch *) all = {0};
	AUTO_VEC VEC(struct sort_pair) order = {0};
	uint64_t time = 0;
	for (size_t i = 0; i < pass->pieces.count; i++) {
		if (i && !trace_same_stream(&pass->pieces.items[i], &pass->pieces.items[i - 1]))
			time = 0;
		for (struct call_stretch *stretch = pass->stretches[i]; stretch; stretch = stretch->next) {
			time = MAX(time, stretch->time);
			vec_push(&order, (struct sort_pair){time, all.count});
			vec_push(&all, stretch);
		}
	}
	sort_pairs(order.items, order.count);
	AUTO(key_table_free) struct key_table threads = KEY_TABLE(1, 0);
	AUTO_VEC VEC(call_step_vec) stacks = {0};
	vec_each (pair, &order) {
		struct call_stretch *stretch = all.items[pair->value], measured = *stretch;
		uint32_t thread = key_table_add(&threads, &stretch->thread);
		vec_resize(&stacks, threads.count);
		keep_steps(pass, stretch, &stacks.items[thread]);
		for (size_t i = 0; i < measured.step_count; i++)
			apply(&stacks.items[thread], measured.steps[i], false);
	}
	vec_each (stack, &stacks)
		vec_free(stack);
}

static void calls_begin_piece(struct call_tracker *tracker, const struct trace_piece *piece)
{
	struct trace_pass *pass = tracker->reader->pass;
	tracker->link = &pass->stretches[piece - pass->pieces.items];
	tracker->steps.count = 0;
}

static void calls_end_piece(struct call_tracker *tracker)
{
	struct trace_pass *pass = tracker->reader->pass;
	if (tracker->stretch) {
		LOCK_SCOPE(&pass->lock);
		keep_steps(pass, tracker->stretch, &tracker->steps);
	}
	tracker->stretch = NULL;
	tracker->steps.count = 0;
}

/* The thread starts to run, or goes on after a pause. */
static void calls_begin_stretch(struct call_tracker *tracker, uint64_t thread, uint64_t time)
{
	struct trace_pass *pass = tracker->reader->pass;
	calls_end_piece(tracker);
	if (tracker->reader->measuring) {
		LOCK_SCOPE(&pass->lock);
		tracker->stretch = *tracker->link = ARENA_NEW(&pass->arena, struct call_stretch);
		*tracker->stretch = (struct call_stretch){.thread = thread, .time = time};
	}
	struct call_stretch *stretch = *tracker->link;
	if (!stretch)
		return;
	for (size_t i = 0; i < stretch->step_count; i++)
		vec_push(&tracker->steps, stretch->steps[i]);
	tracker->link = &stretch->next;
}

static void calls_step(struct call_tracker *tracker, enum call_step_kind kind, uint64_t address)
{
	apply(&tracker->steps, (struct call_step){address, kind}, tracker->reader->measuring);
}

/* A thread with a new name has a new stack, since that is how an exec shows. */
static void begin_stretch(struct execution *execution)
{
	struct execution_state *state = execution->state;
	calls_begin_stretch(&state->calls, (uint64_t)state->task.comm << 32 | (uint32_t)execution->tid,
	                    execution_moment(execution).time);
}

static enum cpu_mode mode_at(struct execution_state *state, uint64_t address)
{
	enum cpu_mode mode;
	timeline_mapping_any(&state->reader->timeline, &state->task, address, &mode);
	return address >> 63 ? MODE_KERNEL : mode;
}

static struct sample bare_sample(const struct execution *execution, uint32_t event, uint64_t ip,
                                 enum cpu_mode mode)
{
	return (struct sample){.event = event,
	                       .mode = mode,
	                       .position = execution->position,
	                       .ip = ip,
	                       .time = execution->time,
	                       .lookup_time = execution->state->lookup_time,
	                       .period = 1,
	                       .pid = execution->pid,
	                       .tid = execution->tid,
	                       .cpu = execution->cpu};
}

static struct sample block_sample(const struct execution *execution, uint32_t event,
                                  const struct basic_block *block, uint64_t ip, size_t size)
{
	struct sample sample = bare_sample(execution, event, ip, block->mode);
	if (block->moment.time == TRACE_END_TIME)
		sample.lookup_time = TRACE_END_TIME;
	sample.instruction = (struct bytes){block->code + (ip - block->start), size};
	return sample;
}

static void add_chain(struct execution_state *state, struct sample *sample)
{
	const call_step_vec *calls = &state->calls.steps;
	size_t frames = calls->count + 1;
	if (!state->is_exact)
		frames = MIN(frames, state->reader->trace->options.chain_depth);
	uint64_t last_context = 0;
	state->chain.count = 0;
	for (size_t i = 0; i < frames; i++) {
		uint64_t address = i ? calls->items[calls->count - i].address : sample->ip;
		uint64_t context = mode_at(state, address) == MODE_KERNEL ? CONTEXT_KERNEL : CONTEXT_USER;
		if (context != last_context)
			vec_push(&state->chain, context);
		vec_push(&state->chain, address);
		last_context = context;
	}
	sample->chain = state->chain.items;
	sample->chain_count = state->chain.count;
}

static void add_stacks(struct execution_state *state, struct sample *sample)
{
	if (state->makes_chains)
		add_chain(state, sample);
	if (state->keeps_branches) {
		sample->branches = state->branches + state->newest_branch;
		sample->branch_count = state->branch_count;
		sample->branch_hw_index = UINT64_MAX;
	}
}

static void add_cycles(const struct execution *execution, struct sample *sample,
                       uint64_t instructions)
{
	struct execution_state *state = execution->state;
	struct counted *last = &state->counted[sample->event == state->branch_event];
	if (!state->counts_cycles || execution->cycles == last->cycles)
		return;
	sample->instruction_count = instructions - last->instructions;
	sample->cycle_count = execution->cycles - last->cycles;
	*last = (struct counted){instructions, execution->cycles};
}

static void emit(struct execution_state *state, const struct sample *sample)
{
	if (!state->is_exact && state->skipped < state->reader->trace->options.skip)
		state->skipped++;
	else
		trace_emit(state->reader, sample);
}

static void release_held_sample(struct execution *execution)
{
	struct execution_state *state = execution->state;
	if (state->is_holding)
		emit(state, &state->held);
	state->is_holding = false;
}

struct sample execution_sample(struct execution *execution, uint32_t event, uint64_t ip)
{
	release_held_sample(execution);
	struct sample sample = bare_sample(execution, event, ip, mode_at(execution->state, ip));
	add_stacks(execution->state, &sample);
	return sample;
}

void execution_emit(struct execution *execution, const struct sample *sample)
{
	struct execution_state *state = execution->state;
	release_held_sample(execution);
	if (!state->is_exact && !state->reader->measuring)
		emit(state, sample);
}

/* Evenly spaced samples would keep falling on the same instructions of a loop. */
static uint64_t sample_of_period(const struct execution_state *state, uint64_t index)
{
	uint64_t early = state->is_scattered ? hash_bytes(&index, sizeof index) % state->period : 0;
	return (index + 1) * state->period - early;
}

/* Returns the number of the first instruction after `number` that such a period samples. */
static uint64_t sample_after(const struct execution_state *state, uint64_t number)
{
	uint64_t index = number / state->period, next = sample_of_period(state, index);
	return next > number ? next : sample_of_period(state, index + 1);
}

static struct block_walk block_walk(const struct execution_state *state,
                                    const struct basic_block *block)
{
	const struct instruction_set *set = &state->rules->sets[block->set];
	return (struct block_walk){
	    block, set->code, {.thumb = set->thumb}, block->start, {block->code, 0}};
}

static bool block_walk_next(struct block_walk *walk)
{
	walk->address += walk->instruction.size;
	struct bytes rest = {walk->instruction.data + walk->instruction.size,
	                     walk->block->end - walk->address};
	struct decoded decoded;
	if (!rest.size || !walk->code->decode(&walk->decoder, rest, walk->address, &decoded))
		return false;
	walk->instruction = (struct bytes){rest.data, decoded.size};
	return true;
}

static struct sample summed_sample(const struct execution_state *state,
                                   const struct basic_block *block, uint32_t event, uint64_t count)
{
	const uint64_t *task = key_table_key(&state->tasks, block->task);
	return (struct sample){.event = event,
	                       .mode = block->mode,
	                       .position = block->moment.position,
	                       .time = block->moment.time,
	                       .pid = (int32_t)(task[TASK_THREAD] >> 32),
	                       .tid = (int32_t)task[TASK_THREAD],
	                       .cpu = (int32_t)task[TASK_NAME_AND_CPU],
	                       .period = 1,
	                       .repeats = count - 1};
}

/* `number` is that of the last instruction before the block. Returns the next to be sampled. */
static uint64_t sample_logged_block(struct execution_state *state, const struct basic_block *block,
                                    uint64_t number, uint64_t next)
{
	struct sample sample = summed_sample(state, block, state->instruction_event, 1);
	sample.period = state->period;
	uint64_t end = number + block->count;
	for (struct block_walk walk = block_walk(state, block);
	     next <= end && block_walk_next(&walk);) {
		if (++number < next)
			continue;
		sample.ip = walk.address;
		sample.instruction = walk.instruction;
		trace_emit(state->reader, &sample);
		next = sample_after(state, number);
	}
	return next;
}

static void sample_log(struct execution *execution)
{
	struct execution_state *state = execution->state;
	if (execution->log_end == state->log)
		return;
	uint64_t number =
	    trace_pass_units_before(state->reader->pass, state->piece) + state->before_log;
	uint64_t next = sample_after(state, number);
	for (const struct basic_block **block = state->log, **end = execution->log_end; block < end;
	     number += (*block++)->count)
		if (UNLIKELY(number + (*block)->count >= next))
			next = sample_logged_block(state, *block, number, next);
	state->before_log = execution->instructions;
	execution->log_end = state->log;
}

/* Each block has an instruction, so the log cannot overflow before it is looked at again. */
static void watch_log(struct execution *execution)
{
	const struct basic_block **limit = execution->state->log + LOG_LIMIT;
	if (limit - execution->log_end < BLOCK_LENGTH_LIMIT)
		sample_log(execution);
	execution->next_sample = execution->instructions + (limit - execution->log_end);
}

void execution_sample_block(struct execution *execution, const struct basic_block *block)
{
	struct execution_state *state = execution->state;
	if (state->log)
		return watch_log(execution);
	uint64_t number = execution->instructions - block->count;
	struct block_walk walk = block_walk(state, block);
	release_held_sample(execution);
	while (execution->next_sample <= execution->instructions && block_walk_next(&walk)) {
		if (++number < execution->next_sample)
			continue;
		struct sample sample = block_sample(execution, state->instruction_event, block,
		                                    walk.address, walk.instruction.size);
		sample.period = state->is_scattered ? state->period : number - state->last_sample;
		add_stacks(state, &sample);
		add_cycles(execution, &sample, number);
		state->last_sample = number;
		execution->next_sample = state->samples_by_time ? UINT64_MAX : sample_after(state, number);
		state->is_holding =
		    execution->watches_branches && block->kind && walk.address == block->last;
		if (state->is_holding)
			state->held = sample;
		else
			emit(state, &sample);
	}
}

static void stack_branch(struct execution_state *state, uint64_t from, uint64_t to, uint32_t kind)
{
	uint32_t depth = state->reader->trace->options.branch_depth;
	if (kind & (KIND_TRACE_BEGIN | KIND_TRACE_END) && !state->rules->stacks_span_pauses) {
		state->branch_count = 0;
		return;
	}
	if (!state->newest_branch) {
		memcpy(state->branches + depth, state->branches, depth * sizeof *state->branches);
		state->newest_branch = depth;
	}
	uint64_t flags = state->rules->branch_flags |
	                 (kind & KIND_IN_TX ? BRANCH_FLAG_IN_TRANSACTION : 0) |
	                 (kind & KIND_TX_ABORT ? BRANCH_FLAG_ABORT : 0);
	state->branches[--state->newest_branch] = (struct branch_entry){from, to, flags};
	state->branch_count = MIN(state->branch_count + 1, depth);
}

/*
 * A call to the next instruction only finds its own address, and never returns. Where the trace
 * starts again, untraced code may have returned: from an interrupt, or past an address filter.
 */
static void track(struct execution *execution, uint64_t from, uint64_t to, uint32_t kind,
                  uint64_t resume)
{
	struct execution_state *state = execution->state;
	if (state->keeps_branches)
		stack_branch(state, from, to, kind);
	if (!state->keeps_calls)
		return;
	if (kind & KIND_TRACE_BEGIN && (!execution->turn || execution->turn != state->turn)) {
		state->turn = execution->turn;
		begin_stretch(execution);
	}
	if (kind & (KIND_CALL | KIND_ASYNC) && !(kind & KIND_TX_ABORT) && resume && to != resume)
		calls_step(&state->calls, STEP_CALL, resume);
	else if (kind & (KIND_RETURN | KIND_TRACE_BEGIN) && to)
		calls_step(&state->calls, STEP_RETURN, to);
}

/* Call it once the branch is tracked. */
static void emit_branch(struct execution *execution, struct sample *sample, uint64_t to,
                        uint32_t kind)
{
	sample->addr = to;
	sample->branch_kind = kind;
	size_t depth = execution->state->calls.steps.count;
	bool only_pauses = (kind & (KIND_ASYNC | KIND_CALL)) == KIND_ASYNC;
	sample->call_depth = depth + !!(kind & KIND_RETURN) - (only_pauses && depth);
	add_cycles(execution, sample, execution->instructions);
	emit(execution->state, sample);
}

static void note_branch(struct execution *execution, const struct basic_block *block, uint64_t to,
                        uint32_t kind, bool is_summed)
{
	struct execution_state *state = execution->state;
	if (state->is_holding && state->last_sample == execution->instructions) {
		state->held.addr = to;
		state->held.branch_kind = kind;
	}
	release_held_sample(execution);
	if (is_summed || !wants_kind(state, kind)) {
		track(execution, block->last, to, kind, block->end);
		return;
	}
	struct sample sample =
	    block_sample(execution, state->branch_event, block, block->last, block->end - block->last);
	/* A call and its return both count as under the function that made the call. */
	bool has_chain = state->is_exact && state->makes_chains;
	if (has_chain && !(kind & KIND_CALL))
		add_chain(state, &sample);
	track(execution, block->last, to, kind, block->end);
	if (has_chain && kind & KIND_CALL)
		add_chain(state, &sample);
	emit_branch(execution, &sample, to, kind);
}

void execution_watch_branch(struct execution *execution, const struct basic_block *block,
                            uint64_t to)
{
	if (block->kind)
		note_branch(execution, block, to, block->kind, execution->state->sums_branches);
}

void execution_leave(struct execution *execution, struct basic_block *block, uint64_t to,
                     uint32_t more_kinds)
{
	note_branch(execution, block, to, block->kind | more_kinds, false);
}

void execution_transfer(struct execution *execution, uint64_t from, uint64_t to, uint32_t kind,
                        uint64_t resume)
{
	struct execution_state *state = execution->state;
	release_held_sample(execution);
	track(execution, from, to, kind, resume);
	if (!state->is_exact && wants_kind(state, kind)) {
		struct sample sample =
		    bare_sample(execution, state->branch_event, from, mode_at(state, from ? from : to));
		emit_branch(execution, &sample, to, kind);
	}
}

void execution_forget(struct execution *execution)
{
	struct execution_state *state = execution->state;
	release_held_sample(execution);
	state->branch_count = 0;
	if (state->keeps_calls)
		calls_step(&state->calls, STEP_FORGET, 0);
}

void execution_gap(struct execution *execution, struct trace_gap gap)
{
	execution_forget(execution);
	gap.position = execution->position;
	gap.time = execution->time;
	gap.pid = execution->pid;
	gap.tid = execution->tid;
	gap.cpu = execution->cpu;
	trace_report_gap(execution->state->reader, &gap);
}

static uint32_t kind_of(const struct decoded *decoded)
{
	static const uint32_t kinds[] = {
	    [FLOW_JUMP] = KIND_BRANCH,
	    [FLOW_INDIRECT_JUMP] = KIND_BRANCH,
	    [FLOW_CALL] = KIND_BRANCH | KIND_CALL,
	    [FLOW_INDIRECT_CALL] = KIND_BRANCH | KIND_CALL,
	    [FLOW_RETURN] = KIND_BRANCH | KIND_RETURN,
	    [FLOW_SYSCALL] = KIND_BRANCH | KIND_CALL | KIND_SYSCALL,
	    [FLOW_TRAP] = 0,
	};
	bool is_conditional_jump = decoded->conditional && flow_is_jump(decoded->flow);
	return kinds[decoded->flow] | (is_conditional_jump ? KIND_CONDITIONAL : 0);
}

static uint8_t exchanged_set(const struct execution_rules *rules, uint8_t set)
{
	for (unsigned other = 0; other < INSTRUCTION_SET_LIMIT; other++)
		if (other != set && rules->sets[other].code == rules->sets[set].code)
			return other;
	return set;
}

static void decode_block(const struct execution_rules *rules, struct basic_block *block,
                         struct bytes code)
{
	const struct instruction_set *set = &rules->sets[block->set];
	struct decoder decoder = {.thumb = set->thumb};
	struct decoded decoded;
	block->code = code.data;
	while (block->count < BLOCK_LENGTH_LIMIT &&
	       set->code->decode(&decoder, code, block->end, &decoded)) {
		uint32_t kind = kind_of(&decoded);
		block->count++;
		block->last = block->end;
		block->end += decoded.size;
		if (rules->ends_block(&decoded, code.data, block->set, &kind)) {
			block->is_open = false;
			block->kind = kind;
			block->flow = decoded.flow;
			block->conditional = decoded.conditional;
			block->is_direct = decoded.flow == FLOW_JUMP || decoded.flow == FLOW_CALL;
			block->target = decoded.target;
			block->target_set = decoded.exchanges ? exchanged_set(rules, block->set) : block->set;
			return;
		}
		code = (struct bytes){code.data + decoded.size, code.size - decoded.size};
	}
}

/* A trace's times are coarse, so code may seem to run just before it was mapped. */
static struct bytes find_code(struct execution *execution, struct basic_block *block)
{
	struct trace_reader *reader = execution->state->reader;
	const struct task_state *task = &execution->state->task;
	enum cpu_mode mode;
	block->moment = execution_moment(execution);
	if (!timeline_mapping_any(&reader->timeline, task, block->start, &mode)) {
		struct moment end = {TRACE_END_TIME, execution->position};
		task = timeline_task(&reader->timeline, execution->pid, execution->tid, end);
		if (timeline_mapping_any(&reader->timeline, task, block->start, &mode))
			block->moment = end;
		else if (block->start >> 63)
			mode = MODE_KERNEL;
	}
	block->mode = mode;
	return trace_code_at(reader, task, mode, block->start, &block->mapping);
}

static struct basic_block *add_block(struct execution_state *state, struct basic_block block)
{
	block.is_open = true;
	block.task = state->task_id;
	block.next_made = state->newest_block;
	state->newest_block = ARENA_NEW(&state->arena, struct basic_block);
	*state->newest_block = block;
	return state->newest_block;
}

static struct basic_block **block_slot(struct execution_state *state, uint64_t start, uint64_t end,
                                       unsigned set)
{
	uint64_t key[] = {start, end, (uint64_t)state->task_id << 8 | set};
	return (struct basic_block **)key_table_at(&state->blocks, key);
}

struct basic_block *execution_block_at(struct execution *execution, uint64_t address, unsigned set)
{
	struct execution_state *state = execution->state;
	struct basic_block **slot = block_slot(state, address, 0, set);
	if (*slot)
		return *slot;
	struct basic_block *block = *slot = add_block(
	    state, (struct basic_block){.start = address, .last = address, .end = address, .set = set});
	struct bytes code = find_code(execution, block);
	block->cause = !block->mapping ? GAP_NO_MAPPING : !code.size ? GAP_NO_CODE : GAP_MISMATCH;
	decode_block(state->rules, block, code);
	return block;
}

struct basic_block *execution_block_before(struct execution *execution,
                                           const struct basic_block *block, uint64_t address)
{
	struct execution_state *state = execution->state;
	if (address <= block->start || address > block->last)
		return NULL;
	struct basic_block **slot = block_slot(state, block->start, address, block->set);
	if (*slot)
		return *slot;
	struct basic_block part = {.start = block->start,
	                           .end = address,
	                           .set = block->set,
	                           .mode = block->mode,
	                           .code = block->code,
	                           .mapping = block->mapping,
	                           .moment = block->moment};
	struct block_walk walk = block_walk(state, block);
	for (; block_walk_next(&walk) && walk.address < address; part.count++)
		part.last = walk.address;
	if (walk.address == address)
		*slot = add_block(state, part);
	return *slot;
}

struct edge *execution_find_edge(struct execution *execution, const struct basic_block *block,
                                 uint64_t address, unsigned set)
{
	struct execution_state *state = execution->state;
	struct edge **slot =
	    (struct edge **)key_table_at(&state->edges, (uint64_t[]){(uintptr_t)block, address, set});
	if (!*slot) {
		*slot = ARENA_NEW(&state->arena, struct edge);
		**slot = (struct edge){block, address, 0, execution_block_at(execution, address, set)};
	}
	return *slot;
}

static void emit_instructions(struct execution_state *state, const struct basic_block *block)
{
	struct sample sample = summed_sample(state, block, state->instruction_event, block->runs);
	for (struct block_walk walk = block_walk(state, block); block_walk_next(&walk);) {
		sample.ip = walk.address;
		sample.instruction = walk.instruction;
		trace_emit(state->reader, &sample);
	}
}

static void emit_summed_branch(struct execution_state *state, const struct basic_block *block,
                               uint64_t to, uint64_t count)
{
	if (!state->sums_branches || !count || !wants_kind(state, block->kind))
		return;
	struct sample sample = summed_sample(state, block, state->branch_event, count);
	sample.ip = block->last;
	sample.addr = to;
	sample.branch_kind = block->kind;
	sample.instruction =
	    (struct bytes){block->code + (block->last - block->start), block->end - block->last};
	trace_emit(state->reader, &sample);
}

/* Emits the sums of all blocks and edges, and forgets them. */
static void blocks_flush(struct execution *execution)
{
	struct execution_state *state = execution->state;
	sample_log(execution);
	for (const struct basic_block *block = state->newest_block; block; block = block->next_made) {
		if (state->sums_instructions && block->runs && block->count)
			emit_instructions(state, block);
		emit_summed_branch(state, block, block->target, block->taken);
	}
	for (uint32_t row = 0; row < state->edges.count; row++) {
		const struct edge *edge = *(struct edge **)key_table_values(&state->edges, row);
		emit_summed_branch(state, edge->from, edge->address, edge->count);
	}
	memset(execution->recent_edges, 0, sizeof execution->recent_edges);
	key_table_free(&state->tasks);
	key_table_free(&state->blocks);
	key_table_free(&state->edges);
	arena_free(&state->arena);
	state->newest_block = NULL;
}

void execution_settle_profile(struct trace *trace)
{
	/* A byte of trace stands for some 5 to 50 instructions, so this keeps thousands of samples. */
	const uint64_t least_bytes_per_period = 1024, longest_period = 10000;
	struct itrace_options *options = &trace->options;
	if (options->purpose != ITRACE_FOR_PROFILE || options->period_given)
		return;
	if (options->is_default)
		options->letters &= ~ITRACE_LETTER('b');
	options->unit = PERIOD_INSTRUCTIONS;
	options->is_scattered = true;
	options->period = 1;
	while (options->period < longest_period &&
	       trace->aux.size / least_bytes_per_period >= options->period * 10)
		options->period *= 10;
}

void execution_add_events(struct trace *trace, uint32_t pmu_type, uint64_t absent_fields,
                          struct execution_rules *rules)
{
	const struct itrace_options *options = &trace->options;
	const struct event *recorded = trace_recorded_event(trace, pmu_type);
	uint64_t fields = (recorded ? recorded->attr.sample_type & INHERITED_FIELDS : 0) | SAMPLE_IP |
	                  SAMPLE_TID | SAMPLE_TIME | SAMPLE_PERIOD;
	fields &= ~absent_fields;
	rules->branch_event = rules->instruction_event = NO_ID;
	if (itrace_has(options, 'b'))
		rules->branch_event =
		    trace_add_event(trace, pmu_type, NULL,
		                    (struct event_attr){.type = EVENT_HARDWARE,
		                                        .config = HARDWARE_BRANCHES,
		                                        .sample_period = 1,
		                                        .sample_type = fields | SAMPLE_ADDR});
	fields |= itrace_has(options, 'g') ? SAMPLE_CALLCHAIN : 0;
	fields |= itrace_has(options, 'l') ? SAMPLE_BRANCH_STACK : 0;
	if (itrace_has(options, 'i'))
		rules->instruction_event =
		    trace_add_event(trace, pmu_type, NULL,
		                    (struct event_attr){.type = EVENT_HARDWARE,
		                                        .config = HARDWARE_INSTRUCTIONS,
		                                        .sample_period = options->period,
		                                        .sample_type = fields});
}

/* Exact counts heed no --itrace letter. */
static bool asks_for(const struct trace_pass *pass, char letter)
{
	return !(pass->needs & TRACE_NEEDS_EXACT) && itrace_has(&pass->trace->options, letter);
}

static bool samples_by_time(const struct trace_pass *pass)
{
	const struct itrace_options *options = &pass->trace->options;
	return asks_for(pass, 'i') && options->period &&
	       (options->unit == PERIOD_NANOSECONDS || options->unit == PERIOD_TICKS);
}

static uint64_t period_of(const struct trace_pass *pass)
{
	const struct trace *trace = pass->trace;
	uint64_t period = asks_for(pass, 'i') ? MIN(trace->options.period, (uint64_t)INT64_MAX) : 1;
	if (period && samples_by_time(pass) && trace->options.unit == PERIOD_TICKS) {
		struct aux_clock rate = {.shift = trace->aux.clock.shift,
		                         .multiplier = trace->aux.clock.multiplier};
		period = aux_clock_time(&rate, period);
	}
	return MAX(period, 1);
}

static bool makes_chains(const struct trace_pass *pass)
{
	return (asks_for(pass, 'g') || pass->needs & TRACE_NEEDS_EXACT) &&
	       pass->needs & TRACE_NEEDS_CHAIN;
}

static bool keeps_calls(const struct trace_pass *pass)
{
	return makes_chains(pass) || pass->needs & TRACE_NEEDS_DEPTH;
}

static bool keeps_branches(const struct trace_pass *pass)
{
	return asks_for(pass, 'l') && pass->needs & TRACE_NEEDS_BRANCHES;
}

bool execution_allows_cuts(const struct trace_pass *pass)
{
	return !samples_by_time(pass) && !keeps_branches(pass) && !asks_for(pass, 's') &&
	       !(pass->needs & TRACE_NEEDS_CYCLES);
}

static bool needs_each(const struct trace_pass *pass)
{
	return pass->needs & (TRACE_NEEDS_EACH | TRACE_NEEDS_TIME) || asks_for(pass, 's');
}

/* Tells whether a sample of an instruction says nothing that its block does not. */
static bool blocks_suffice(const struct trace_pass *pass)
{
	bool shows_targets = pass->needs & TRACE_NEEDS_DATA && !(pass->needs & TRACE_NEEDS_EXACT);
	return !needs_each(pass) && !shows_targets && !samples_by_time(pass) && !keeps_calls(pass) &&
	       !keeps_branches(pass);
}

static bool logs_blocks(const struct trace_pass *pass)
{
	return period_of(pass) > 1 && blocks_suffice(pass) && !(pass->needs & TRACE_NEEDS_CYCLES);
}

struct error *execution_plan(struct trace_pass *pass)
{
	if (keeps_calls(pass)) {
		calls_prepare(pass);
		TRY(trace_pass_measure(pass));
		calls_replay(pass);
		return NULL;
	}
	for (size_t i = 1; period_of(pass) > 1 && !logs_blocks(pass) && i < pass->pieces.count; i++)
		if (trace_same_stream(&pass->pieces.items[i], &pass->pieces.items[i - 1]))
			return trace_pass_measure(pass);
	return NULL;
}

static void choose_events(struct execution_state *state)
{
	const struct trace_pass *pass = state->reader->pass;
	const struct execution_rules *rules = state->rules;
	state->is_exact = pass->needs & TRACE_NEEDS_EXACT;
	state->branch_event = state->is_exact ? EXACT_BRANCH : rules->branch_event;
	state->instruction_event = state->is_exact ? EXACT_INSTRUCTION : rules->instruction_event;
	if (state->reader->measuring)
		state->branch_event = state->instruction_event = NO_ID;
	state->wanted_kinds = (asks_for(pass, 'c') ? rules->call_kinds : 0) |
	                      (asks_for(pass, 'r') ? rules->return_kinds : 0);
	if (!state->wanted_kinds)
		state->wanted_kinds = UINT32_MAX;
}

struct execution *execution_new(struct trace_reader *reader, const struct execution_rules *rules)
{
	const struct trace_pass *pass = reader->pass;
	struct execution *execution = NEW(struct execution);
	struct execution_state *state = execution->state = NEW(struct execution_state);
	*state = (struct execution_state){.reader = reader,
	                                  .rules = rules,
	                                  .keeps_calls = keeps_calls(pass),
	                                  .makes_chains = makes_chains(pass),
	                                  .counts_cycles = pass->needs & TRACE_NEEDS_CYCLES,
	                                  .keeps_branches = keeps_branches(pass),
	                                  .samples_by_time = samples_by_time(pass),
	                                  .period = period_of(pass),
	                                  .is_scattered = reader->trace->options.is_scattered,
	                                  .tasks = KEY_TABLE(TASK_WORDS, 0),
	                                  .blocks = KEY_TABLE(3, 1),
	                                  .edges = KEY_TABLE(3, 1),
	                                  .calls.reader = reader};
	choose_events(state);
	bool each = needs_each(pass);
	bool has_instructions = state->instruction_event != NO_ID;
	bool shows_targets = has_instructions && !state->is_exact && pass->needs & TRACE_NEEDS_DATA;
	state->sums_branches = !each && !(state->is_exact && state->makes_chains);
	state->sums_instructions = has_instructions && state->period == 1 && blocks_suffice(pass);
	if (logs_blocks(pass))
		execution->log_end = state->log = xreallocarray(NULL, LOG_LIMIT, sizeof(void *));
	execution->watches_branches = (each && state->branch_event != NO_ID) || shows_targets ||
	                              state->keeps_calls || state->keeps_branches;
	if (state->keeps_branches)
		state->branches =
		    NEW_ARRAY(struct branch_entry, (size_t)2 * reader->trace->options.branch_depth);
	return execution;
}

void execution_finish(struct execution *execution)
{
	struct execution_state *state = execution->state;
	blocks_flush(execution);
	vec_free(&state->calls.steps);
	vec_free(&state->chain);
	free(state->branches);
	free((void *)state->log);
	free(state);
	free(execution);
}

void execution_begin(struct execution *execution, const struct trace_piece *piece)
{
	struct execution_state *state = execution->state;
	execution->instructions = state->last_sample = piece->units_before;
	execution->next_sample = UINT64_MAX;
	state->piece = piece;
	state->before_log = 0;
	if (state->log) {
		watch_log(execution);
	} else if (state->instruction_event != NO_ID && !state->sums_instructions &&
	           !state->samples_by_time) {
		state->last_sample -= piece->units_before % state->period;
		execution->next_sample = sample_after(state, piece->units_before);
	}
	state->task_id = NO_ID;
	state->turn = state->skipped = state->time_slot = execution->cycles = 0;
	memset(state->counted, 0, sizeof state->counted);
	state->branch_count = 0;
	if (state->keeps_calls)
		calls_begin_piece(&state->calls, piece);
}

void execution_end(struct execution *execution)
{
	struct execution_state *state = execution->state;
	release_held_sample(execution);
	calls_end_piece(&state->calls);
	state->reader->units = execution->instructions;
	if (!state->log)
		return;
	struct trace_pass *pass = state->reader->pass;
	trace_pass_hand_on(pass, state->piece,
	                   trace_pass_units_before(pass, state->piece) + execution->instructions);
	sample_log(execution);
}

static bool change_task(struct execution *execution)
{
	struct execution_state *state = execution->state;
	struct trace_reader *reader = state->reader;
	state->task = *timeline_task(&reader->timeline, execution->pid, execution->tid,
	                             execution_moment(execution));
	const struct task_state *task = &state->task;
	int32_t cpu = reader->pass->needs & TRACE_NEEDS_CPU ? execution->cpu : -1;
	uint64_t key[TASK_WORDS] = {
	    [TASK_THREAD] = (uint64_t)execution->pid << 32 | (uint32_t)execution->tid,
	    [TASK_SPACES] = (uint64_t)task->space << 32 | task->kernel_space,
	    [TASK_NAME_AND_CPU] = (uint64_t)task->comm << 32 | (uint32_t)cpu,
	};
	if (state->task_id != NO_ID &&
	    !memcmp(key, key_table_key(&state->tasks, state->task_id), sizeof key))
		return false;
	if ((uint64_t)state->blocks.count + state->edges.count + state->tasks.count > CACHE_LIMIT)
		blocks_flush(execution);
	state->task_id = key_table_add(&state->tasks, key);
	return true;
}

bool execution_locate(struct execution *execution, int32_t pid, int32_t tid, int32_t cpu,
                      uint64_t time, uint64_t lookup_time)
{
	struct execution_state *state = execution->state;
	bool is_other_thread = state->task_id == NO_ID || tid != execution->tid;
	execution->tid = tid;
	execution->cpu = cpu;
	execution->time = time;
	state->lookup_time = lookup_time;
	if (pid != -1)
		execution->pid = pid;
	else if (is_other_thread || execution->pid == -1)
		execution->pid =
		    timeline_pid_of(state->reader->trace->timeline, tid, execution_moment(execution));
	if (is_other_thread)
		state->branch_count = 0;
	uint32_t former_name = state->task.comm;
	bool has_changed = change_task(execution);
	if (state->keeps_calls && (is_other_thread || state->task.comm != former_name))
		begin_stretch(execution);
	if (state->samples_by_time && state->instruction_event != NO_ID &&
	    time / state->period > state->time_slot) {
		state->time_slot = time / state->period;
		execution->next_sample = execution->instructions + 1;
	}
	return has_changed;
}

/* The samples that are made one by one, with their call chains and branch stacks. */
#include "trace/flow/state.h"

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
                                  const struct block *block, uint64_t ip, size_t size)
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

void release_held_sample(struct execution *execution)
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

uint64_t sample_after(const struct execution_state *state, uint64_t number)
{
	uint64_t index = number / state->period, next = sample_of_period(state, index);
	return next > number ? next : sample_of_period(state, index + 1);
}

void execution_sample_block(struct execution *execution, const struct block *block)
{
	struct execution_state *state = execution->state;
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

static void note_branch(struct execution *execution, const struct block *block, uint64_t to,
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
	/* An exact branch has the callers of its instruction, so that both are selected alike. */
	if (state->is_exact && state->makes_chains)
		add_chain(state, &sample);
	track(execution, block->last, to, kind, block->end);
	emit_branch(execution, &sample, to, kind);
}

void execution_watch_branch(struct execution *execution, const struct block *block, uint64_t to)
{
	if (block->kind)
		note_branch(execution, block, to, block->kind, execution->state->sums_branches);
}

void execution_leave(struct execution *execution, struct block *block, uint64_t to,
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

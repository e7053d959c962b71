/* The cache of blocks and edges, and the samples that their counters stand for. */
#include "trace/flow/state.h"

enum {
	BLOCK_LENGTH_LIMIT = 1024
};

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

static void decode_block(const struct execution_rules *rules, struct block *block,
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
static struct bytes find_code(struct execution *execution, struct block *block)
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

static struct block *add_block(struct execution_state *state, struct block block)
{
	block.is_open = true;
	block.task = state->task_id;
	block.next_made = state->newest_block;
	state->newest_block = ARENA_NEW(&state->arena, struct block);
	*state->newest_block = block;
	return state->newest_block;
}

static struct block **block_slot(struct execution_state *state, uint64_t start, uint64_t end,
                                 unsigned set)
{
	uint64_t key[] = {start, end, (uint64_t)state->task_id << 8 | set};
	return (struct block **)key_table_at(&state->blocks, key);
}

struct block *execution_block_at(struct execution *execution, uint64_t address, unsigned set)
{
	struct execution_state *state = execution->state;
	struct block **slot = block_slot(state, address, 0, set);
	if (*slot)
		return *slot;
	struct block *block = *slot = add_block(
	    state, (struct block){.start = address, .last = address, .end = address, .set = set});
	struct bytes code = find_code(execution, block);
	block->cause = !block->mapping ? GAP_NO_MAPPING : !code.size ? GAP_NO_CODE : GAP_MISMATCH;
	decode_block(state->rules, block, code);
	return block;
}

struct block *execution_block_before(struct execution *execution, const struct block *block,
                                     uint64_t address)
{
	struct execution_state *state = execution->state;
	if (address <= block->start || address > block->last)
		return NULL;
	struct block **slot = block_slot(state, block->start, address, block->set);
	if (*slot)
		return *slot;
	struct block part = {.start = block->start,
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

struct edge *execution_find_edge(struct execution *execution, const struct block *block,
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

struct block_walk block_walk(const struct execution_state *state, const struct block *block)
{
	const struct instruction_set *set = &state->rules->sets[block->set];
	return (struct block_walk){
	    block, set->code, {.thumb = set->thumb}, block->start, {block->code, 0}};
}

bool block_walk_next(struct block_walk *walk)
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

static struct sample summed_sample(const struct execution_state *state, const struct block *block,
                                   uint32_t event, uint64_t count)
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

static void emit_instructions(struct execution_state *state, const struct block *block)
{
	struct sample sample = summed_sample(state, block, state->instruction_event, block->runs);
	for (struct block_walk walk = block_walk(state, block); block_walk_next(&walk);) {
		sample.ip = walk.address;
		sample.instruction = walk.instruction;
		trace_emit(state->reader, &sample);
	}
}

static void emit_branch(struct execution_state *state, const struct block *block, uint64_t to,
                        uint64_t count)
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

void blocks_flush(struct execution *execution)
{
	struct execution_state *state = execution->state;
	for (const struct block *block = state->newest_block; block; block = block->next_made) {
		if (state->sums_instructions && block->runs && block->count)
			emit_instructions(state, block);
		emit_branch(state, block, block->target, block->taken);
	}
	for (uint32_t row = 0; row < state->edges.count; row++) {
		const struct edge *edge = *(struct edge **)key_table_values(&state->edges, row);
		emit_branch(state, edge->from, edge->address, edge->count);
	}
	memset(execution->recent_edges, 0, sizeof execution->recent_edges);
	key_table_free(&state->tasks);
	key_table_free(&state->blocks);
	key_table_free(&state->edges);
	arena_free(&state->arena);
	state->newest_block = NULL;
}

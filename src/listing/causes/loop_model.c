#include "listing/causes/loop_model.h"

enum {
	ISSUE_WIDTH = 5,
	LOAD_CYCLES = 5,
	LITTLE = 64,
	ROUNDS = 8, /* iterations that are played through to find the chain */
};

/* Cycles until the result, and cycles of the divider, on a usual processor of the 2020s. */
static const struct {
	uint8_t latency, divider;
} costs[OP_COUNT] = {
    [OP_SIMPLE] = {1, 0},        [OP_MULTIPLY] = {3, 0},       [OP_DIVIDE] = {14, 7},
    [OP_FLOAT_ADD] = {3, 0},     [OP_FLOAT_MULTIPLY] = {4, 0}, [OP_ROOT] = {17, 6},
    [OP_FLOAT_DIVIDE] = {12, 4}, [OP_CONVERT] = {5, 0},        [OP_ATOMIC] = {18, 0},
};

static const struct loop *shape_of(const struct loop_model *model)
{
	return &model->loops->all.items[model->loop];
}

static bool holds(const struct loop_model *model, uint32_t index)
{
	return index < model->function->instructions.count &&
	       loop_holds(model->loops, model->loop, index);
}

/* Gives the instructions of the loop that can follow this one, and returns how many they are. */
static unsigned successors(const struct loop_model *model, uint32_t index, uint32_t next[2])
{
	const struct instruction *instruction = &model->function->instructions.items[index];
	unsigned count = 0;
	if (decoded_falls_through(&instruction->decoded) && holds(model, index + 1))
		next[count++] = index + 1;
	if (holds(model, instruction->jump_index))
		next[count++] = instruction->jump_index;
	return count;
}

/* A register's value, in terms of the registers at the head of the loop. */
struct origins {
	bool is_reached;
	struct origin_of_value {
		uint8_t source; /* NO_REGISTER if it is unknown */
		bool is_rough;  /* paths differ a little in what they add */
		int64_t added;
	} of[GENERAL_REGISTERS];
};

static int64_t add_scaled(int64_t value, int64_t other, int64_t scale)
{
	return (int64_t)((uint64_t)value + (uint64_t)other * (uint64_t)scale);
}

static bool is_known_constant(const struct loop_model *model, uint8_t number)
{
	return number < GENERAL_REGISTERS && model->values && !(model->written & BIT(number));
}

static void pass_origins(const struct loop_model *model, uint32_t index, struct origins *state)
{
	const struct operands *operands = &model->operands[index];
	struct linear_sum sum = operands->sum;
	if (sum.scale == 1 && sum.index != NO_REGISTER &&
	    (sum.base == NO_REGISTER || is_known_constant(model, sum.base)))
		sum = (struct linear_sum){sum.index, sum.base, 1, sum.constant};
	struct origin_of_value result = {.source = NO_REGISTER};
	if (sum.base < GENERAL_REGISTERS &&
	    (sum.index == NO_REGISTER || is_known_constant(model, sum.index))) {
		result = state->of[sum.base];
		result.added = add_scaled(result.added, sum.constant, 1);
		if (sum.index != NO_REGISTER)
			result.added = add_scaled(result.added, (int64_t)model->values[sum.index], sum.scale);
	}
	for (unsigned number = 0; number < GENERAL_REGISTERS; number++)
		if (operands->writes & BIT(number))
			state->of[number].source = NO_REGISTER;
	if (operands->target != NO_REGISTER)
		state->of[operands->target] = result;
}

/* Returns whether `known` changed. */
static bool meet_origins(struct origins *known, const struct origins *other)
{
	bool changed = !known->is_reached;
	if (changed)
		*known = *other;
	for (unsigned number = 0; number < GENERAL_REGISTERS; number++) {
		struct origin_of_value *own = &known->of[number];
		const struct origin_of_value *its = &other->of[number];
		uint64_t gap = (uint64_t)own->added - (uint64_t)its->added;
		if (own->source == NO_REGISTER)
			continue;
		if (own->source != its->source || MIN(gap, -gap) > LITTLE) {
			own->source = NO_REGISTER;
			changed = true;
		} else if (!own->is_rough && (gap || its->is_rough)) {
			own->is_rough = changed = true;
		}
	}
	return changed;
}

/* A counter comes back to the head with the same amount added on every path. */
static void find_counters(struct loop_model *model)
{
	const struct loop *shape = shape_of(model);
	AUTO_FREE struct origins *states = NEW_ARRAY(struct origins, shape->last - shape->first + 1);
	struct origins *start = &states[shape->head - shape->first], end = {0};
	start->is_reached = true;
	for (unsigned number = 0; number < GENERAL_REGISTERS; number++)
		start->of[number].source = number;
	AUTO_VEC u32_vec pending = {0};
	vec_push(&pending, shape->head);
	while (pending.count) {
		uint32_t index = pending.items[--pending.count], next[2];
		struct origins state = states[index - shape->first];
		pass_origins(model, index, &state);
		for (unsigned i = successors(model, index, next); i--;)
			if (next[i] == shape->head)
				meet_origins(&end, &state);
			else if (meet_origins(&states[next[i] - shape->first], &state))
				vec_push(&pending, next[i]);
	}
	for (unsigned number = 0; number < GENERAL_REGISTERS; number++)
		if (end.is_reached && end.of[number].source == number) {
			model->steps[number] = end.of[number].is_rough ? 0 : end.of[number].added;
			model->creeping |= end.of[number].is_rough ? BIT(number) : 0;
		}
}

struct courses {
	struct course of[OPERAND_REGISTERS];
};

static struct course course_of_set(const struct courses *state, uint64_t registers)
{
	enum change most = CHANGE_NONE;
	for (; registers; registers &= registers - 1)
		most = MAX(most, state->of[__builtin_ctzll(registers)].change);
	return (struct course){most == CHANGE_STEP || most == CHANGE_CREEP ? CHANGE_COUNTED : most, 0};
}

static struct course course_of_sum(const struct courses *state, const struct linear_sum *sum)
{
	struct course none = {CHANGE_NONE, 0};
	struct course base = operand_bit(sum->base) ? state->of[sum->base] : none;
	struct course index = operand_bit(sum->index) ? state->of[sum->index] : none;
	if (MAX(base.change, index.change) > CHANGE_STEP)
		return (struct course){MAX(base.change, index.change), 0};
	int64_t step = add_scaled(base.step, index.step, sum->scale);
	return step == INT64_MIN ? (struct course){CHANGE_COUNTED, 0}
	                         : (struct course){step ? CHANGE_STEP : CHANGE_NONE, step};
}

static bool have_same_registers(const struct linear_sum *a, const struct linear_sum *b)
{
	return a->base == b->base && a->index == b->index && a->scale == b->scale;
}

/* The place that an access names outright. An address relative to the code is in its target. */
static int64_t displacement_of(const struct loop_model *model, uint32_t index)
{
	const struct decoded *decoded = &model->function->instructions.items[index].decoded;
	return model->operands[index].is_address_hidden && decoded->reference == REFERENCE_DATA
	           ? (int64_t)decoded->target
	           : model->operands[index].address.constant;
}

static bool is_stored_to(const struct loop_model *model, uint32_t load)
{
	for (uint32_t i = shape_of(model)->first; i <= shape_of(model)->last; i++)
		if (model->operands[i].stores &&
		    have_same_registers(&model->operands[i].address, &model->operands[load].address) &&
		    displacement_of(model, i) == displacement_of(model, load))
			return true;
	return false;
}

static void pass_courses(struct loop_model *model, uint32_t index, struct courses *state)
{
	const struct operands *operands = &model->operands[index];
	struct instruction_model *instruction = loop_model_at(model, index);
	instruction->address = course_of_sum(state, &operands->address);
	struct course result = instruction->input = course_of_set(state, operands->reads);
	if (operands->operation == OP_CALL || operands->operation == OP_UNKNOWN ||
	    (operands->loads && (instruction->address.change || is_stored_to(model, index))))
		result.change = CHANGE_DATA;
	instruction->has_fixed_divisor =
	    operand_bit(operands->divisor)
	        ? !state->of[operands->divisor].change
	        : operands->loads && !instruction->address.change && !is_stored_to(model, index);
	struct course sum = course_of_sum(state, &operands->sum);
	for (uint64_t rest = operands->writes; rest; rest &= rest - 1)
		state->of[__builtin_ctzll(rest)] = result;
	if (operands->target != NO_REGISTER)
		state->of[operands->target] = sum;
}

/* Follows each branch with what was known before it. Where ways join, the first one counts. */
static void find_courses(struct loop_model *model)
{
	const struct loop *shape = shape_of(model);
	AUTO_FREE bool *is_seen = NEW_ARRAY(bool, shape->last - shape->first + 1);
	struct way {
		uint32_t index;
		struct courses state;
	} way = {.index = shape->head};
	for (unsigned number = 0; number < OPERAND_REGISTERS; number++)
		if (number < GENERAL_REGISTERS && model->steps[number])
			way.state.of[number] = (struct course){CHANGE_STEP, model->steps[number]};
		else if (model->written & BIT(number))
			way.state.of[number].change =
			    model->creeping & BIT(number) ? CHANGE_CREEP : CHANGE_DATA;
	AUTO_VEC VEC(struct way) pending = {0};
	vec_push(&pending, way);
	while (pending.count) {
		way = pending.items[--pending.count];
		if (is_seen[way.index - shape->first])
			continue;
		is_seen[way.index - shape->first] = true;
		pass_courses(model, way.index, &way.state);
		uint32_t next[2];
		for (unsigned i = successors(model, way.index, next); i--;) {
			way.index = next[i];
			vec_push(&pending, way);
		}
	}
}

static uint64_t samples_of_block(const struct loop_model *model, uint32_t index)
{
	uint64_t sum = model->samples[index];
	const struct instruction *all = model->function->instructions.items;
	for (index++; all[index - 1].decoded.flow == FLOW_NEXT && holds(model, index) &&
	              !all[index].jump_sources;
	     index++)
		sum += model->samples[index];
	return sum;
}

/* Returns whether the path gets back to the head. It passes each inner loop once. */
static bool find_path(struct loop_model *model)
{
	const struct loop *shape = shape_of(model);
	AUTO_FREE bool *is_seen = NEW_ARRAY(bool, shape->last - shape->first + 1);
	for (uint32_t index = shape->head;;) {
		vec_push(&model->path, index);
		is_seen[index - shape->first] = true;
		uint32_t next[2];
		unsigned count = successors(model, index, next);
		if (!count)
			return false;
		index = next[0];
		if (count == 2 && !samples_of_block(model, next[0]) &&
		    (next[1] == shape->head || !is_seen[next[1] - shape->first]))
			index = next[1];
		if (is_seen[index - shape->first])
			return index == shape->head;
	}
}

/* The step of the path whose store a load reads, counted back from it; 0 if there is none. */
static uint32_t distance_to_store(const struct loop_model *model, uint32_t at)
{
	uint32_t load = model->path.items[at], length = model->path.count;
	const struct linear_sum *address = &model->operands[load].address;
	struct course course = loop_model_at(model, load)->address;
	int64_t moved = 0; /* what the registers of the address have gained since */
	for (uint32_t back = 1; course.change <= CHANGE_STEP && back <= length; back++) {
		uint32_t index = model->path.items[(at + length - back) % length];
		const struct operands *other = &model->operands[index];
		if (other->writes & sum_registers(address))
			moved = course.step;
		if (other->stores && have_same_registers(&other->address, address) &&
		    displacement_of(model, index) == add_scaled(displacement_of(model, load), moved, 1))
			return back;
	}
	return 0;
}

struct played {
	uint32_t ready, source; /* the step that it waited for longest, or 0 */
	bool through_memory, through_address;
};

static void wait_for(const struct played *all, uint32_t source, uint32_t delay, struct played *step)
{
	if (source && all[source].ready + delay > step->ready)
		*step = (struct played){all[source].ready + delay, .source = source};
}

/* Plays some iterations with no limit but the latencies. Step 0 stands for what came before. */
static void find_chain(struct loop_model *model)
{
	uint32_t length = model->path.count, writers[OPERAND_REGISTERS] = {0};
	AUTO_FREE struct played *all = NEW_ARRAY(struct played, ROUNDS * length + 1);
	AUTO_FREE uint32_t *stores = NEW_ARRAY(uint32_t, length);
	for (uint32_t at = 0; at < length; at++)
		stores[at] =
		    model->operands[model->path.items[at]].loads ? distance_to_store(model, at) : 0;
	for (uint32_t id = 1; id <= ROUNDS * length; id++) {
		uint32_t at = (id - 1) % length, index = model->path.items[at];
		const struct operands *operands = &model->operands[index];
		struct played *step = &all[id];
		for (uint64_t rest = operands->reads; rest; rest &= rest - 1)
			wait_for(all, writers[__builtin_ctzll(rest)], 0, step);
		uint32_t by_value = step->ready;
		for (uint64_t rest = sum_registers(&operands->address); rest; rest &= rest - 1)
			wait_for(all, writers[__builtin_ctzll(rest)], operands->loads ? LOAD_CYCLES : 0, step);
		step->through_address = operands->loads && step->ready > by_value;
		if (stores[at] && stores[at] < id) {
			wait_for(all, id - stores[at], LOAD_CYCLES, step);
			step->through_memory = step->source == id - stores[at];
		}
		step->ready += costs[operands->operation].latency;
		uint64_t results = operands->writes;
		/* A base that is written back does not wait for the access. */
		if ((operands->loads || operands->stores) && operands->target != NO_REGISTER)
			results &= ~BIT(operands->target);
		for (; results; results &= results - 1)
			writers[__builtin_ctzll(results)] = id;
	}
	uint32_t last = 0, gain = 0, half = ROUNDS / 2 * length;
	for (uint32_t id = (ROUNDS - 1) * length + 1; id <= ROUNDS * length; id++)
		if (all[id].ready > all[id - half].ready + gain) {
			gain = all[id].ready - all[id - half].ready;
			last = id;
		}
	model->chain_cycles = 2.0 * gain / ROUNDS;
	for (uint32_t id = last; id > 2 * length; id = all[id].source)
		if (id <= (ROUNDS - 2) * length) {
			struct instruction_model *link =
			    loop_model_at(model, model->path.items[(id - 1) % length]);
			link->is_chained = true;
			link->is_chased |= all[id].through_address && link->address.change == CHANGE_DATA;
			model->is_chained_through_memory |= all[id].through_memory;
		}
}

static void find_bounds(struct loop_model *model)
{
	unsigned slots = 0;
	vec_each (index, &model->path) {
		enum operation operation = model->operands[*index].operation;
		slots += operation != OP_NOTHING;
		model->divider_cycles += costs[operation].divider;
		model->has_calls |= operation == OP_CALL;
		model->has_unknown_work |= operation == OP_UNKNOWN || operation == OP_COMPLEX;
	}
	model->issue_cycles = MAX(1, (double)slots / ISSUE_WIDTH);
	find_chain(model);
}

static void find_distance(struct loop_model *model, uint32_t branch)
{
	if (!(model->operands[branch].reads & BIT(FLAGS_REGISTER)))
		return;
	uint32_t test = branch;
	while (holds(model, test) && !(model->operands[test].writes & BIT(FLAGS_REGISTER)))
		test--;
	if (!holds(model, test) || !model->operands[test].compares)
		return;
	struct linear_sum sum = model->operands[test].sum;
	struct courses state = {0};
	for (unsigned number = 0; number < GENERAL_REGISTERS; number++)
		if (model->written & BIT(number))
			state.of[number] = (struct course){model->steps[number] ? CHANGE_STEP : CHANGE_DATA,
			                                   model->steps[number]};
	model->distance = sum;
	model->distance_step = course_of_sum(&state, &sum).step;
}

void loop_model_build(struct loop_model *model)
{
	const struct loop *shape = shape_of(model);
	if (shape->kind != LOOP_NATURAL || shape->last - shape->first >= MODELLED_LOOP_LIMIT)
		return;
	uint32_t exit = NO_ID, next[2];
	for (uint32_t i = shape->first; i <= shape->last; i++) {
		const struct instruction *instruction = &model->function->instructions.items[i];
		if (!holds(model, i))
			continue;
		if (instruction->decoded.flow == FLOW_INDIRECT_JUMP)
			return;
		model->written |= model->operands[i].writes;
		model->has_inner_loops |= model->loops->innermost[i] != model->loop;
		if (is_conditional_branch(instruction) && successors(model, i, next) < 2) {
			model->exits++;
			exit = i;
		}
	}
	model->instructions = NEW_ARRAY(struct instruction_model, shape->last - shape->first + 1);
	find_counters(model);
	find_courses(model);
	model->has_unknown_work = !find_path(model);
	find_bounds(model);
	if (model->exits == 1)
		find_distance(model, exit);
}

void loop_model_free(struct loop_model *model)
{
	free(model->instructions);
	vec_free(&model->path);
}

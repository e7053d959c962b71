#include "code/jump_tables.h"

#include "code/flow_graph.h"
#include "code/table_idioms.h"

enum {
	STEPS_PER_INSTRUCTION = 256,
	ENTRIES_PER_INSTRUCTION = 256,
};

static void tracer_init(struct tracer *tracer, const struct function *function)
{
	size_t count = function->instructions.count;
	*tracer = (struct tracer){.function = function,
	                          .seen_in = NEW_ARRAY(uint32_t, count),
	                          .steps_left = count * STEPS_PER_INSTRUCTION};
}

static void tracer_free(struct tracer *tracer)
{
	free(tracer->seen_in);
	vec_free(&tracer->queue);
}

uint32_t tracer_previous(const struct tracer *tracer, uint32_t index)
{
	return is_reached_from_above(tracer->function, index)
	           ? index - 1
	           : tracer->function->instructions.items[index].last_source;
}

static void visit(struct tracer *tracer, uint32_t index)
{
	if (tracer->seen_in[index] != tracer->search)
		vec_push(&tracer->queue, index);
	tracer->seen_in[index] = tracer->search;
	tracer->steps_left -= tracer->steps_left > 0;
}

static bool sets_register(const struct function *function, uint32_t index, address_setter *setter,
                          int number, uint64_t *address)
{
	const struct instruction *instruction = &function->instructions.items[index];
	if (instruction->decoded.reference != REFERENCE_DATA || setter(function, instruction) != number)
		return false;
	*address = instruction->decoded.target;
	return true;
}

bool tracer_find_address(struct tracer *tracer, uint32_t index, address_setter *setter, int number,
                         uint64_t *address)
{
	const struct function *function = tracer->function;
	tracer->search++;
	tracer->queue.count = 0;
	visit(tracer, index);
	for (size_t next = 0; next < tracer->queue.count && tracer->steps_left; next++) {
		uint32_t at = tracer->queue.items[next];
		if (next && sets_register(function, at, setter, number, address))
			return true;
		if (is_fallen_into(function, at))
			visit(tracer, at - 1);
		for (uint32_t source = function->instructions.items[at].last_source; source != NO_ID;
		     source = function->instructions.items[source].earlier_source)
			visit(tracer, source);
	}
	/* No direct path leads back from a case of another table. */
	tracer->has_guessed = true;
	for (; index && tracer->steps_left; tracer->steps_left--)
		if (sets_register(function, --index, setter, number, address))
			return true;
	return false;
}

bool tracer_find_guard(const struct tracer *tracer, uint32_t index, struct guard *guard)
{
	uint32_t after = index;
	each_before (at, tracer, index, IDIOM_LENGTH) {
		const struct instruction *instruction = &tracer->function->instructions.items[at];
		if (instruction->decoded.flow == FLOW_JUMP && instruction->decoded.conditional) {
			bool is_taken = after != at + 1;
			bool has_next = at + 1 < tracer->function->instructions.count;
			*guard = (struct guard){
			    at, is_taken ? (has_next ? at + 1 : NO_ID) : instruction->jump_index, is_taken};
			return true;
		}
		after = at;
	}
	return false;
}

static bool match_table(struct tracer *tracer, uint32_t jump, struct table_shape *shape)
{
	const struct function *function = tracer->function;
	*shape = (struct table_shape){.default_case = NO_ID};
	tracer->has_guessed = false;
	enum table_idiom idiom = function->arch->code->table_idiom;
	if (idiom == TABLE_IDIOM_X86)
		return match_x86_table(tracer, jump, shape);
	if (idiom == TABLE_IDIOM_AARCH64)
		return match_aarch64_table(tracer, jump, shape);
	return idiom == TABLE_IDIOM_THUMB && function->instructions.items[jump].is_thumb &&
	       match_thumb_table(tracer, jump, shape);
}

static uint32_t read_entry(const struct function *function, const struct table_shape *shape,
                           struct cursor *entries)
{
	uint64_t entry = shape->stride == 1   ? cursor_u8(entries)
	                 : shape->stride == 2 ? cursor_u16(entries)
	                 : shape->stride == 4 ? cursor_u32(entries)
	                                      : cursor_u64(entries);
	if (shape->is_signed)
		entry = sign_extend(entry, shape->stride * 8);
	uint64_t address = shape->base + (entry << shape->shift);
	uint32_t index = function_index_at(function, address);
	if (index == NO_ID)
		return NO_ID;
	const struct instruction *target = &function->instructions.items[index];
	return target->address == address && !target->is_data ? index : NO_ID;
}

/* Nearly any byte is a short entry that leads to some instruction, so more is asked of those. */
static bool ends_unchecked_table(const struct function *function, const struct table_shape *shape,
                                 uint32_t target)
{
	return target == NO_ID || (shape->stride < 4 && is_reached_from_above(function, target) &&
	                           !function->instructions.items[target].jump_sources);
}

/* `room` is the distance to the next table. False unless most entries lead into the function. */
static bool read_table(const struct function *function, const struct table_shape *shape,
                       uint64_t room, size_t *entries_left, struct jump_table *table)
{
	struct bytes bytes = {0};
	error_free(image_read(function->image, shape->address, &bytes));
	struct cursor entries = cursor_over(bytes, function->big_endian != HOST_IS_BIG_ENDIAN);
	size_t count = MIN(MIN(bytes.size, room) / shape->stride, *entries_left), inside = 0;
	if (shape->count)
		count = MIN(count, shape->count);
	*table =
	    (struct jump_table){shape->address, {0}, shape->first_value, shape->default_case, true};
	for (size_t i = 0; i < count; i++) {
		uint32_t target = read_entry(function, shape, &entries);
		if (!shape->count && ends_unchecked_table(function, shape, target))
			break;
		vec_push(&table->targets, target);
		inside += target != NO_ID;
	}
	*entries_left -= table->targets.count;
	if (inside > 1 && inside * 2 >= table->targets.count)
		return true;
	vec_free(&table->targets);
	return false;
}

struct table_use {
	struct table_shape shape;
	uint32_t jump;
	bool is_guessed;
};

/* Of the jumps that share a table, one with a range check comes first. */
static int compare_uses(const void *left, const void *right)
{
	const struct table_use *a = left, *b = right;
	if (a->shape.address != b->shape.address)
		return COMPARE(a->shape.address, b->shape.address);
	return a->shape.count != b->shape.count ? COMPARE(b->shape.count, a->shape.count)
	                                        : COMPARE(a->jump, b->jump);
}

void jump_tables_find(struct jump_tables *tables, const struct function *function)
{
	size_t count = function->instructions.count, entries_left = count * ENTRIES_PER_INSTRUCTION;
	*tables = (struct jump_tables){.of_jump = NEW_ARRAY(uint32_t, count)};
	AUTO(tracer_free) struct tracer tracer;
	tracer_init(&tracer, function);
	AUTO_VEC VEC(struct table_use) uses = {0};
	for (uint32_t i = 0; i < count; i++) {
		tables->of_jump[i] = NO_ID;
		struct table_use use = {.jump = i};
		if (function->instructions.items[i].decoded.flow != FLOW_INDIRECT_JUMP ||
		    !match_table(&tracer, i, &use.shape))
			continue;
		use.is_guessed = tracer.has_guessed;
		vec_push(&uses, use);
	}
	vec_sort(&uses, compare_uses);
	for (size_t first = 0, end = 0; first < uses.count; first = end) {
		const struct table_shape *shape = &uses.items[first].shape;
		while (end < uses.count && uses.items[end].shape.address == shape->address)
			end++;
		uint64_t room =
		    end < uses.count ? uses.items[end].shape.address - shape->address : SIZE_MAX;
		struct jump_table table;
		if (!read_table(function, shape, room, &entries_left, &table))
			continue;
		for (size_t use = first; use < end; use++) {
			tables->of_jump[uses.items[use].jump] = tables->all.count;
			table.is_guessed &= uses.items[use].is_guessed;
		}
		vec_push(&tables->all, table);
	}
}

void jump_tables_free(struct jump_tables *tables)
{
	vec_each (table, &tables->all)
		vec_free(&table->targets);
	vec_free(&tables->all);
	free(tables->of_jump);
}

#include "code/pointers.h"

#include "arch/operands.h"
#include "arch/registers.h"
#include "base/text.h"
#include "code/flow_graph.h"

enum {
	STEP_LIMIT = 1000,
	LOAD_LIMIT = 4,
	TABLE_JUMP_LIMIT = 1 << 16,
};

/* What is wanted: the place `offset` past a register, just before an instruction runs. */
struct question {
	uint64_t index, base, offset;
};

struct search {
	const struct pointer_map *map;
	unsigned loads, *steps;
	struct key_table asked; /* index and base: the offset that was first asked there */
	/* Of all differences to later offsets, the greatest divisor: a loop moves the pointer by it. */
	uint64_t stride;
	bool is_indexed; /* an unknown amount is added on some path */
	struct field_ref answer;
};

/* A cold part that is not joined to the function may jump back to anywhere. */
static bool leads_out_of_sight(const struct instruction *instruction)
{
	const struct decoded *decoded = &instruction->decoded;
	if (decoded->flow == FLOW_JUMP)
		return instruction->jump_index == NO_ID && symbol_is_named_cold(instruction->target.symbol);
	return decoded->flow == FLOW_INDIRECT_JUMP && decoded->reference == REFERENCE_NONE;
}

/* Returns whether tables tell where every jump leads. */
static bool find_table_jumps(struct pointer_map *map)
{
	const struct function *function = &map->function;
	AUTO(jump_tables_free) struct jump_tables tables = {0};
	jump_tables_find(&tables, function);
	for (uint32_t i = 0; i < function->instructions.count; i++) {
		const struct jump_table *table =
		    tables.of_jump[i] == NO_ID ? NULL : &tables.all.items[tables.of_jump[i]];
		if (!table && leads_out_of_sight(&function->instructions.items[i]))
			return false;
		if (!table)
			continue;
		if (table->is_guessed || map->table_jumps.count + table->targets.count > TABLE_JUMP_LIMIT)
			return false;
		vec_each (target, &table->targets)
			if (*target != NO_ID)
				vec_push(&map->table_jumps, (struct sort_pair){*target, i});
	}
	sort_pairs(map->table_jumps.items, map->table_jumps.count);
	return true;
}

/* The operands tell which registers a rare instruction changes, where they can be read. */
static void narrow_changes(const struct function *function, struct bytes code,
                           struct data_flow *flow)
{
	struct operands operands;
	struct error *missing = function->arch->code->read_operands(&code, 1, &operands);
	uint32_t stack = BIT(function->arch->registers->stack_slot);
	if (!missing && operands.operation != OP_UNKNOWN)
		flow->changed = (operands.writes & (BIT(GENERAL_REGISTERS) - 1)) | stack;
	error_free(missing);
}

void pointer_map_build(struct pointer_map *map, struct image *image, const struct symbol *symbol)
{
	*map = (struct pointer_map){0};
	struct function *function = &map->function;
	const struct symbol *warm = symbol_warm_part(image, symbol) ?: symbol;
	struct error *missing = function_locate(function, image, warm);
	bool usable = !missing && function->arch->code->data_flow;
	error_free(missing);
	if (!usable)
		return;
	const struct symbol *cold = symbol_cold_part(image, warm);
	if (cold)
		function_join_cold(function, cold);
	function_decode(function);
	size_t count = function->instructions.count;
	map->flows = NEW_ARRAY(struct data_flow, count);
	for (size_t i = 0; i < count; i++) {
		const struct instruction *instruction = &function->instructions.items[i];
		struct bytes code = instruction->is_data ? (struct bytes){function->bytes.data, 0}
		                                         : instruction_bytes(function, instruction);
		map->flows[i] = function->arch->code->data_flow(code);
		if (map->flows[i].changed == UINT32_MAX)
			narrow_changes(function, code, &map->flows[i]);
		map->has_unknown_jumps |= leads_out_of_sight(instruction);
	}
	map->has_unknown_jumps =
	    symbol_is_named_cold(warm) || (map->has_unknown_jumps && !find_table_jumps(map));
	if (map->has_unknown_jumps)
		map->table_jumps.count = 0;
}

void pointer_map_free(struct pointer_map *map)
{
	function_free(&map->function);
	free(map->flows);
	vec_free(&map->table_jumps);
}

const struct data_flow *pointer_map_flow(const struct pointer_map *map, uint64_t address)
{
	uint32_t index = map->flows ? function_index_at(&map->function, address) : NO_ID;
	return index == NO_ID ? NULL : &map->flows[index];
}

struct field_ref variable_field_ref(struct image *image, uint64_t address)
{
	AUTO_VEC data_variable_vec variables = {0};
	image_variables_in(image, address, address + 1, &variables);
	if (!variables.count)
		return (struct field_ref){0};
	const struct data_variable *variable = variables.items;
	return (struct field_ref){variable->type, variable->name,
	                          .offset = address - variable->address};
}

static struct field_ref follow(const struct pointer_map *map, struct question question,
                               unsigned loads, unsigned *steps);

/* The place `further` past an instruction's operand, leaving out any index. */
static struct field_ref operand_ref(const struct pointer_map *map, uint32_t index, uint64_t further,
                                    unsigned loads, unsigned *steps)
{
	const struct instruction *instruction = &map->function.instructions.items[index];
	const struct data_flow *flow = &map->flows[index];
	enum reference reference = instruction->decoded.reference;
	if (flow->base != NO_REGISTER)
		return follow(map, (struct question){index, flow->base, flow->displacement + further},
		              loads, steps);
	if ((reference != REFERENCE_DATA && reference != REFERENCE_PAGE) ||
	    instruction->target.is_unlinked)
		return (struct field_ref){0};
	return variable_field_ref(map->function.image, instruction->decoded.target + further);
}

static bool agrees(struct search *search, struct field_ref ref)
{
	struct field_ref *answer = &search->answer;
	if (!ref.type)
		return false;
	if (!answer->type)
		*answer = ref;
	if (!ref.variable || (answer->variable && !text_equal(answer->variable, ref.variable)))
		answer->variable = NULL;
	return answer->offset == ref.offset &&
	       data_type_identity(answer->type) == data_type_identity(ref.type);
}

static struct field_ref loaded_ref(const struct search *search, uint32_t index, uint64_t offset)
{
	if (search->loads == LOAD_LIMIT)
		return (struct field_ref){0};
	struct field_ref pointer = operand_ref(search->map, index, 0, search->loads + 1, search->steps);
	/* With an index, only an array of pointers is sure to give a pointer of the same type. */
	if (pointer.type && (pointer.offset_unknown || search->map->flows[index].indexed)) {
		const struct data_type *element = pointer.type->element ?: pointer.type;
		if (element->kind != TYPE_POINTER)
			return (struct field_ref){0};
	}
	const struct data_type *type =
	    pointer.type ? data_type_pointee_at(pointer.type, pointer.offset) : NULL;
	return type && offset < type->size ? (struct field_ref){type, .offset = offset}
	                                   : (struct field_ref){0};
}

static void ask(struct search *search, struct question question)
{
	uint32_t known = search->asked.count;
	uint64_t *first = key_table_at(&search->asked, (uint64_t[]){question.index, question.base});
	if (search->asked.count > known)
		*first = question.offset;
	for (uint64_t step = MIN(question.offset - *first, *first - question.offset); step;) {
		uint64_t rest = search->stride % step;
		search->stride = step;
		step = rest;
	}
}

/* Carries a question back over one instruction; false if that leaves it without a sure answer. */
static bool step_back(struct search *search, struct question question, uint32_t index)
{
	const struct data_flow *flow = &search->map->flows[index];
	question.index = index;
	if (flow->write_back && flow->base == question.base) {
		question.offset += flow->write_back;
	} else if (flow->changed & BIT(question.base)) {
		if (flow->assignment == ASSIGNS_NOTHING || flow->target != question.base)
			return false;
		if (flow->assignment == ASSIGNS_LOADED)
			return agrees(search, loaded_ref(search, index, question.offset));
		if (flow->base == NO_REGISTER)
			return !flow->indexed && agrees(search, operand_ref(search->map, index, question.offset,
			                                                    search->loads, search->steps));
		search->is_indexed |= flow->indexed;
		question = (struct question){index, flow->base, question.offset + flow->displacement};
	}
	ask(search, question);
	return true;
}

/* Returns how many entries of tables lead to the instruction, and gives the first. */
static size_t table_jumps_to(const struct pointer_map *map, uint32_t index,
                             const struct sort_pair **first)
{
	const struct sort_pair *all = map->table_jumps.items;
	size_t count = map->table_jumps.count;
	if (!count)
		return 0;
	size_t before = index ? count_at_most(all, count, sizeof *all, index - 1) : 0;
	*first = all + before;
	return count_at_most(all, count, sizeof *all, index) - before;
}

static bool answer(struct search *search, struct question question)
{
	const struct pointer_map *map = search->map;
	const struct instruction *instruction = &map->function.instructions.items[question.index];
	struct data_object object;
	if (image_object_at(map->function.image, instruction->address,
	                    (struct register_offset){question.base, (int64_t)question.offset}, &object))
		return agrees(search,
		              (struct field_ref){object.type, object.is_pointed_to ? NULL : object.variable,
		                                 .offset = object.offset});
	if (!question.index || map->has_unknown_jumps || ++*search->steps > STEP_LIMIT)
		return false;
	bool falls_here =
	    is_reached_from_above(&map->function, question.index) || instruction[-1].is_data;
	uint32_t jump = instruction->last_source;
	const struct sort_pair *by_table = NULL;
	size_t entries = table_jumps_to(map, question.index, &by_table);
	for (size_t i = 0; i < entries; i++)
		if (!step_back(search, question, by_table[i].value))
			return false;
	/* Code with no way in, such as a landing pad, is reached from outside the function. */
	if (!falls_here && jump == NO_ID && !entries)
		return false;
	for (; jump != NO_ID; jump = map->function.instructions.items[jump].earlier_source)
		if (!step_back(search, question, jump))
			return false;
	return !falls_here || step_back(search, question, question.index - 1);
}

static bool has_parts(const struct data_type *type)
{
	return type->kind != TYPE_SCALAR && type->kind != TYPE_POINTER;
}

/* A constant that was folded into the index may have led into the variable next to the array. */
static struct field_ref with_index(struct field_ref ref)
{
	if (!ref.type || (ref.variable && !has_parts(ref.type)))
		return (struct field_ref){0};
	ref.offset_unknown = has_parts(ref.type);
	return ref;
}

/* Steps of whole objects keep the field; others must begin in an array, and lose the offset. */
static struct field_ref after_steps(const struct search *search)
{
	struct field_ref ref = search->answer;
	if (!ref.type)
		return ref;
	bool keeps_field = !search->stride ||
	                   (!ref.variable && ref.type->size && search->stride % ref.type->size == 0);
	if (!keeps_field && !data_type_has_array_at(ref.type, ref.offset))
		return (struct field_ref){0};
	return !keeps_field || search->is_indexed ? with_index(ref) : ref;
}

static struct field_ref follow(const struct pointer_map *map, struct question question,
                               unsigned loads, unsigned *steps)
{
	struct search search = {map, loads, steps, .asked = KEY_TABLE(2, 1)};
	ask(&search, question);
	bool sure = true;
	for (uint32_t id = 0; sure && id < search.asked.count; id++) {
		const uint64_t *key = key_table_key(&search.asked, id);
		sure = answer(&search,
		              (struct question){key[0], key[1], *key_table_values(&search.asked, id)});
	}
	key_table_free(&search.asked);
	return sure ? after_steps(&search) : (struct field_ref){0};
}

struct field_ref pointer_map_access(const struct pointer_map *map, uint64_t address)
{
	const struct data_flow *flow = pointer_map_flow(map, address);
	if (!flow)
		return (struct field_ref){0};
	unsigned steps = 0;
	struct field_ref ref = {0};
	if (flow->accesses)
		ref = operand_ref(map, flow - map->flows, 0, 0, &steps);
	if (!ref.type)
		return (struct field_ref){.is_stack_operation = flow->is_stack_operation};
	ref = flow->indexed ? with_index(ref) : ref;
	if (flow->indexed || ref.offset_unknown)
		ref.offset = 0;
	return ref;
}

/* The only instruction that can have run just before this one, or NO_ID. */
static uint32_t only_predecessor(const struct pointer_map *map, uint32_t index)
{
	const struct instruction *instruction = &map->function.instructions.items[index];
	if (!index)
		return NO_ID;
	if (!is_reached_from_above(&map->function, index))
		return instruction->jump_sources == 1 ? instruction->last_source : NO_ID;
	return instruction->jump_sources || flow_is_call(instruction[-1].decoded.flow) ? NO_ID
	                                                                               : index - 1;
}

struct field_ref pointer_map_access_before(const struct pointer_map *map, uint64_t address)
{
	const struct data_flow *flow = pointer_map_flow(map, address);
	const struct instruction *instructions = map->function.instructions.items;
	uint32_t index = flow ? only_predecessor(map, flow - map->flows) : NO_ID;
	if (index != NO_ID && map->function.arch->code->fuses_compare_and_jump &&
	    is_conditional_branch(&instructions[index])) {
		index = only_predecessor(map, index);
		index = index != NO_ID && map->flows[index].changed ? NO_ID : index;
	}
	return index == NO_ID ? (struct field_ref){0}
	                      : pointer_map_access(map, instructions[index].address);
}

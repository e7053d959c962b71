/*
 * Finds the variables that have an address in the image, and what a function's registers and frame
 * hold at each address.
 */
#include "image/variables.h"

#include "image/dwarf/data_info.h"
#include "image/dwarf/expression.h"
#include "image/dwarf/lists.h"
#include "image/dwarf/names.h"
#include "image/dwarf/scopes.h"
#include "image/unwind/frame_rules.h"

struct global {
	uint64_t address;
	size_t rank; /* of its unit */
	struct entry_ref ref;
	_Atomic(const char *) name;
};

struct global_search {
	struct data_info *data;
	pthread_mutex_t lock;
};

static bool read_address(const struct entry *variable, uint64_t *address)
{
	const struct attribute *attribute = entry_attribute(variable, DW_AT_location);
	if (!attribute || !attribute->data)
		return false;
	struct dwarf_unit *unit = variable->unit;
	struct cursor expression =
	    cursor_over((struct bytes){attribute->data, attribute->number}, unit->file->swap);
	struct location location = {0};
	if (!expression_next_piece(unit, &expression, &location))
		return false;
	*address = location.offset;
	/* A variable that the linker dropped has an address outside all sections. */
	return location.base == BASE_IMAGE && !location.is_value && !location.piece_size &&
	       elf_section_at(unit->file->owner->main->elf, *address);
}

static void find_globals(void *context, unsigned worker, size_t rank)
{
	(void)worker;
	struct global_search *search = context;
	struct entry entry;
	for (struct walk walk = walk_unit(search->data->units.items[rank]); walk_next(&walk);) {
		uint64_t address;
		if (walk.tag != DW_TAG_variable || !walk_read(&walk, &entry) ||
		    !read_address(&entry, &address))
			continue;
		LOCK_SCOPE(&search->lock);
		vec_push(&search->data->globals,
		         (struct global){.address = address, .rank = rank, .ref = entry_ref(&entry)});
	}
}

static int compare_globals(const void *left, const void *right)
{
	const struct global *a = left, *b = right;
	return COMPARE(a->address, b->address)
	           ?: COMPARE(a->rank, b->rank) ?: COMPARE(a->ref.offset, b->ref.offset);
}

static void read_globals(void *argument)
{
	struct global_search search = {.data = argument, .lock = PTHREAD_MUTEX_INITIALIZER};
	data_each_unit(search.data, find_globals, &search);
	vec_sort(&search.data->globals, compare_globals);
}

/* Returns NULL for a string literal, which clang describes as a variable. */
static const char *name_of(struct data_info *data, struct global *global)
{
	const char *kept = atomic_load_explicit(&global->name, memory_order_acquire);
	AUTO(strbuf_free) struct strbuf name = {0};
	if (kept || !add_qualified_name(&name, global->ref))
		return kept;
	LOCK_SCOPE(&data->lock);
	kept = arena_strdup(&data->storage, strbuf_string(&name));
	atomic_store_explicit(&global->name, kept, memory_order_release);
	return kept;
}

void image_variables_in(struct image *image, uint64_t start, uint64_t end,
                        data_variable_vec *variables)
{
	struct data_info *data = image_data_info(image);
	once_run(&data->globals_read, read_globals, data);
	struct global *globals = data->globals.items;
	size_t at = count_at_most(globals, data->globals.count, sizeof *globals, start);
	for (size_t last = at - 1; at && globals[at - 1].address == globals[last].address;)
		at--;

	/* Several units may describe one variable. */
	for (uint64_t covered = start; at < data->globals.count && covered < end; at++) {
		struct global *global = &globals[at];
		if (global->address >= end)
			break;
		if (covered > start && global->address < covered)
			continue;
		const struct data_type *type = data_type_at(data, entry_declaration(global->ref).type);
		const char *name = name_of(data, global);
		if (name && type->size && global->address + type->size > covered) {
			vec_push(variables, (struct data_variable){name, global->address, type});
			covered = global->address + type->size;
		}
	}
}

enum {
	BINDING_LIMIT = 2 << 20 /* each variable has one for each range of its block */
};

/* Where one variable is during some addresses. */
struct binding {
	uint64_t start, end;
	struct location location;
	uint64_t variable; /* the offset of its entry; the function's own for the frame base */
};

struct frame {
	struct data_info *data;
	struct entry_ref function;
	const struct binding *bindings;
	size_t count;
};

struct frame_reader {
	VEC(struct binding) bindings;
	located_vec locations;
	address_range_vec ranges; /* of the open blocks, one after the other */
	VEC(struct open_block {
		int depth;
		size_t first_range;
	}) blocks;
};

static void add_bindings(struct frame_reader *reader, const struct entry *entry, unsigned name)
{
	size_t first = vec_last(&reader->blocks)->first_range;
	reader->locations.count = 0;
	entry_add_locations(entry, name, reader->ranges.items + first, reader->ranges.count - first,
	                    &reader->locations);
	vec_each (item, &reader->locations) {
		struct cursor expression = cursor_over(item->expression, entry->unit->file->swap);
		struct binding binding = {
		    .start = item->start, .end = item->end, .variable = entry->offset};
		while (expression_next_piece(entry->unit, &expression, &binding.location))
			if (binding.location.base != BASE_IMAGE && binding.location.base != BASE_UNKNOWN)
				vec_push(&reader->bindings, binding);
	}
}

static void read_bindings(struct frame_reader *reader, struct entry_ref function)
{
	struct entry entry;
	int nested_function_depth = 0;
	vec_reserve(&reader->ranges, 1);
	for (struct walk walk = walk_from(function); walk_next(&walk);) {
		if (nested_function_depth && walk.depth > nested_function_depth)
			continue;
		nested_function_depth = walk.tag == DW_TAG_subprogram ? walk.depth : 0;
		while (reader->blocks.count && vec_last(&reader->blocks)->depth >= walk.depth)
			reader->ranges.count = reader->blocks.items[--reader->blocks.count].first_range;
		bool is_block = !walk.depth || walk.tag == DW_TAG_lexical_block ||
		                walk.tag == DW_TAG_inlined_subroutine;
		bool is_variable = walk.tag == DW_TAG_variable || walk.tag == DW_TAG_formal_parameter;
		if (!(is_block || is_variable) || !walk_read(&walk, &entry))
			continue;
		if (is_block) {
			vec_push(&reader->blocks, (struct open_block){walk.depth, reader->ranges.count});
			entry_add_ranges(&entry, 0, &reader->ranges);
		}
		add_bindings(reader, &entry, walk.depth ? DW_AT_location : DW_AT_frame_base);
		if (reader->bindings.count > BINDING_LIMIT) {
			unit_damaged(function.unit, "a function with more places of variables than the limit");
			return;
		}
	}
}

static struct frame frame_at(struct image *image, uint64_t address)
{
	struct data_info *data = image_data_info(image);
	struct dwarf_unit *unit = debug_unit_at(data->debug, address);
	const struct scope *scope = unit ? scopes_at(unit_scopes(unit), address) : NULL;
	if (!scope)
		return (struct frame){0};
	struct entry_ref function = {unit_scopes(unit)->unit, scope->real->offset};
	LOCK_SCOPE(&data->lock);
	uint64_t *kept = key_table_at(&data->frames, (uint64_t[]){(uintptr_t)scope->real});
	if (!kept[0]) {
		struct frame_reader reader = {0};
		read_bindings(&reader, function);
		kept[0] = (uintptr_t)arena_copy(&data->storage, reader.bindings.items,
		                                reader.bindings.count * sizeof(struct binding));
		kept[1] = reader.bindings.count;
		vec_free(&reader.bindings);
		vec_free(&reader.locations);
		vec_free(&reader.ranges);
		vec_free(&reader.blocks);
	}
	return (struct frame){data, function, (const struct binding *)(uintptr_t)kept[0], kept[1]};
}

static void rebase(struct location *location, struct location base)
{
	location->base = base.base;
	location->offset += base.offset;
}

static struct location call_frame_address(struct image *image, uint64_t address)
{
	struct frame_rules rules;
	if (!image_frame_rules(image, address, &rules) || rules.origin == RULES_EXIDX ||
	    rules.cfa.kind != RULE_IS_REGISTER || rules.cfa.base >= SLOT_EXTRA)
		return (struct location){.base = BASE_UNKNOWN};
	return (struct location){.base = rules.cfa.base, .offset = rules.cfa.offset};
}

/* `distance` is from the place that the location names to the access. */
static bool object_of(const struct frame *frame, const struct binding *binding, uint64_t distance,
                      struct data_object *object)
{
	const struct location *location = &binding->location;
	struct declaration declaration =
	    entry_declaration((struct entry_ref){frame->function.unit, binding->variable});
	const struct data_type *type = data_type_at(frame->data, declaration.type);
	*object = (struct data_object){declaration.name, location->is_value, type, distance};
	if (!location->is_value) {
		object->offset += location->piece_start;
		return distance < (location->piece_size ?: type->size) && object->offset < type->size;
	}
	uint64_t word_size = frame->function.unit->format.address_size;
	if ((location->piece_size ?: type->size) != word_size || (int64_t)distance < 0)
		return false;
	object->type = data_type_pointee_at(type, location->piece_start);
	struct data_field field;
	return object->type && (distance < object->type->size ||
	                        data_type_field_at(object->type, distance, &field, NULL));
}

bool image_object_at(struct image *image, uint64_t address, struct register_offset access,
                     struct data_object *object)
{
	struct frame frame = frame_at(image, address);
	struct location frame_base = {.base = BASE_UNKNOWN};
	*object = (struct data_object){0};
	for (size_t i = 0; i < frame.count; i++) {
		const struct binding *binding = &frame.bindings[i];
		if (address < binding->start || address >= binding->end)
			continue;
		struct location location = binding->location;
		if (location.base == BASE_FRAME)
			rebase(&location, frame_base);
		if (location.base == BASE_CFA)
			rebase(&location, call_frame_address(image, address));
		if (binding->variable == frame.function.offset) {
			frame_base = location;
			continue;
		}
		if (location.base < 0 || (unsigned)location.base != access.dwarf_register)
			continue;
		struct data_object found;
		if (object_of(&frame, binding, access.offset - location.offset, &found) &&
		    (!object->type || found.type->size > object->type->size))
			*object = found;
	}
	return object->type;
}

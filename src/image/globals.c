/* The variables that have an address in the image. */
#include "image/dwarf/data_info.h"
#include "image/dwarf/expression.h"
#include "image/dwarf/names.h"
#include "image/variables.h"

struct global {
	uint64_t address;
	size_t rank; /* of its unit */
	struct entry_place place;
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
		         (struct global){.address = address, .rank = rank, .place = entry_place(&entry)});
	}
}

static int compare_globals(const void *left, const void *right)
{
	const struct global *a = left, *b = right;
	return COMPARE(a->address, b->address)
	           ?: COMPARE(a->rank, b->rank) ?: COMPARE(a->place.offset, b->place.offset);
}

static void read_globals(void *argument)
{
	struct global_search search = {.data = argument, .lock = PTHREAD_MUTEX_INITIALIZER};
	data_each_unit(search.data, find_globals, &search);
	vec_sort(&search.data->globals, compare_globals);
}

/* NULL for a string literal, which clang describes as a variable. */
static const char *name_of(struct data_info *data, struct global *global)
{
	const char *kept = atomic_load_explicit(&global->name, memory_order_acquire);
	AUTO(strbuf_free) struct strbuf name = {0};
	if (kept || !add_qualified_name(&name, global->place))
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
		const struct data_type *type = data_type_at(data, entry_declaration(global->place).type);
		const char *name = name_of(data, global);
		if (name && type->size && global->address + type->size > covered) {
			vec_push(variables, (struct data_variable){name, global->address, type});
			covered = global->address + type->size;
		}
	}
}

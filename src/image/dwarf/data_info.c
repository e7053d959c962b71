#include "image/dwarf/data_info.h"

#include "image/dwarf/names.h"
#include "image/dwarf/unit.h"

struct definition {
	struct entry_ref ref;
	size_t rank;
	uint64_t size, line;
	bool is_ambiguous;
};

static void *make_data_info(struct image *image)
{
	struct data_info *data = NEW(struct data_info);
	data->debug = image_debug_info(image);
	data->types = KEY_TABLE(2, 1);
	data->frames = KEY_TABLE(1, 2);
	return data;
}

static void free_data_info(void *state)
{
	struct data_info *data = state;
	vec_free(&data->units);
	interner_free(&data->definition_names);
	vec_free(&data->definitions);
	vec_free(&data->globals);
	key_table_free(&data->types);
	key_table_free(&data->frames);
	arena_free(&data->storage);
	free(data);
}

struct data_info *image_data_info(struct image *image)
{
	return image_slot(image, IMAGE_SLOT_DATA, make_data_info, free_data_info);
}

static void gather_units(void *argument)
{
	struct data_info *data = argument;
	struct dwarf_file *main = data->debug->main;
	if (!main)
		return;
	image_prepare_lines(data->debug->image);
	AUTO(key_table_free) struct key_table split_files = KEY_TABLE(1, 1);
	vec_each (unit, &main->units) {
		struct dwarf_unit *full = unit_with_entries(unit);
		vec_push(&data->units, full);
		if (full == unit || (*key_table_at(&split_files, (uint64_t[]){(uintptr_t)full->file}))++)
			continue;
		vec_each (neighbour, &full->file->units)
			if (unit_is_type_unit(neighbour))
				vec_push(&data->units, neighbour);
	}
	struct dwarf_file *alt = dwarf_names_alt_file(main) ? dwarf_alt_file(main) : NULL;
	if (!alt)
		return;
	dwarf_list_units(alt);
	vec_each (unit, &alt->units)
		vec_push(&data->units, unit);
}

void data_each_unit(struct data_info *data,
                    void (*visit)(void *context, unsigned worker, size_t rank), void *context)
{
	once_run(&data->units_gathered, gather_units, data);
	parallel_each(data->debug->runtime->threads, data->units.count, visit, context);
}

struct definition_search {
	struct data_info *data;
	pthread_mutex_t lock;
};

static void add_definition(struct definition_search *search, const struct strbuf *name,
                           struct definition found)
{
	struct data_info *data = search->data;
	LOCK_SCOPE(&search->lock);
	uint32_t id = interner_add(&data->definition_names, name->data, name->size);
	if (id == data->definitions.count)
		vec_push(&data->definitions, found);
	struct definition *known = &data->definitions.items[id];
	bool differ = known->is_ambiguous || known->size != found.size || known->line != found.line;
	if (found.rank < known->rank)
		*known = found;
	known->is_ambiguous = differ;
}

static void find_definitions(void *context, unsigned worker, size_t rank)
{
	(void)worker;
	struct definition_search *search = context;
	AUTO(strbuf_free) struct strbuf name = {0};
	struct entry entry;
	int function_depth = 0; /* types inside a function are no one else's */
	for (struct walk walk = walk_unit(search->data->units.items[rank]); walk_next(&walk);) {
		if (function_depth && walk.depth > function_depth)
			continue;
		function_depth = walk.tag == DW_TAG_subprogram ? walk.depth : 0;
		if (!tag_is_aggregate(walk.tag) || !walk_read(&walk, &entry) ||
		    entry_attribute(&entry, DW_AT_declaration) || !entry_attribute(&entry, DW_AT_byte_size))
			continue;
		name.size = 0;
		if (add_qualified_name(&name, entry_ref(&entry)))
			add_definition(search, &name,
			               (struct definition){.ref = entry_ref(&entry),
			                                   .rank = rank,
			                                   .size = entry_number(&entry, DW_AT_byte_size, 0),
			                                   .line = entry_number(&entry, DW_AT_decl_line, 0)});
	}
}

static void read_definitions(void *argument)
{
	struct definition_search search = {.data = argument, .lock = PTHREAD_MUTEX_INITIALIZER};
	data_each_unit(search.data, find_definitions, &search);
}

struct entry_ref data_find_definition(struct data_info *data, const char *qualified_name)
{
	once_run(&data->definitions_read, read_definitions, data);
	uint32_t id = interner_find(&data->definition_names, qualified_name, strlen(qualified_name));
	if (id == NO_ID || data->definitions.items[id].is_ambiguous)
		return (struct entry_ref){0};
	return data->definitions.items[id].ref;
}

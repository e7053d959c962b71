#include "image/go/pclntab.h"

#include "image/elf/elf_tables.h"

/* Each layout is named for the release that brought it. */
enum layout {
	GO_UNKNOWN,
	GO_1_16,
	GO_1_18,
	GO_1_20,
};

enum {
	PCDATA_INLINED_CALL = 2,
	FUNCDATA_INLINED_CALLS = 3,
	/* These count words in the runtime's struct moduledata, which begins by pointing to the table.
	 */
	MODULE_NAMES = 1,
	MODULE_TEXT = 22,
	MODULE_FUNCDATA_1_18 = 38,
	MODULE_FUNCDATA_1_20 = 40,
};

struct go_table {
	const struct elf_file *file;
	enum layout layout;
	uint8_t instruction_size, word_size;
	uint8_t field_size; /* of a function's start and of the offset of its record */
	uint32_t count;
	struct bytes names, units, files, properties, functions;
	uint64_t address, names_address, functions_address;
	uint64_t text, funcdata; /* from Go 1.18 on, addresses count from these */
	/* From a place to the pointer that the loader puts there, if the file leaves pointers out. */
	VEC(struct sort_pair) pointers;
};

static enum layout layout_of(const struct elf_file *file, struct bytes bytes)
{
	struct cursor header = elf_cursor(file, bytes);
	uint32_t magic = cursor_u32(&header), padding = cursor_u16(&header);
	uint8_t instruction_size = cursor_u8(&header), word_size = cursor_u8(&header);
	if (padding || !instruction_size || instruction_size > 4 ||
	    word_size != (file->is_64_bit ? 8 : 4))
		return GO_UNKNOWN;
	switch (magic) {
	case 0xfffffffa:
		return GO_1_16;
	case 0xfffffff0:
		return GO_1_18;
	case 0xfffffff1:
		return GO_1_20;
	default:
		return GO_UNKNOWN;
	}
}

static struct bytes tail(struct bytes bytes, uint64_t offset)
{
	struct bytes rest = {0};
	bytes_slice(bytes, offset, bytes.size - offset, &rest);
	return rest;
}

/* The system's linker merges the table of a position-independent program with other data. */
static struct error *find_table(struct go_table *table, struct bytes *bytes)
{
	const struct elf_file *file = table->file;
	struct elf_section *own =
	    elf_section_named(file, ".gopclntab") ?: elf_section_named(file, ".data.rel.ro.gopclntab");
	struct elf_section *section = own;
	if (!own && elf_section_named(file, ".go.buildinfo"))
		section = elf_section_named(file, ".data.rel.ro");
	if (!section)
		return NULL;
	struct bytes all;
	TRY(elf_section_bytes(file, section, &all));
	for (size_t at = 0; at < all.size && !table->layout && !(own && at); at += table->word_size) {
		*bytes = tail(all, at);
		table->address = section->address + at;
		table->layout = layout_of(file, *bytes);
	}
	return NULL;
}

static uint64_t offset_in_file(const struct go_table *table, const uint8_t *at)
{
	return (uintptr_t)at - (uintptr_t)table->file->bytes.data;
}

static struct error *read_header(struct go_table *table, struct bytes bytes)
{
	const struct elf_file *file = table->file;
	struct cursor header = elf_cursor(file, bytes);
	table->instruction_size = bytes.data[6];
	table->field_size = table->layout == GO_1_16 ? table->word_size : 4;
	cursor_u64(&header);
	uint64_t count = elf_word(file, &header);
	elf_word(file, &header); /* how many files there are */
	if (table->layout != GO_1_16)
		table->text = elf_word(file, &header);
	struct bytes *parts[] = {&table->names, &table->units, &table->files, &table->properties,
	                         &table->functions};
	uint64_t offsets[ARRAY_COUNT(parts) + 1] = {[ARRAY_COUNT(parts)] = bytes.size};
	for (size_t i = 0; i < ARRAY_COUNT(parts); i++)
		offsets[i] = elf_word(file, &header);
	bool is_sound = !header.overrun;
	for (size_t i = 0; i < ARRAY_COUNT(parts); i++)
		is_sound &= bytes_slice(bytes, offsets[i], offsets[i + 1] - offsets[i], parts[i]);
	if (!is_sound || count >= MIN(table->functions.size / table->field_size / 2, NO_ID) ||
	    !table->names.size || table->names.data[table->names.size - 1])
		return error_at(file->path, offset_in_file(table, bytes.data),
		                "the header of Go's function table is malformed");
	table->count = count;
	table->names_address = table->address + offsets[0];
	table->functions_address = table->address + offsets[ARRAY_COUNT(parts) - 1];
	return NULL;
}

/* Returns 0 if the file has no such address. */
static uint64_t pointer_at(const struct go_table *table, uint64_t address)
{
	const struct sort_pair *pointers = table->pointers.items;
	size_t before = count_at_most(pointers, table->pointers.count, sizeof *pointers, address);
	if (before && pointers[before - 1].key == address)
		return pointers[before - 1].value;
	struct bytes bytes;
	if (!elf_bytes_at(table->file, address, &bytes))
		return 0;
	struct cursor cursor = elf_cursor(table->file, bytes);
	return elf_word(table->file, &cursor);
}

static uint64_t module_word(const struct go_table *table, uint64_t module, uint64_t index)
{
	return pointer_at(table, module + index * table->word_size);
}

static bool is_module(const struct go_table *table, uint64_t address, uint64_t first_word)
{
	return first_word == table->address &&
	       module_word(table, address, MODULE_NAMES) == table->names_address;
}

/* These give the address of the moduledata, or leave it 0. */
static struct error *find_module_in_data(const struct go_table *table, uint64_t *module)
{
	const struct elf_file *file = table->file;
	struct elf_section *section =
	    elf_section_named(file, ".go.module") ?: elf_section_named(file, ".noptrdata");
	if (!section)
		return NULL;
	struct bytes bytes;
	TRY(elf_section_bytes(file, section, &bytes));
	for (struct cursor cursor = elf_cursor(file, bytes); !*module && cursor_left(&cursor);) {
		uint64_t address = section->address + (cursor.at - bytes.data);
		*module = is_module(table, address, elf_word(file, &cursor)) ? address : 0;
	}
	return NULL;
}

static void find_module_in_relocations(struct go_table *table, uint64_t *module)
{
	struct elf_relocations relocations = elf_dynamic_relocations(table->file, DT_RELA);
	for (size_t i = 0; i < relocations.count; i++) {
		struct elf_relocation entry = elf_relocation_get(&relocations, i);
		if (!*entry.symbol.name)
			vec_push(&table->pointers, (struct sort_pair){entry.location, entry.addend});
	}
	sort_pairs(table->pointers.items, table->pointers.count);
	vec_each (pointer, &table->pointers)
		if (!*module && is_module(table, pointer->key, pointer->value))
			*module = pointer->key;
}

static struct error *read_table(struct go_table *table)
{
	struct bytes bytes = {0};
	TRY(find_table(table, &bytes));
	if (!table->layout)
		return NULL;
	TRY(read_header(table, bytes));
	uint64_t module = 0;
	TRY(find_module_in_data(table, &module));
	if (!module)
		find_module_in_relocations(table, &module);
	if (module && table->layout != GO_1_16) {
		table->text = module_word(table, module, MODULE_TEXT);
		table->funcdata = module_word(
		    table, module, table->layout == GO_1_18 ? MODULE_FUNCDATA_1_18 : MODULE_FUNCDATA_1_20);
	}
	if (table->text || table->layout == GO_1_16)
		return NULL;
	return error_at(table->file->path, offset_in_file(table, bytes.data),
	                "nothing says where the functions of Go's table begin");
}

struct error *go_table_open(const struct elf_file *file, struct go_table **table)
{
	*table = NEW(struct go_table);
	(*table)->file = file;
	(*table)->word_size = file->is_64_bit ? 8 : 4;
	struct error *error = read_table(*table);
	if (error || !(*table)->layout) {
		go_table_free(*table);
		*table = NULL;
	}
	return error;
}

void go_table_free(struct go_table *table)
{
	if (table)
		vec_free(&table->pointers);
	free(table);
}

uint32_t go_function_count(const struct go_table *table)
{
	return table->count;
}

/* The list has a start and an offset for each function, and then the end of the last. */
static uint64_t list_field(const struct go_table *table, uint64_t index)
{
	const uint8_t *at = table->functions.data + index * table->field_size;
	return table->field_size == 8 ? load_u64(at, table->file->swap)
	                              : load_u32(at, table->file->swap);
}

static uint64_t start_of(const struct go_table *table, uint64_t index)
{
	return (table->text + list_field(table, 2 * index))
	           ?: pointer_at(table, table->functions_address + 2 * index * table->field_size);
}

uint32_t go_function_at(const struct go_table *table, uint64_t address)
{
	uint32_t low = 0, high = table->count + 1;
	while (low < high) {
		uint32_t middle = low + (high - low) / 2;
		if (start_of(table, middle) <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low && low <= table->count ? low - 1 : NO_ID;
}

static const char *name_at(const struct go_table *table, uint32_t offset)
{
	bool is_start = offset < table->names.size && (!offset || !table->names.data[offset - 1]);
	return is_start ? (const char *)table->names.data + offset : NULL;
}

/* `record` stands at the list of the function's data. */
static uint64_t find_inlined_calls(const struct go_table *table, struct cursor record)
{
	if (table->layout == GO_1_16) {
		uint64_t list = table->functions_address + (record.at - table->functions.data);
		return module_word(table, align_up(list, table->word_size), FUNCDATA_INLINED_CALLS);
	}
	cursor_take_array(&record, FUNCDATA_INLINED_CALLS, 4);
	uint32_t offset = cursor_u32(&record);
	return table->funcdata && !record.overrun && offset != UINT32_MAX ? table->funcdata + offset
	                                                                  : 0;
}

struct error *go_function_get(const struct go_table *table, uint32_t index,
                              struct go_function *function)
{
	struct cursor record = elf_cursor(table->file, table->functions);
	cursor_take(&record, list_field(table, 2 * (uint64_t)index + 1));
	cursor_take(&record, table->field_size); /* the start, again */
	*function = (struct go_function){start_of(table, index), start_of(table, index + 1),
	                                 .name = name_at(table, cursor_u32(&record))};
	cursor_u64(&record); /* the size of its arguments, and where it runs deferred calls */
	for (enum go_property property = GO_FRAME_SIZE; property <= GO_LINE; property++)
		function->properties[property] = cursor_u32(&record);
	uint32_t pcdata_count = cursor_u32(&record);
	function->first_file = cursor_u32(&record);
	cursor_take(&record, table->layout == GO_1_20 ? 7 : 3); /* its first line; kind and flags */
	uint8_t funcdata_count = cursor_u8(&record);
	const uint8_t *pcdata = cursor_take_array(&record, pcdata_count, 4);
	if (record.overrun || !function->name || function->end < function->start)
		return error_at(table->file->path,
		                offset_in_file(table, table->functions.data) +
		                    2 * (uint64_t)index * table->field_size,
		                "function %u of Go's table is malformed", index);
	if (pcdata_count > PCDATA_INLINED_CALL && funcdata_count > FUNCDATA_INLINED_CALLS) {
		function->properties[GO_INLINED_CALL] =
		    load_u32(pcdata + (size_t)4 * PCDATA_INLINED_CALL, table->file->swap);
		function->inlined_calls = find_inlined_calls(table, record);
	}
	return NULL;
}

go_steps go_property_steps(const struct go_table *table, const struct go_function *function,
                           enum go_property property)
{
	go_steps steps = {0};
	struct cursor cursor =
	    elf_cursor(table->file, tail(table->properties, function->properties[property]));
	uint64_t address = function->start;
	uint32_t value = NO_ID;
	while (function->properties[property] && address < function->end) {
		/* The change has its sign in the lowest bit. Only the first can be 0. */
		uint32_t change = cursor_uleb(&cursor), length = cursor_uleb(&cursor);
		if (cursor.overrun || (!change && steps.count))
			break;
		value += -(change & 1) ^ change >> 1;
		vec_push(&steps, (struct sort_pair){address, value});
		address += MIN((uint64_t)length * table->instruction_size, function->end - address);
	}
	vec_push(&steps, (struct sort_pair){address, NO_ID});
	return steps;
}

uint32_t go_value_at(const go_steps *steps, uint64_t address)
{
	size_t before = count_at_most(steps->items, steps->count, sizeof *steps->items, address);
	return before ? steps->items[before - 1].value : NO_ID;
}

const char *go_file_name(const struct go_table *table, const struct go_function *function,
                         uint32_t number)
{
	struct cursor unit = elf_cursor(table->file, table->units);
	cursor_take_array(&unit, (uint64_t)function->first_file + number, 4);
	struct cursor file = elf_cursor(table->file, tail(table->files, cursor_u32(&unit)));
	const char *name = cursor_string(&file);
	return unit.overrun || !*name ? NULL : name;
}

bool go_inlined_call_get(const struct go_table *table, const struct go_function *function,
                         uint32_t number, struct go_inlined_call *call)
{
	bool is_short = table->layout == GO_1_20;
	struct bytes list;
	if (!function->inlined_calls || !elf_bytes_at(table->file, function->inlined_calls, &list))
		return false;
	struct cursor entry = elf_cursor(table->file, list);
	cursor_take_array(&entry, number, is_short ? 16 : 20);
	cursor_take(&entry, is_short ? 4 : 12); /* its kind; formerly also its parent and position */
	call->name = name_at(table, cursor_u32(&entry));
	call->site = function->start + cursor_u32(&entry);
	return !entry.overrun && call->name && call->site < function->end;
}

/*
 * Reads the headers and root entries of units, and finds the other files that their entries may lie
 * in. The indexes of a .dwp file say where each unit's part of each section is.
 */
#include "image/dwarf/unit.h"

#include "base/sort.h"
#include "image/dwarf/debug_info.h"
#include "image/dwarf/entry.h"
#include "image/dwarf/file.h"
#include "image/elf/sparse_content.h"

#include <inttypes.h>

/* Returns the cause of a fault, or NULL. */
static const char *read_abbreviation(struct cursor *cursor, struct dwarf_format format,
                                     struct abbreviation *abbreviation)
{
	abbreviation->tag = dwarf_uleb(cursor);
	abbreviation->has_children = cursor_u8(cursor);
	abbreviation->specifications = cursor->at;
	for (;;) {
		uint64_t name = dwarf_uleb(cursor), form = dwarf_uleb(cursor);
		if (cursor->overrun)
			return "runs past the end of the section";
		if (!name && !form)
			return NULL;
		if (form == DW_FORM_implicit_const)
			cursor_sleb(cursor);
		int size = form_size(form, format);
		if (size == FORM_UNKNOWN)
			return "has an unknown form";
		if (++abbreviation->attribute_count > MAX_ATTRIBUTES)
			return "has too many attributes";
		bool varies = size == FORM_SIZE_VARIES || abbreviation->size == FORM_SIZE_VARIES;
		abbreviation->size = varies ? FORM_SIZE_VARIES : abbreviation->size + size;
	}
}

static void parse_table(void *argument)
{
	struct abbreviations *table = argument;
	struct cursor cursor = dwarf_cursor(table->file, DEBUG_ABBREV, table->offset);
	const uint8_t *start = cursor.at;
	table->section_end = cursor.end;
	bool sorted = true;
	for (;;) {
		uint64_t offset = table->offset + (cursor.at - start);
		struct abbreviation abbreviation = {.code = dwarf_uleb(&cursor)};
		if (!abbreviation.code)
			break;
		const char *fault = read_abbreviation(&cursor, table->format, &abbreviation);
		if (fault) {
			dwarf_damaged(table->file, DEBUG_ABBREV, offset, "abbreviation %" PRIu64 " %s",
			              abbreviation.code, fault);
			break;
		}
		sorted &= !table->by_code.count || vec_last(&table->by_code)->code < abbreviation.code;
		vec_push(&table->by_code, abbreviation);
	}
	if (!sorted)
		vec_sort(&table->by_code, compare_u64);
}

static struct abbreviations *find_or_add(struct dwarf_file *file, uint64_t offset,
                                         struct dwarf_format format)
{
	LOCK_SCOPE(&file->lock);
	uint64_t key[] = {offset, format.version << 16 | format.address_size << 8 | format.offset_size};
	uint64_t *slot = key_table_at(&file->abbreviation_tables, key);
	if (!*slot) {
		struct abbreviations *table = NEW(struct abbreviations);
		*table = (struct abbreviations){.file = file, .offset = offset, .format = format};
		*slot = (uintptr_t)table;
	}
	return (struct abbreviations *)(uintptr_t)*slot;
}

/* Units that name the same table share it. A damaged table ends before the damage. */
static const struct abbreviations *abbreviations_at(struct dwarf_file *file, uint64_t offset,
                                                    struct dwarf_format format)
{
	struct abbreviations *table = find_or_add(file, offset, format);
	once_run(&table->parsed, parse_table, table);
	return table;
}

void abbreviations_free_all(struct dwarf_file *file)
{
	for (uint32_t id = 0; id < file->abbreviation_tables.count; id++) {
		struct abbreviations *table =
		    (struct abbreviations *)(uintptr_t)*key_table_values(&file->abbreviation_tables, id);
		vec_free(&table->by_code);
		free(table);
	}
	key_table_free(&file->abbreviation_tables);
}

const struct abbreviation *abbreviations_search(const struct abbreviations *table, uint64_t code)
{
	const struct abbreviation *items = table->by_code.items;
	size_t after = count_at_most(items, table->by_code.count, sizeof *items, code);
	return after && items[after - 1].code == code ? &items[after - 1] : NULL;
}

/* The columns of GNU's index (version 2) and DWARF 5's, where they matter here. */
enum column {
	COLUMN_INFO = 1,
	COLUMN_TYPES = 2,
	COLUMN_ABBREV = 3,
	COLUMN_LOCATIONS = 5,
	COLUMN_STR_OFFSETS = 6,
	COLUMN_RNGLISTS = 8,
	COLUMN_LIMIT
};

static bool place_unit(struct dwarf_file *file, uint64_t id, const uint64_t *offsets, bool in_types)
{
	size_t first = in_types ? file->info_unit_count : 0;
	size_t count = in_types ? file->units.count - first : file->info_unit_count;
	if (!count)
		return false;
	struct dwarf_unit *units = file->units.items + first;
	uint64_t offset = offsets[in_types ? COLUMN_TYPES : COLUMN_INFO];
	size_t after = count_at_most(units, count, sizeof *units, offset);
	if (!after || units[after - 1].offset != offset)
		return false;
	struct dwarf_unit *unit = &units[after - 1];
	unit->id = id;
	unit->abbrev_base += offsets[COLUMN_ABBREV];
	unit->str_offsets_base += offsets[COLUMN_STR_OFFSETS];
	unit->loclists_base += offsets[COLUMN_LOCATIONS];
	unit->loc_base = offsets[COLUMN_LOCATIONS];
	unit->rnglists_base += offsets[COLUMN_RNGLISTS];
	return true;
}

/* Returns the cause of a fault, or NULL. */
static const char *apply_index(struct dwarf_file *file, struct cursor cursor)
{
	cursor_u32(&cursor); /* the version */
	uint32_t columns = cursor_u32(&cursor), rows = cursor_u32(&cursor), slots = cursor_u32(&cursor);
	if (columns > COLUMN_LIMIT)
		return "the index has too many columns";
	const uint8_t *ids = cursor_take_array(&cursor, slots, 8);
	const uint8_t *row_numbers = cursor_take_array(&cursor, slots, 4);
	/* Row 0 names the columns. */
	const uint8_t *table = cursor_take_array(&cursor, (rows + UINT64_C(1)) * columns, 4);
	if (cursor.overrun)
		return "the index runs past the end of the section";

	for (size_t slot = 0; slot < slots; slot++) {
		size_t row = load_u32(row_numbers + 4 * slot, file->swap);
		if (!row)
			continue;
		if (row > rows)
			return "the index names a row that it does not have";
		uint64_t offsets[COLUMN_LIMIT] = {0};
		bool in_types = false;
		for (size_t i = 0; i < columns; i++) {
			uint32_t column = load_u32(table + 4 * i, file->swap);
			in_types |= column == COLUMN_TYPES;
			if (column < COLUMN_LIMIT)
				offsets[column] = load_u32(table + 4 * (row * columns + i), file->swap);
		}
		if (!place_unit(file, load_u64(ids + 8 * slot, file->swap), offsets, in_types))
			return "the index names an offset where no unit starts";
	}
	return NULL;
}

/* Gives the listed units their ids and section bases. False if the file is no package. */
static bool package_apply_indexes(struct dwarf_file *file)
{
	for (enum dwarf_section id = DEBUG_CU_INDEX; id <= DEBUG_TU_INDEX; id++) {
		struct cursor cursor = dwarf_cursor(file, id, 0);
		const char *fault = cursor_left(&cursor) ? apply_index(file, cursor) : NULL;
		if (fault)
			dwarf_damaged(file, id, 0, "%s", fault);
	}
	return dwarf_section(file, DEBUG_CU_INDEX).size;
}

/* Returns the cause of a fault, or NULL. */
static const char *read_header(struct cursor *cursor, struct dwarf_unit *unit)
{
	struct dwarf_format *format = &unit->format;
	format->version = cursor_u16(cursor);
	if (format->version < 2 || format->version > 5)
		return "the unit's DWARF version is not 2 to 5";
	if (format->version == 5) {
		unit->type = cursor_u8(cursor);
		format->address_size = cursor_u8(cursor);
		unit->abbrev_base = dwarf_number(cursor, format->offset_size);
	} else {
		unit->type = unit->section == DEBUG_TYPES ? DW_UT_type : DW_UT_compile;
		unit->abbrev_base = dwarf_number(cursor, format->offset_size);
		format->address_size = cursor_u8(cursor);
	}
	if (unit_is_type_unit(unit) || unit->type == DW_UT_skeleton ||
	    unit->type == DW_UT_split_compile)
		unit->id = cursor_u64(cursor);
	if (unit_is_type_unit(unit))
		unit->type_offset = dwarf_number(cursor, format->offset_size);
	if (cursor->overrun)
		return "the unit is shorter than its header";
	if (unit->type < DW_UT_compile || unit->type > DW_UT_split_type)
		return "the unit's type is unknown";
	if (format->address_size != 4 && format->address_size != 8)
		return "the unit's address size is not 4 or 8";
	unit->header_size = cursor->at - unit->bytes.data;
	return NULL;
}

/* A split unit does not say where its tables start: they follow their sections' headers. */
static void skip_table_headers(struct dwarf_unit *unit)
{
	unsigned length_size = unit->format.offset_size == 8 ? 12 : 4;
	unit->str_offsets_base = length_size + 4;
	unit->rnglists_base = unit->loclists_base = length_size + 8;
}

static void list_section(struct dwarf_file *file, enum dwarf_section section)
{
	struct cursor cursor = dwarf_cursor(file, section, 0);
	for (const uint8_t *first = cursor.at; cursor_left(&cursor);) {
		const uint8_t *start = cursor.at;
		struct dwarf_unit unit = {.offset = start - first, .file = file, .section = section};
		struct cursor content = dwarf_take_contribution(&cursor, &unit.format.offset_size);
		unit.bytes = (struct bytes){start, cursor.at - start};
		if (!cursor.overrun && !cursor_left(&content))
			continue; /* padding */
		const char *fault = cursor.overrun ? "the unit runs past the end of the section"
		                                   : read_header(&content, &unit);
		if (fault) {
			dwarf_damaged(file, section, unit.offset, "%s", fault);
			continue;
		}
		if (file->is_split && unit.format.version == 5)
			skip_table_headers(&unit);
		vec_push(&file->units, unit);
	}
}

static void list_units(void *argument)
{
	struct dwarf_file *file = argument;
	list_section(file, DEBUG_INFO);
	file->info_unit_count = file->units.count;
	list_section(file, DEBUG_TYPES);
	bool is_package = file->is_split && package_apply_indexes(file);
	vec_each (unit, &file->units) {
		if (file->is_split && !is_package && unit->format.version < 5)
			unit_open(unit); /* its id is in its root entry */
		if (!file->is_split && !unit_is_type_unit(unit))
			continue;
		uint64_t key[] = {unit_is_type_unit(unit), unit->id};
		*key_table_at(&file->units_by_id, key) = unit - file->units.items;
	}
}

void dwarf_list_units(struct dwarf_file *file)
{
	once_run(&file->units_listed, list_units, file);
}

struct dwarf_unit *dwarf_unit_at(struct dwarf_file *file, uint64_t offset)
{
	dwarf_list_units(file);
	struct dwarf_unit *units = file->units.items;
	size_t after = count_at_most(units, file->info_unit_count, sizeof *units, offset);
	if (!after || offset - units[after - 1].offset >= units[after - 1].bytes.size)
		return NULL;
	return &units[after - 1];
}

struct dwarf_unit *dwarf_unit_by_id(struct dwarf_file *file, bool is_type_unit, uint64_t id)
{
	dwarf_list_units(file);
	uint32_t row = key_table_find(&file->units_by_id, (uint64_t[]){is_type_unit, id});
	return row == NO_ID ? NULL : &file->units.items[*key_table_values(&file->units_by_id, row)];
}

/* What the root entry says that a split unit takes from its skeleton or its package. */
static void read_bases(struct dwarf_unit *unit, const struct entry *root)
{
	unit->str_offsets_base = entry_number(root, DW_AT_str_offsets_base, 0);
	unit->addr_base =
	    entry_number(root, DW_AT_addr_base, entry_number(root, DW_AT_GNU_addr_base, 0));
	unit->rnglists_base = entry_number(root, DW_AT_rnglists_base, 0);
	unit->loclists_base = entry_number(root, DW_AT_loclists_base, 0);
	unit->split_ranges_base = entry_number(root, DW_AT_GNU_ranges_base, 0);
	entry_address(root, DW_AT_low_pc, &unit->base_address);
	unit->has_lines = entry_attribute(root, DW_AT_stmt_list);
	unit->line_offset = entry_number(root, DW_AT_stmt_list, 0);
	unit->folder = entry_string(root, DW_AT_comp_dir);
	unit->dwo_name = entry_string(root, DW_AT_dwo_name) ?: entry_string(root, DW_AT_GNU_dwo_name);
}

static void open_unit(void *argument)
{
	struct dwarf_unit *unit = argument;
	unit->abbreviations = abbreviations_at(unit->file, unit->abbrev_base, unit->format);
	struct entry root;
	if (!entry_read_opened(unit, unit->header_size, &root))
		return;
	unit->language = entry_number(&root, DW_AT_language, 0);
	if (entry_attribute(&root, DW_AT_GNU_dwo_id))
		unit->id = entry_number(&root, DW_AT_GNU_dwo_id, 0);
	if (!unit->file->is_split)
		read_bases(unit, &root);
}

void unit_open(struct dwarf_unit *unit)
{
	once_run(&unit->opened, open_unit, unit);
}

static void load_unit(void *argument)
{
	struct dwarf_unit *unit = argument;
	if (unit->file->sparse_info && unit->section == DEBUG_INFO)
		sparse_content_load(unit->file->sparse_info, unit->offset, unit->bytes.size);
}

void unit_load(struct dwarf_unit *unit)
{
	once_run(&unit->loaded, load_unit, unit);
}

void unit_damaged(struct dwarf_unit *unit, const char *fault)
{
	if (atomic_exchange(&unit->last_fault, fault) != fault)
		dwarf_damaged(unit->file, unit->section, unit->offset, "the unit has %s", fault);
}

static bool read_table_entry(struct dwarf_file *file, enum dwarf_section section, uint64_t base,
                             uint64_t index, unsigned size, uint64_t *value)
{
	struct cursor cursor = dwarf_cursor(file, section, base);
	cursor_take_array(&cursor, index, size);
	*value = dwarf_number(&cursor, size);
	return !cursor.overrun;
}

uint64_t unit_address(struct dwarf_unit *unit, uint64_t index)
{
	const struct dwarf_unit *holder = unit_in_image(unit);
	uint64_t address;
	if (read_table_entry(holder->file, DEBUG_ADDR, holder->addr_base, index,
	                     unit->format.address_size, &address))
		return address;
	unit_damaged(unit, "an address index outside .debug_addr");
	return UINT64_MAX;
}

static const char *string_at(struct dwarf_unit *unit, struct dwarf_file *file,
                             enum dwarf_section section, uint64_t offset)
{
	if (!file)
		return NULL;
	struct cursor cursor = dwarf_cursor(file, section, offset);
	const char *text = cursor_string(&cursor);
	if (!cursor.overrun)
		return text;
	unit_damaged(unit, "a string offset outside its string section");
	return NULL;
}

const char *unit_string(struct dwarf_unit *unit, const struct attribute *attribute)
{
	uint64_t offset = attribute->number;
	switch (attribute->form) {
	case DW_FORM_string:
		return (const char *)attribute->data;
	case DW_FORM_strp:
		return string_at(unit, unit->file, DEBUG_STR, offset);
	case DW_FORM_line_strp:
		return string_at(unit, unit->file, DEBUG_LINE_STR, offset);
	case DW_FORM_strp_sup:
	case DW_FORM_GNU_strp_alt:
		return string_at(unit, dwarf_alt_file(unit->file), DEBUG_STR, offset);
	case DW_FORM_strx:
	case DW_FORM_strx1:
	case DW_FORM_strx2:
	case DW_FORM_strx3:
	case DW_FORM_strx4:
	case DW_FORM_GNU_str_index:
		if (read_table_entry(unit->file, DEBUG_STR_OFFSETS, unit->str_offsets_base,
		                     attribute->number, unit->format.offset_size, &offset))
			return string_at(unit, unit->file, DEBUG_STR, offset);
		unit_damaged(unit, "a string index outside .debug_str_offsets");
		return NULL;
	default:
		return NULL;
	}
}

bool dwarf_names_alt_file(const struct dwarf_file *file)
{
	return elf_section_named(file->elf, ".gnu_debugaltlink") ||
	       elf_section_named(file->elf, ".debug_sup");
}

/* GNU's link ends in a build id; DWARF 5's has a checksum of no stated kind. */
static const char *read_alt_link(struct dwarf_file *file, struct build_id *id)
{
	struct elf_section *gnu = elf_section_named(file->elf, ".gnu_debugaltlink");
	struct bytes bytes = {0};
	runtime_say_error(
	    file->owner->runtime, SEVERITY_DAMAGE,
	    elf_section_bytes(file->elf, gnu ?: elf_section_named(file->elf, ".debug_sup"), &bytes));
	struct cursor cursor = cursor_over(bytes, file->swap);
	if (!gnu)
		cursor_take(&cursor, 3); /* the version, and whether this is the supplement */
	const char *path = cursor_string(&cursor);
	if (gnu)
		*id = build_id_from(cursor_bytes(&cursor, cursor_left(&cursor)));
	return cursor.overrun ? NULL : path;
}

static void open_alt(void *argument)
{
	struct dwarf_file *file = argument;
	struct debug_info *info = file->owner;
	struct build_id id = {0};
	const char *path = file == info->main ? read_alt_link(file, &id) : NULL;
	if (!path) {
		dwarf_damaged(file, DEBUG_INFO, 0, "entries refer to a shared file, but none is named");
		return;
	}
	const struct elf_file *elf = image_find_related_file(info->image, path, id.size ? &id : NULL);
	if (elf)
		file->alt = dwarf_file_new(info, elf, false);
	else
		runtime_say(info->runtime, SEVERITY_WARNING,
		            "%s: its shared debug file %s is missing or of another build, so some inlined "
		            "functions and types have no names; install the whole debug package",
		            file->elf->path, path);
}

struct dwarf_file *dwarf_alt_file(struct dwarf_file *file)
{
	once_run(&file->alt_opened, open_alt, file);
	return file->alt;
}

static struct dwarf_file *open_split_file(struct debug_info *info, const char *path)
{
	const struct elf_file *elf = image_find_related_file(info->image, path, NULL);
	return elf ? dwarf_file_new(info, elf, true) : NULL;
}

static void open_package(void *argument)
{
	struct debug_info *info = argument;
	const char *binaries[] = {image_identity(info->image)->name, info->main->elf->path};
	for (size_t i = 0; i < ARRAY_COUNT(binaries) && !info->package; i++) {
		AUTO_FREE char *path = xasprintf("%s.dwp", binaries[i]);
		info->package = open_split_file(info, path);
	}
}

static struct dwarf_unit *find_in_dwo(const struct dwarf_unit *skeleton)
{
	struct debug_info *info = skeleton->file->owner;
	bool is_relative = skeleton->folder && skeleton->dwo_name[0] != '/';
	AUTO_FREE char *path = is_relative ? xasprintf("%s/%s", skeleton->folder, skeleton->dwo_name)
	                                   : xstrdup(skeleton->dwo_name);
	struct dwarf_file *file = open_split_file(info, path);
	if (!file && is_relative)
		file = open_split_file(info, skeleton->dwo_name);
	struct dwarf_unit *split = file ? dwarf_unit_by_id(file, false, skeleton->id) : NULL;
	if (split)
		return split;
	runtime_say(info->runtime, SEVERITY_DETAIL, "%s: %s", path,
	            file ? "is of another build" : "not found");
	runtime_say(
	    info->runtime, SEVERITY_WARNING,
	    "%s: some of its .dwo files are missing or of another build, so their inlined calls "
	    "and types are unknown; put them or a .dwp beside it (-v lists them)",
	    skeleton->file->elf->path);
	return NULL;
}

static void find_split(void *argument)
{
	struct dwarf_unit *skeleton = argument, *split = NULL, *unclaimed = NULL;
	struct debug_info *info = skeleton->file->owner;
	once_run(&info->package_opened, open_package, info);
	if (info->package)
		split = dwarf_unit_by_id(info->package, false, skeleton->id);
	split = split ?: find_in_dwo(skeleton);
	if (split && atomic_compare_exchange_strong(&split->skeleton, &unclaimed, skeleton))
		skeleton->split = split;
}

struct dwarf_unit *unit_with_entries(struct dwarf_unit *unit)
{
	unit_open(unit);
	if (!unit->dwo_name)
		return unit;
	once_run(&unit->split_found, find_split, unit);
	return unit->split ?: unit;
}

#include "image/dwarf/unit.h"

#include "base/sort.h"
#include "image/dwarf/companions.h"
#include "image/dwarf/entry.h"
#include "image/dwarf/package.h"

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

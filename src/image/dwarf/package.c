#include "image/dwarf/package.h"

#include "base/sort.h"
#include "image/dwarf/unit.h"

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

bool package_apply_indexes(struct dwarf_file *file)
{
	for (enum dwarf_section id = DEBUG_CU_INDEX; id <= DEBUG_TU_INDEX; id++) {
		struct cursor cursor = dwarf_cursor(file, id, 0);
		const char *fault = cursor_left(&cursor) ? apply_index(file, cursor) : NULL;
		if (fault)
			dwarf_damaged(file, id, 0, "%s", fault);
	}
	return dwarf_section(file, DEBUG_CU_INDEX).size;
}

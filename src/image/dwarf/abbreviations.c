#include "image/dwarf/abbreviations.h"

#include "base/sort.h"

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

const struct abbreviations *abbreviations_at(struct dwarf_file *file, uint64_t offset,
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

/* The tables that give the tag and the attribute forms of a unit's entries. */
#pragma once

#include "image/dwarf/file.h"

enum {
	MAX_ATTRIBUTES = 48 /* of one entry; compilers give up to about 20 */
};

struct abbreviation {
	uint64_t code;
	const uint8_t *specifications; /* checked pairs of name and form */
	uint32_t tag;
	int16_t size; /* of all the values, or FORM_SIZE_VARIES */
	uint8_t attribute_count;
	bool has_children;
};

struct abbreviations {
	struct dwarf_file *file;
	uint64_t offset;
	struct dwarf_format format;
	struct once parsed;
	const uint8_t *section_end;
	VEC(struct abbreviation) by_code;
};

/* Shared by the units that name the same table. Of a damaged one, the part before the damage. */
const struct abbreviations *abbreviations_at(struct dwarf_file *file, uint64_t offset,
                                             struct dwarf_format format);
void abbreviations_free_all(struct dwarf_file *file);

const struct abbreviation *abbreviations_search(const struct abbreviations *table, uint64_t code);

/* NULL if there is none. */
static inline const struct abbreviation *abbreviations_find(const struct abbreviations *table,
                                                            uint64_t code)
{
	if (LIKELY(code - 1 < table->by_code.count && table->by_code.items[code - 1].code == code))
		return &table->by_code.items[code - 1];
	return abbreviations_search(table, code);
}

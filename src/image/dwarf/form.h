/* The encodings of attribute values, which entries and line table headers share. */
#pragma once

#include "base/cursor.h"

#include <dwarf.h>

/* The sizes of values depend on these. */
struct dwarf_format {
	uint16_t version;
	uint8_t address_size, offset_size;
};

struct attribute {
	uint32_t name, form; /* DW_AT_*, DW_FORM_* */
	uint64_t number;     /* the value, index or offset; for a block, its size */
	const uint8_t *data; /* of a block, or of a string that is stored in place; else NULL */
};

static inline uint64_t dwarf_uleb(struct cursor *cursor)
{
	if (LIKELY(cursor->at < cursor->end && *cursor->at < 0x80))
		return *cursor->at++;
	return cursor_uleb(cursor);
}

/* An unsigned number of 0 to 8 bytes. */
uint64_t dwarf_number(struct cursor *cursor, unsigned size);

/* Steps over a unit or table that begins with its length, and returns a cursor over the rest. */
struct cursor dwarf_take_contribution(struct cursor *cursor, uint8_t *offset_size);

enum {
	FORM_SIZE_VARIES = -1,
	FORM_UNKNOWN = -2
};

/* Returns a size in bytes, or one of the two values above. */
int form_size(uint64_t form, struct dwarf_format format);

/* Reads a value in `attribute->form`. An unknown form fails the cursor. */
void form_read(struct cursor *cursor, struct dwarf_format format, struct attribute *attribute);

bool form_is_constant(unsigned form);

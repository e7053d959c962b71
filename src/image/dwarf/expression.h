/* The location expressions that come to a base plus a constant. Others count as unknown. */
#pragma once

#include "image/dwarf/unit.h"

/* A base is a DWARF register number or one of these. */
enum {
	BASE_IMAGE = -1, /* the offset is an address */
	BASE_FRAME = -2, /* the function's frame base */
	BASE_CFA = -3,
	BASE_UNKNOWN = -4,
};

/* A location says where a variable, or one piece of it, is. */
struct location {
	int32_t base;
	bool is_value; /* base plus offset is what it holds, not where it lies */
	uint64_t offset;
	uint64_t piece_start, piece_size; /* in the variable; the size is 0 for the whole */
};

/* Reads the next piece. Begin with a zeroed location; false at the end or at what is not known. */
bool expression_next_piece(struct dwarf_unit *unit, struct cursor *expression,
                           struct location *location);

/* Returns false unless the expression only adds a constant to the object's address. */
bool expression_member_offset(struct dwarf_unit *unit, struct bytes expression, uint64_t *offset);

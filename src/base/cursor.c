#include "base/cursor.h"

static uint64_t read_leb(struct cursor *cursor, unsigned *width)
{
	uint64_t value = 0;
	uint8_t byte;
	*width = 0;
	do {
		byte = cursor_u8(cursor);
		if (*width < 64) {
			value |= (uint64_t)(byte & 0x7f) << *width;
			*width += 7;
		}
	} while (byte & 0x80);
	return value;
}

uint64_t cursor_uleb(struct cursor *cursor)
{
	unsigned width;
	return read_leb(cursor, &width);
}

int64_t cursor_sleb(struct cursor *cursor)
{
	unsigned width;
	uint64_t value = read_leb(cursor, &width);
	return sign_extend(value, MIN(width, 64));
}

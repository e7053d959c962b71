#include "table/cell.h"

#include "base/text.h"

#include <inttypes.h>

const char *look_escape(enum look look)
{
	static const char *const escapes[LOOK_COUNT] = {[LOOK_FAINT] = "\033[2m",
	                                                [LOOK_HOT] = "\033[31m",
	                                                [LOOK_WARM] = "\033[32m",
	                                                [LOOK_ADDRESS] = "\033[35m",
	                                                [LOOK_STRUCTURE] = "\033[34m"};
	return escapes[look];
}

void cell_format(const struct cell *cell, struct strbuf *text)
{
	if (cell->text) {
		strbuf_puts_visible(text, cell->text);
	} else if (cell->type == CELL_COUNT) {
		strbuf_decimal(text, cell->count, 0, ' ');
	} else if (cell->type == CELL_INTEGER) {
		strbuf_printf(text, "%" PRId64, cell->integer);
	} else if (cell->type == CELL_ADDRESS) {
		strbuf_puts(text, "0x");
		strbuf_hex(text, cell->address, 0, ' ');
	} else if (cell->type >= CELL_REAL) {
		if (cell->decimals == 2)
			strbuf_two_decimals(text, cell->real, 0);
		else
			strbuf_printf(text, "%.*f", cell->decimals, cell->real);
		strbuf_repeat(text, '%', cell->type == CELL_PERCENT);
	}
}

void cell_put(struct cell cell, int width, bool color, struct strbuf *text)
{
	const char *escape = color ? look_escape(cell.look) : NULL;
	strbuf_puts(text, escape ?: "");
	size_t start = text->size;
	cell_format(&cell, text);
	strbuf_align_right(text, start, width);
	strbuf_puts(text, escape ? LOOK_END : "");
}

/*
 * One line of the screen, as characters with a look each. Whatever goes in comes out harmless: a
 * control character, or one that the locale cannot show, is spelled out.
 */
#pragma once

#include "base/vec.h"
#include "table/cell.h"

#include <wchar.h>

struct glyph {
	wchar_t character;
	uint8_t width, look;
	bool is_reversed;
};

/* A zeroed one is empty. */
struct line {
	VEC(struct glyph) glyphs;
	int width; /* in columns */
	bool is_highlighted;
	bool heads_columns; /* above the rows: it scrolls sideways with them, and not only to its end */
};

typedef VEC(struct line) line_vec;

/* The text is UTF-8, and may be untrusted. */
void line_puts(struct line *line, enum look look, const char *text);
void line_printf(struct line *line, enum look look, const char *format, ...) PRINTF_LIKE(3);

/* Adds spaces up to that column. */
void line_pad(struct line *line, int column);

/* Gives every character from that column on one look. */
void line_restyle(struct line *line, int column, enum look look);

/* Swaps the colours of every character from that column on. */
void line_reverse(struct line *line, int column);

/* Takes off the characters that reach past that width. */
void line_cut(struct line *line, int width);

/* Appends the characters in the locale's encoding, without the spaces at the end. */
void line_to_text(const struct line *line, struct strbuf *text);

/* Appends an empty line for the headings of columns. */
struct line *lines_add_headings(line_vec *lines);

void line_free(struct line *line);
void lines_free(line_vec *lines);

/* Appends a line for each of the text's, broken at spaces to fit `width` unless that is 0. */
void lines_add_text(line_vec *lines, enum look look, const char *text, int width);

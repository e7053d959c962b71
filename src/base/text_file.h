/* Text as people save it: with a byte-order mark, any line ending and stray spaces. */
#pragma once

#include "base/cursor.h"
#include "base/file.h"

/* Returns the text without the byte-order mark of UTF-8, if it starts with one. */
struct bytes skip_byte_order_mark(struct bytes text);

/* Takes a line and its ending off `rest`. As for compilers, that is LF, CRLF or a lone CR. */
struct bytes text_take_line(struct cursor *rest, bool *has_ending);

/* A line that is not blank, without the spaces around it. It ends in NUL and may be changed. */
struct text_line {
	char *text;
	size_t size;
	uint64_t number, offset;
};

typedef void text_line_taker(void *context, struct text_line line);

/*
 * Gives each line to `take`, holding little of the file at once. Lines with NUL bytes, as UTF-16
 * has, are left out and make an error.
 */
struct error *text_file_read(const char *path, size_t limit, text_line_taker *take, void *context)
    MUST_CHECK;

/* Reads text from memory as text_file_read does, and takes it over. */
struct error *text_read(const char *path, struct strbuf text, text_line_taker *take, void *context)
    MUST_CHECK;

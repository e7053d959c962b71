/* Writes a table as text, in the layout of perf's reports. */
#pragma once

#include "table/table.h"

/* One thread's writer. Set the first members and zero the rest. */
struct table_text {
	const struct table *table;
	struct strbuf *out;
	const char *separator; /* NULL for two spaces between columns */
	bool color;
	bool colors_only_values; /* a cell's colour leaves out its padding */
	bool pads_last_title;
	struct strbuf scratch;
};

void table_text_free(struct table_text *writer);

enum title_line {
	TITLES_UPPER,
	TITLES_MAIN,
	TITLES_RULE,
};

/* Appends one line of the heading, with nothing before or after it. */
void table_put_titles(struct table_text *writer, enum title_line line);

/* Appends the lines of the heading as comments. A separator leaves out the rule. */
void table_put_heading(struct table_text *writer);

/* Appends a row with its newline. Without a separator it starts under the heading's first title. */
void table_put_row(struct table_text *writer, size_t row);
void table_put_rows(struct table_text *writer);

/* Appends one column of a row, for a layout that arranges them itself. */
void table_put_cell(struct table_text *writer, const struct table_column *column, size_t row,
                    bool ends_line);

/* What stands between two columns. */
static inline const char *table_gap(const struct table_text *writer)
{
	return writer->separator ?: "  ";
}

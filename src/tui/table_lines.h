/* Writes a table as lines of the browser. */
#pragma once

#include "table/table.h"
#include "tui/line.h"

/* How many columns of the screen a text takes, for table_fit_rows. */
int screen_width(const char *text);

/* Appends a cell, right-aligned in `width` columns. */
void line_put_cell(struct line *line, struct cell cell, int width);

/* These leave a gap after each column. A blank cell in a column that fits takes no room. */
void line_put_title(struct line *line, const struct table_column *column);
void line_put_row(struct line *line, const struct table *table, size_t row);

/* These show a whole table as its text does: the upper and main titles, and a row under them. */
void lines_add_titles(line_vec *lines, const struct table *table);
void line_put_indented_row(struct line *line, const struct table *table, size_t row);

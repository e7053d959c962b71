#include "table/text.h"

#include "base/text.h"

void table_text_free(struct table_text *writer)
{
	strbuf_free(&writer->scratch);
}

/* The next column that text shows, from this one on; or NULL. */
static const struct table_column *shown_from(const struct table *table,
                                             const struct table_column *column)
{
	for (; column < table->columns.items + table->columns.count; column++)
		if (column->title)
			return column;
	return NULL;
}

static const char *gap_before(const struct table_text *writer, const struct table_column *column)
{
	return column->flags & COLUMN_NO_GAP && !writer->separator ? "" : table_gap(writer);
}

static void clip(struct strbuf *out, size_t start, const struct table_column *column)
{
	while (column->flags & COLUMN_CLIPS && out->size - start > (size_t)column->width)
		strbuf_drop_character(out);
}

/* Returns the last column that the title covers. */
static const struct table_column *put_upper_title(struct table_text *writer,
                                                  const struct table_column *column)
{
	const struct table_column *last = column, *next;
	int width = column->width;
	for (; (next = shown_from(writer->table, last + 1)) && next->flags & COLUMN_CONTINUES;
	     last = next)
		width += (int)strlen(gap_before(writer, next)) + next->width;
	int dashes = last == column ? 0 : width - (int)strlen(column->upper);
	strbuf_repeat(writer->out, '-', dashes / 2);
	strbuf_printf(writer->out, "%*s", last == column ? width : 0, column->upper ?: "");
	strbuf_repeat(writer->out, '-', dashes - dashes / 2);
	return last;
}

static void put_title(struct table_text *writer, const struct table_column *column)
{
	struct strbuf *out = writer->out;
	size_t start = out->size;
	strbuf_puts_visible(out, column->title);
	clip(out, start, column);
	if (!(column->flags & COLUMN_TITLE_LEFT))
		strbuf_align_right(out, start, column->width);
	else if (writer->pads_last_title || shown_from(writer->table, column + 1))
		strbuf_repeat(out, ' ', column->width - (ptrdiff_t)(out->size - start));
}

void table_put_titles(struct table_text *writer, enum title_line line)
{
	const struct table *table = writer->table;
	const struct table_column *first = shown_from(table, table->columns.items);
	for (const struct table_column *column = first; column;
	     column = shown_from(table, column + 1)) {
		strbuf_puts(writer->out, column == first ? "" : gap_before(writer, column));
		if (line == TITLES_UPPER)
			column = put_upper_title(writer, column);
		else if (line == TITLES_MAIN)
			put_title(writer, column);
		else
			strbuf_repeat(writer->out, '.', column->width);
	}
}

void table_put_heading(struct table_text *writer)
{
	enum title_line first = TITLES_MAIN;
	vec_each (column, &writer->table->columns)
		first = column->title && column->upper ? TITLES_UPPER : first;
	for (enum title_line line = first; line <= (writer->separator ? TITLES_MAIN : TITLES_RULE);
	     line++) {
		strbuf_puts(writer->out, "# ");
		table_put_titles(writer, line);
		strbuf_puts(writer->out, line == TITLES_RULE ? "\n#\n" : "\n");
	}
}

/* Returns how many columns of the line the part took. */
static size_t put_part(struct table_text *writer, const struct table_column *column,
                       const struct cell *cell)
{
	struct strbuf *out = writer->out;
	bool is_spaced = column->flags & COLUMN_SPACED;
	const char *escape = writer->color ? look_escape(cell->look) : NULL;
	if (escape && !writer->colors_only_values)
		strbuf_puts(out, escape);
	size_t start = out->size;
	strbuf_repeat(out, ' ', is_spaced);
	cell_format(cell, out);
	clip(out, start, column);
	if (cell->type <= CELL_TEXT)
		strbuf_hide_separator(out, start + is_spaced, writer->separator);
	size_t size = out->size - start;
	if (column->parts || !(column->flags & COLUMN_LEFT))
		strbuf_align_right(out, start, column->parts ? column->part_width : column->width);
	size_t width = out->size - start;
	if (escape && writer->colors_only_values)
		strbuf_insert(out, out->size - size, escape);
	if (escape)
		strbuf_puts(out, LOOK_END);
	return width;
}

void table_put_cell(struct table_text *writer, const struct table_column *column, size_t row,
                    bool ends_line)
{
	size_t width = 0;
	for (int part = 0; part < MAX(column->parts, 1); part++) {
		struct cell cell = table_cell(writer->table, column, row, part, &writer->scratch);
		width += put_part(writer, column, &cell);
	}
	if (!ends_line || column->flags & COLUMN_PADS_LINE)
		strbuf_repeat(writer->out, ' ', column->width - (ptrdiff_t)width);
}

void table_put_row(struct table_text *writer, size_t row)
{
	const struct table *table = writer->table;
	const struct table_column *first = shown_from(table, table->columns.items), *next;
	for (const struct table_column *column = first; column; column = next) {
		next = shown_from(table, column + 1);
		if (column != first || !writer->separator)
			strbuf_puts(writer->out, gap_before(writer, column));
		table_put_cell(writer, column, row, !next);
	}
	strbuf_putc(writer->out, '\n');
}

void table_put_rows(struct table_text *writer)
{
	for (size_t row = 0; row < writer->table->row_count; row++)
		table_put_row(writer, row);
}

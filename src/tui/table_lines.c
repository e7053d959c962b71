#include "tui/table_lines.h"

#include "base/text.h"
#include "table/text.h"

enum {
	GAP = 2
};

int screen_width(const char *text)
{
	AUTO(line_free) struct line line = {0};
	line_puts(&line, LOOK_PLAIN, text);
	return line.width;
}

static void put_cell(struct line *line, const struct cell *cell, int least_width, int most_width)
{
	AUTO(strbuf_free) struct strbuf text = {0};
	cell_format(cell, &text);
	while (most_width && screen_width(strbuf_string(&text)) > most_width)
		strbuf_drop_character(&text);
	int room = least_width ? least_width - screen_width(strbuf_string(&text)) : 0;
	line_printf(line, cell->look, "%*s%s", MAX(room, 0), "", strbuf_string(&text));
}

void line_put_cell(struct line *line, struct cell cell, int width)
{
	put_cell(line, &cell, width, 0);
}

void line_put_title(struct line *line, const struct table_column *column)
{
	if (column->title)
		line_printf(line, LOOK_STRONG, "%*s%*s",
		            column->flags & COLUMN_TITLE_LEFT ? -column->width : column->width,
		            column->title, GAP, "");
}

void line_put_row(struct line *line, const struct table *table, size_t row)
{
	AUTO(strbuf_free) struct strbuf scratch = {0};
	vec_each (column, &table->columns) {
		int end = line->width + column->width;
		bool takes_room = false;
		for (int part = 0; column->title && part < MAX(column->parts, 1); part++) {
			struct cell cell = table_cell(table, column, row, part, &scratch);
			int width = column->flags & COLUMN_LEFT ? 0 : column->width;
			takes_room = cell.type != CELL_BLANK || !(column->flags & COLUMN_FITS);
			if (column->parts) {
				width = column->part_width;
				line_pad(line, end + 1 - (column->parts - part) * (width + 1));
			}
			if (takes_room)
				put_cell(line, &cell, width, column->flags & COLUMN_CLIPS ? column->width : 0);
		}
		if (takes_room)
			line_pad(line, MAX(end, line->width) + GAP);
	}
}

void lines_add_titles(line_vec *lines, const struct table *table)
{
	for (enum title_line part = TITLES_UPPER; part <= TITLES_MAIN; part++) {
		AUTO(strbuf_free) struct strbuf text = {0};
		table_put_titles(&(struct table_text){table, .out = &text}, part);
		line_printf(lines_add_headings(lines), LOOK_STRONG, "%*s%s", GAP, "", strbuf_string(&text));
	}
}

void line_put_indented_row(struct line *line, const struct table *table, size_t row)
{
	line_pad(line, GAP);
	line_put_row(line, table, row);
}

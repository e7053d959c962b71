#include "render/exact_report_text.h"

#include "base/text.h"

#include <inttypes.h>

enum exact_column {
	SHARE,
	INSTRUCTIONS,
	CALLS,
	PER_CALL,
	OBJECT,
	SYMBOL,
	COLUMN_COUNT,
};

static const char *const headings[COLUMN_COUNT] = {"Overhead", "Instructions",  "Calls",
                                                   "Per Call", "Shared Object", "Symbol"};

static void put_cell(const struct exact_report *report, const struct exact_row *row,
                     enum exact_column column, struct strbuf *text)
{
	if (column == SHARE)
		put_percent(text, exact_row_share(report, row), "", 0, false);
	else if (column == INSTRUCTIONS || column == CALLS)
		strbuf_decimal(text, column == CALLS ? row->calls : row->instructions, 0, ' ');
	else if (column == PER_CALL && row->calls)
		strbuf_printf(text, "%.1f", (double)row->instructions / (double)row->calls);
	else if (column == PER_CALL)
		strbuf_putc(text, '-');
	else
		strbuf_puts_visible(text, column == OBJECT ? image_short_name(row->image) : row->name);
}

struct table {
	const struct exact_report *report;
	const struct report_style *style;
	size_t widths[COLUMN_COUNT];
	struct strbuf cell;
};

/* With no row, the headings. */
static void put_line(struct table *table, const struct exact_row *row, struct strbuf *text)
{
	const char *separator = table->style->separator;
	struct strbuf *cell = &table->cell;
	strbuf_puts(text, !row ? "# " : separator ? "" : "  ");
	for (enum exact_column column = 0; column < COLUMN_COUNT; column++) {
		cell->size = 0;
		if (row)
			put_cell(table->report, row, column, cell);
		else
			strbuf_puts(cell, headings[column]);
		if (column >= OBJECT)
			strbuf_hide_separator(cell, 0, separator);
		ptrdiff_t room = separator ? 0 : (ptrdiff_t)(table->widths[column] - cell->size);
		strbuf_puts(text, !column ? "" : separator ? separator : "  ");
		strbuf_repeat(text, ' ', column < OBJECT ? room : 0);
		if (row && column == SHARE)
			put_percent(text, exact_row_share(table->report, row), "", 0, table->style->color);
		else
			strbuf_add(text, cell->data, cell->size);
		strbuf_repeat(text, ' ', column == OBJECT ? room : 0);
	}
	strbuf_putc(text, '\n');
}

struct error *exact_report_print(const struct exact_report *report,
                                 const struct report_style *style, struct output *output)
{
	struct table table = {.report = report, .style = style};
	for (enum exact_column column = 0; column < SYMBOL; column++) {
		table.widths[column] = strlen(headings[column]);
		vec_each (row, &report->rows) {
			table.cell.size = 0;
			put_cell(report, row, column, &table.cell);
			table.widths[column] = MAX(table.widths[column], table.cell.size);
		}
	}
	AUTO(strbuf_free) struct strbuf text = {0};
	if (!style->quiet) {
		strbuf_printf(&text, "# Instructions: %" PRIu64 " (exact)\n#\n", report->instructions);
		put_line(&table, NULL, &text);
		strbuf_puts(&text, "#\n");
	}
	vec_each (row, &report->rows)
		put_line(&table, row, &text);
	strbuf_free(&table.cell);
	return output_write(output, &text);
}

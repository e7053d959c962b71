/* The table of report --total-cycles. */
#include "base/text.h"
#include "render/report_text.h"
#include "view/block_report.h"

#include <inttypes.h>

enum {
	CYCLES_SHARE,
	CYCLES,
	AVERAGE_SHARE,
	AVERAGE,
	RANGE,
	BINARY,
	COLUMN_COUNT,
};

static const struct {
	const char *title;
	int width;
} columns[COLUMN_COUNT] = {
    {"Sampled Cycles%", 15}, {"Sampled Cycles", 14},        {"Avg Cycles%", 11},
    {"Avg Cycles", 10},      {"[Program Block Range]", 70}, {"Shared Object", 20},
};

static void put_titles(const struct report_style *style, struct strbuf *text)
{
	const char *separator = style->separator ? style->separator : "  ";
	for (size_t i = 0; i < COLUMN_COUNT; i++)
		strbuf_printf(text, "%s%*s", i ? separator : "# ", columns[i].width, columns[i].title);
	strbuf_putc(text, '\n');
	if (style->separator)
		return;
	for (size_t i = 0; i < COLUMN_COUNT; i++) {
		strbuf_puts(text, i ? separator : "# ");
		strbuf_repeat(text, '.', columns[i].width);
	}
	strbuf_puts(text, "\n#\n");
}

static void put_cycles(struct strbuf *text, uint64_t cycles, int width)
{
	if (cycles >= 1000000)
		strbuf_printf(text, "%*.1fM", width - 1, (double)cycles / 1e6);
	else if (cycles >= 1000)
		strbuf_printf(text, "%*.1fK", width - 1, (double)cycles / 1e3);
	else
		strbuf_decimal(text, cycles, width, ' ');
}

static void put_place(struct strbuf *text, const struct block_row *row, uint64_t address,
                      bool full_path)
{
	struct source_position position = image_line_at(row->image, address);
	if (position.file && position.line) {
		strbuf_puts_visible(text,
		                    full_path ? position.file->path : path_base_name(position.file->path));
		strbuf_printf(text, ":%" PRIu32, position.line);
	} else {
		strbuf_puts_visible(text, image_symbol_name(row->image, row->symbol));
		strbuf_printf(text, "+0x%" PRIx64, address - row->symbol->start);
	}
}

static double share(uint64_t part, uint64_t whole)
{
	return 100.0 * (double)part / (double)whole;
}

static void put_row(const struct report *report, const struct block_table *blocks,
                    const struct block_row *row, const struct report_style *style,
                    struct strbuf *text)
{
	const char *separator = style->separator ? style->separator : "  ";
	uint64_t average = row->block.cycles / row->block.count;
	strbuf_puts(text, style->separator ? "" : "  ");
	put_percent(text, share(row->block.cycles, blocks->cycles), "", columns[CYCLES_SHARE].width - 1,
	            style->color);
	strbuf_puts(text, separator);
	put_cycles(text, row->block.cycles, columns[CYCLES].width);
	strbuf_puts(text, separator);
	put_percent(text, share(average, blocks->average_cycles), "", columns[AVERAGE_SHARE].width - 1,
	            style->color);
	strbuf_puts(text, separator);
	put_cycles(text, average, columns[AVERAGE].width);

	AUTO(strbuf_free) struct strbuf cell = {0};
	strbuf_putc(&cell, '[');
	if (row->block.has_start)
		put_place(&cell, row, row->block.start, report->options.keys.full_source_path);
	else
		strbuf_putc(&cell, '?');
	strbuf_puts(&cell, " -> ");
	put_place(&cell, row, row->block.end, report->options.keys.full_source_path);
	strbuf_putc(&cell, ']');
	strbuf_hide_separator(&cell, 0, style->separator);
	strbuf_printf(text, "%s%*s", separator, columns[RANGE].width, strbuf_string(&cell));
	cell.size = 0;
	strbuf_puts_visible(&cell, image_short_name(row->image));
	strbuf_hide_separator(&cell, 0, style->separator);
	strbuf_printf(text, "%s%*s\n", separator, columns[BINARY].width, strbuf_string(&cell));
}

struct error *report_print_blocks(const struct report *report, const struct report_style *style,
                                  struct output *output)
{
	AUTO(strbuf_free) struct strbuf text = {0};
	report_put_opening(report, style, &text);
	vec_each (table, &report->tables) {
		AUTO(block_table_free) struct block_table blocks;
		block_table_build(&blocks, report, table);
		if (!style->quiet) {
			report_put_title(report, table, style, &text);
			put_titles(style, &text);
		}
		vec_each (row, &blocks.rows)
			if (share(row->block.cycles, blocks.cycles) >= report->options.percent_limit)
				put_row(report, &blocks, row, style, &text);
	}
	report_put_closing(report, style, &text);
	return output_write(output, &text);
}

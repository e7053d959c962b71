#include "commands/report/blocks.h"

#include "base/text.h"

#include <inttypes.h>

enum field {
	BINARY,
	CYCLES,
	SHARE,
	AVERAGE,
	AVERAGE_SHARE,
	RANGE,
};

static const struct table_column columns[] = {
    {NULL, "Sampled Cycles%", SHARE, .width = 15},
    {"cycles", "Sampled Cycles", CYCLES, .width = 14},
    {"percent", .field = SHARE},
    {NULL, "Avg Cycles%", AVERAGE_SHARE, .width = 11},
    {"average_cycles", "Avg Cycles", AVERAGE, .width = 10},
    {"average_percent", .field = AVERAGE_SHARE},
    {NULL, "[Program Block Range]", RANGE, .width = 70},
    {NULL, "Shared Object", BINARY, .width = 20},
};

static struct cell cycles_cell(uint64_t cycles, struct strbuf *text)
{
	if (cycles < 1000)
		return cell_count(cycles);
	bool is_millions = cycles >= 1000000;
	strbuf_printf(text, is_millions ? "%.1fM" : "%.1fK",
	              (double)cycles / (is_millions ? 1e6 : 1e3));
	return cell_reading_as(cell_count(cycles), text);
}

static void put_end(const struct block_table *blocks, const struct block_row *row, uint64_t address,
                    struct strbuf *text)
{
	struct source_position position = image_line_at(row->image, address);
	if (position.file && position.line)
		strbuf_printf(text, "%s:%" PRIu32,
		              blocks->full_paths ? position.file->path
		                                 : path_base_name(position.file->path),
		              position.line);
	else
		strbuf_printf(text, "%s+0x%" PRIx64, image_symbol_name(row->image, row->symbol),
		              address - row->symbol->start);
}

static struct cell block_cell(const struct cell_request *request)
{
	const struct block_table *blocks = request->model;
	const struct block_row *row = &blocks->rows.items[request->row];
	struct strbuf *text = request->scratch;
	uint64_t average = row->block.cycles / row->block.count;
	switch ((enum field)request->column->field) {
	case BINARY:
		return cell_text(image_short_name(row->image));
	case CYCLES:
		return cycles_cell(row->block.cycles, text);
	case SHARE:
		return cell_share(percent_of(row->block.cycles, blocks->cycles));
	case AVERAGE:
		return cycles_cell(average, text);
	case AVERAGE_SHARE:
		return cell_share(percent_of(average, blocks->average_cycles));
	default:
		strbuf_puts(text, row->block.has_start ? "[" : "[?");
		if (row->block.has_start)
			put_end(blocks, row, row->block.start, text);
		strbuf_puts(text, " -> ");
		put_end(blocks, row, row->block.end, text);
		strbuf_putc(text, ']');
		return cell_text(strbuf_string(text));
	}
}

static int compare_rows(const void *left, const void *right)
{
	const struct block_row *a = left, *b = right;
	int order = COMPARE(b->block.cycles, a->block.cycles);
	if (!order)
		order = strcmp(image_long_name(a->image), image_long_name(b->image));
	return order ? order : COMPARE(a->block.end, b->block.end);
}

static bool is_shown(const struct report_options *options, const struct function_runs *function)
{
	return selection_shows_code(options->selection, function->image, function->symbol,
	                            function->symbol->start);
}

void block_table_build(struct block_table *blocks, const struct report *report,
                       const struct report_table *table)
{
	*blocks = (struct block_table){.full_paths = report->options.keys.full_source_path};
	const struct profile *profile = &report->profile;
	for (size_t bucket = 0; bucket < profile->bucket_count; bucket++)
		if (bucket_get(profile, bucket, DIM_EVENT) == table->leader)
			blocks->cycles +=
			    bucket_block_cycles(profile, bucket) * bucket_counts(profile, bucket).samples;
	vec_each (function, &report->blocks.functions) {
		AUTO_VEC timed_block_vec timed = {0};
		if (is_shown(&report->options, function))
			timed_blocks_list(function, table->leader, &timed);
		vec_each (block, &timed) {
			if (percent_of(block->cycles, blocks->cycles) >= report->options.percent_limit)
				vec_push(&blocks->rows,
				         (struct block_row){function->image, function->symbol, *block});
			blocks->average_cycles += block->cycles / block->count;
		}
	}
	vec_sort(&blocks->rows, compare_rows);
	blocks->table = (struct table){blocks, block_cell, .row_count = blocks->rows.count};
	table_add_columns(&blocks->table, columns, ARRAY_COUNT(columns));
}

void block_table_free(struct block_table *blocks)
{
	vec_free(&blocks->rows);
	table_free(&blocks->table);
}

struct error *block_report_check(const struct report *report)
{
	for (size_t bucket = 0; bucket < report->profile.bucket_count; bucket++)
		if (bucket_block_cycles(&report->profile, bucket))
			return NULL;
	return report->profile.bucket_count
	           ? error_new("--total-cycles: the branch stacks of %s hold no cycle counts",
	                       report->session->recording.path)
	           : NULL;
}

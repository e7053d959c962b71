#include "view/block_report.h"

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
	return filter_shows_code(options->filter, function->image, function->symbol,
	                         function->symbol->start) &&
	       (!options->symbol_text ||
	        strstr(image_symbol_name(function->image, function->symbol), options->symbol_text));
}

void block_table_build(struct block_table *blocks, const struct report *report,
                       const struct report_table *table)
{
	*blocks = (struct block_table){0};
	const struct profile *profile = &report->profile;
	for (size_t site = 0; site < profile->site_count; site++)
		if (site_get(profile, site, DIM_EVENT) == table->leader)
			blocks->cycles += site_block_cycles(profile, site) * site_counts(profile, site).samples;
	vec_each (function, &report->blocks.functions) {
		AUTO_VEC timed_block_vec timed = {0};
		if (is_shown(&report->options, function))
			timed_blocks_list(function, table->leader, &timed);
		vec_each (block, &timed) {
			vec_push(&blocks->rows, (struct block_row){function->image, function->symbol, *block});
			blocks->average_cycles += block->cycles / block->count;
		}
	}
	vec_sort(&blocks->rows, compare_rows);
}

void block_table_free(struct block_table *blocks)
{
	vec_free(&blocks->rows);
}

struct error *block_report_check(const struct report *report)
{
	for (size_t site = 0; site < report->profile.site_count; site++)
		if (site_block_cycles(&report->profile, site))
			return NULL;
	return report->profile.site_count
	           ? error_new("--total-cycles: the branch stacks of %s hold no cycle counts",
	                       report->session->recording.path)
	           : NULL;
}

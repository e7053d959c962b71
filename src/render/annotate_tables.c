/* The tables above an explained listing. */
#include "base/text.h"
#include "render/annotate_explained.h"
#include "render/explanation_words.h"

#include <inttypes.h>

enum {
	LISTED_LOOPS = 8,
};

static void put_counts(const struct page *page, const struct counts *counts)
{
	if (!counts || !annotation_peak(&page->annotation, counts, PERCENT_LOCAL_HITS)) {
		strbuf_repeat(page->text, ' ', page_cells_width(page));
		return;
	}
	for (size_t column = 0; column < page->annotation.column_count; column++)
		page_put_cell(page, column, counts[column], "", " ");
}

static void put_title(const struct page *page, const char *title)
{
	if (page->annotation.column_count)
		strbuf_printf(page->text, "%*s ", page_cells_width(page) - 1, title);
}

/* Without samples, all is listed. */
static bool is_listed(const struct page *page, const struct counts *counts)
{
	return !page->explanation.caveats.samples ||
	       annotation_peak(&page->annotation, counts, PERCENT_LOCAL_HITS) > 0;
}

static void print_loop(const struct page *page, uint32_t id)
{
	const struct explanation *explanation = &page->explanation;
	const struct loop_cost *cost = &explanation->loop_costs[id];
	const struct loop *loop = &explanation->loops.all.items[id];
	put_counts(page, cost->cost.total);
	put_counts(page, cost->cost.self);
	for (size_t column = 0;
	     page_explains(page, EXPLAIN_CALLS) && column < page->annotation.column_count; column++)
		put_call_cell(page, column, cost->with_calls[column]);
	strbuf_putc(page->text, ' ');
	render_loop_name(page->text, &page->annotation.function, explanation, id);
	if (loop->depth)
		strbuf_printf(page->text, ", depth %" PRIu32, loop->depth + 1);
	if (page_explains(page, EXPLAIN_EXACT)) {
		strbuf_puts(page->text, ": ");
		render_loop_trips(page->text, cost);
	}
	strbuf_putc(page->text, '\n');
}

static void print_loops(const struct page *page)
{
	const struct explanation *explanation = &page->explanation;
	size_t count = explanation->loops.all.count;
	if (!count) {
		strbuf_puts(page->text, "\nNo loops\n");
		return;
	}
	strbuf_putc(page->text, '\n');
	put_title(page, "Total");
	put_title(page, "Self");
	if (page_explains(page, EXPLAIN_CALLS))
		put_title(page, "+Calls");
	strbuf_puts(page->text, " Loops\n");
	for (size_t rank = 0; rank < MIN(count, (size_t)LISTED_LOOPS); rank++)
		print_loop(page, explanation->hottest_loops[rank]);
	if (count > LISTED_LOOPS) {
		for (int i = 0; i < 2 + page_explains(page, EXPLAIN_CALLS); i++)
			put_title(page, "");
		strbuf_printf(page->text, " and %zu more\n", count - LISTED_LOOPS);
	}
}

static void print_inlines(const struct page *page)
{
	const struct explanation *explanation = &page->explanation;
	if (explanation->inlines.count == 1) {
		strbuf_puts(page->text, image_has_debug_info(page->annotation.function.image)
		                            ? "\nNo inlined calls\n"
		                            : "\nNo debug information, so no inlined calls\n");
		return;
	}
	strbuf_putc(page->text, '\n');
	put_title(page, "Total");
	put_title(page, "Self");
	strbuf_puts(page->text, " Inlined calls\n");
	vec_each (node, &explanation->inlines) {
		if (!is_listed(page, node->cost.total))
			continue;
		put_counts(page, node->cost.total);
		put_counts(page, node->cost.self);
		strbuf_repeat(page->text, ' ', 1 + 2 * (ptrdiff_t)node->depth);
		strbuf_puts_visible(page->text, node->name);
		if (node->call && node->call->call_site.file) {
			strbuf_puts(page->text, " at ");
			page_put_position(page, node->call->call_site, 0);
		}
		strbuf_putc(page->text, '\n');
	}
}

static void print_source_row(const struct page *page, const struct source_row *row)
{
	put_counts(page, row->counts);
	if (row->kind == SOURCE_FILE) {
		strbuf_putc(page->text, ' ');
		if (row->file)
			page_put_path(page, row->file->path);
		else
			strbuf_puts(page->text, "(no line information)");
	} else if (row->kind == SOURCE_GAP) {
		strbuf_puts(page->text, "    ...");
	} else {
		strbuf_decimal(page->text, row->line, 7, ' ');
		strbuf_puts(page->text, "  ");
		page_put_line(page, row->text ? row->text : row->line ? "" : "(no one line)");
	}
	page_end_line(page);
}

static void print_lines(const struct page *page)
{
	strbuf_putc(page->text, '\n');
	put_title(page, measure_title(page->style->measure));
	strbuf_puts(page->text, " Source\n");
	bool is_file_listed = false;
	vec_each (row, &page->explanation.source) {
		if (row->kind == SOURCE_FILE)
			is_file_listed = is_listed(page, row->counts);
		if (is_file_listed)
			print_source_row(page, row);
	}
}

void print_explanation_tables(const struct page *page)
{
	const struct explanation *explanation = &page->explanation;
	if (!page_explains(page, EXPLAIN_EXACT))
		render_caveats(page->text, &explanation->caveats, "\n");
	if (page_explains(page, EXPLAIN_BRANCHES) && explanation->ipc.ipc > 0)
		strbuf_printf(page->text, "IPC: %.2f, from blocks that hold %.1f%% of the instructions\n",
		              explanation->ipc.ipc, explanation->ipc.coverage);
	if (page_explains(page, EXPLAIN_BRANCHES) && explanation->has_impossible_ipc)
		strbuf_puts(page->text, IMPOSSIBLE_IPC_NOTE "\n");
	if (page_explains(page, EXPLAIN_CALLS) && page->annotation.column_count)
		strbuf_printf(page->text, "With what it calls: %" PRIu64 " samples, %.2f%% of the event\n",
		              explanation->with_calls[0].samples,
		              annotation_percent(&page->annotation, 0, explanation->with_calls[0],
		                                 PERCENT_GLOBAL_PERIOD));
	if (page_explains(page, EXPLAIN_LOOPS))
		print_loops(page);
	if (page_explains(page, EXPLAIN_INLINES))
		print_inlines(page);
	if (page_explains(page, EXPLAIN_LINES))
		print_lines(page);
	strbuf_putc(page->text, '\n');
}

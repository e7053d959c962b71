/* The columns, brackets, labels and remarks of an explained listing. */
#include "render/annotate_explained.h"

#include "base/text.h"
#include "render/explanation_words.h"

#include <inttypes.h>

enum {
	LISTED_DESTINATIONS = 16,
	RATE_WIDTH = 7,
	IPC_WIDTH = 6,
	CYCLES_WIDTH = 6,
	COUNT_WIDTH = 11,
};

static bool has_cycles(const struct page *page)
{
	return page_explains(page, EXPLAIN_BRANCHES) && page->explanation.has_cycles;
}

static void put_titles(const struct page *page, struct strbuf *text)
{
	if (page_explains(page, EXPLAIN_CALLS) && page->annotation.column_count)
		strbuf_printf(text, "%*s ", page_cells_width(page) - 1, "Calls");
	if (page_explains(page, EXPLAIN_BRANCHES))
		strbuf_printf(text, "%*s%*s ", RATE_WIDTH, "Taken%", RATE_WIDTH, "Miss%");
	if (has_cycles(page))
		strbuf_printf(text, "%*s %*s%*s%*s ", IPC_WIDTH - 1, "IPC", CYCLES_WIDTH, "Cycles",
		              CYCLES_WIDTH, "Min", CYCLES_WIDTH, "Max");
	if (page_explains(page, EXPLAIN_EXACT))
		strbuf_printf(text, "%*s %*s %*s ", COUNT_WIDTH, "Runs", COUNT_WIDTH, "Taken", COUNT_WIDTH,
		              "Not taken");
}

void print_explained_titles(const struct page *page)
{
	if (!page->annotation.column_count && !page_explains(page, EXPLAIN_BRANCHES | EXPLAIN_EXACT))
		return;
	if (page->annotation.column_count)
		strbuf_printf(page->text, "%*s ", page_cells_width(page) - 1,
		              measure_title(page->style->measure));
	put_titles(page, page->text);
	page_end_line(page);
}

static double call_percent(const struct page *page, size_t column, struct counts counts)
{
	return explanation_call_percent(&page->explanation, &page->annotation, column, counts,
	                                page->style->percent_type);
}

void put_call_cell(const struct page *page, size_t column, struct counts counts)
{
	page_put_figure(page, counts, call_percent(page, column, counts), "", " ");
}

static void put_call_cells(const struct page *page, const struct call_cost *call)
{
	if (!call->counts)
		strbuf_repeat(page->text, ' ', page_cells_width(page));
	for (size_t column = 0; call->counts && column < page->annotation.column_count; column++)
		put_call_cell(page, column, call->counts[column]);
}

static void put_branch_cells(const struct page *page, const struct branch_cost *cost,
                             const struct instruction *instruction)
{
	struct strbuf *text = page->text;
	render_branch_rates(text, instruction, cost, RATE_WIDTH, "");
	strbuf_putc(text, ' ');
	if (!has_cycles(page))
		return;
	render_ipc(text, cost, IPC_WIDTH - 1);
	if (cost->most_cycles)
		strbuf_printf(text, "%*" PRIu32 "%*" PRIu32 "%*" PRIu32 " ", CYCLES_WIDTH,
		              cost->average_cycles, CYCLES_WIDTH, cost->least_cycles, CYCLES_WIDTH,
		              cost->most_cycles);
	else
		strbuf_repeat(text, ' ', 3 * CYCLES_WIDTH + 1);
}

static void put_exact_cells(struct strbuf *text, const struct execution_count *count,
                            bool is_conditional)
{
	if (count->executions)
		strbuf_printf(text, "%*" PRIu64 " ", COUNT_WIDTH, count->executions);
	else
		strbuf_printf(text, "%*s ", COUNT_WIDTH, "-");
	if (count->executions && is_conditional)
		strbuf_printf(text, "%*" PRIu64 " %*" PRIu64 " ", COUNT_WIDTH, count->taken, COUNT_WIDTH,
		              count->executions - count->taken);
	else
		strbuf_repeat(text, ' ', 2 * COUNT_WIDTH + 2);
}

/* A line that stands before an instruction continues only the brackets that are open there. */
static void put_brackets(const struct page *page, uint32_t index, bool is_before)
{
	const struct loops *loops = &page->explanation.loops;
	if (!page_explains(page, EXPLAIN_LOOPS) || !loops->levels)
		return;
	for (uint32_t level = 0; level < loops->levels; level++) {
		enum bracket bracket = loop_bracket(loops, index, level);
		if (is_before && bracket != BRACKET_GAP)
			bracket = bracket == BRACKET_INSIDE || bracket == BRACKET_CLOSE ? BRACKET_INSIDE
			                                                                : BRACKET_NONE;
		strbuf_puts(page->text, bracket_glyph(bracket));
	}
	strbuf_putc(page->text, ' ');
}

static void put_blank_cells(const struct page *page, uint32_t index)
{
	size_t start = page->text->size;
	put_titles(page, page->text);
	memset(page->text->data + start, ' ', page->text->size - start);
	put_brackets(page, index, true);
}

void put_explained_cells(const struct page *page, const struct listing_row *row)
{
	const struct explanation *explanation = &page->explanation;
	uint32_t index = row->instruction;
	if (row->kind != ROW_INSTRUCTION) {
		put_blank_cells(page, index);
		return;
	}
	const struct instruction *instruction = &page->annotation.function.instructions.items[index];
	if (page_explains(page, EXPLAIN_CALLS))
		put_call_cells(page, &explanation->calls[index]);
	if (page_explains(page, EXPLAIN_BRANCHES))
		put_branch_cells(page, &explanation->branches[index], instruction);
	if (page_explains(page, EXPLAIN_EXACT))
		put_exact_cells(page->text, &explanation->exact[index], is_conditional_branch(instruction));
	put_brackets(page, index, false);
}

static void begin_label(const struct page *page, uint32_t index, int indent)
{
	strbuf_repeat(page->text, ' ', page_cells_width(page));
	put_blank_cells(page, index);
	strbuf_repeat(page->text, ' ', indent);
}

void print_explained_labels(const struct page *page, uint32_t index, int indent)
{
	const struct function *function = &page->annotation.function;
	if (index == function->warm_count) {
		begin_label(page, index, 0);
		strbuf_puts_visible(page->text, image_symbol_name(function->image, function->cold));
		strbuf_puts(page->text, ":\n");
	}
	if (page->explanation.cases[index].ranges.count) {
		begin_label(page, index, indent);
		render_case_labels(page->text, function, &page->explanation, index);
		strbuf_puts(page->text, ":\n");
	}
}

struct remarks {
	const struct page *page;
	bool has_begun;
};

static void begin_remark(struct remarks *remarks)
{
	strbuf_puts(remarks->page->text, remarks->has_begun ? "; " : "  // ");
	remarks->has_begun = true;
}

static void put_figure(const struct page *page, struct counts counts, double percent)
{
	enum annotate_measure measure = page->style->measure;
	if (measure == SHOW_PERCENT)
		strbuf_printf(page->text, " %.2f%%", percent);
	else
		strbuf_printf(page->text, " %" PRIu64,
		              measure == SHOW_PERIOD ? counts.period : counts.samples);
}

/* Outermost first. */
static void remark_on_loops(struct remarks *remarks, uint32_t id, uint32_t index)
{
	const struct page *page = remarks->page;
	const struct explanation *explanation = &page->explanation;
	if (id == NO_ID || explanation->loops.all.items[id].first != index)
		return;
	remark_on_loops(remarks, explanation->loops.all.items[id].parent, index);
	const struct loop_cost *cost = &explanation->loop_costs[id];
	begin_remark(remarks);
	render_loop_name(page->text, &page->annotation.function, explanation, id);
	strbuf_puts(page->text, page->annotation.column_count ? ":" : "");
	for (size_t column = 0; column < page->annotation.column_count; column++)
		put_figure(page, cost->cost.total[column],
		           annotation_percent(&page->annotation, column, cost->cost.total[column],
		                              page->style->percent_type));
	if (page_explains(page, EXPLAIN_EXACT)) {
		strbuf_puts(page->text, ", ");
		render_loop_trips(page->text, cost);
	}
}

static void remark_on_destinations(struct remarks *remarks, const destination_vec *destinations)
{
	const struct page *page = remarks->page;
	for (size_t i = 0; i < MIN(destinations->count, (size_t)LISTED_DESTINATIONS); i++) {
		const struct destination *destination = &destinations->items[i];
		if (!i)
			begin_remark(remarks);
		strbuf_puts(page->text, i ? ", " : destination->counts ? "under " : "to ");
		render_destination(page->text, &page->annotation.function, destination);
		if (!destination->counts)
			strbuf_printf(page->text, " ×%" PRIu64, destination->count);
		for (size_t column = 0; destination->counts && column < page->annotation.column_count;
		     column++)
			put_figure(page, destination->counts[column],
			           call_percent(page, column, destination->counts[column]));
	}
	if (destinations->count > LISTED_DESTINATIONS)
		strbuf_printf(page->text, " and %zu more", destinations->count - LISTED_DESTINATIONS);
}

void put_explained_remarks(const struct page *page, uint32_t index)
{
	const struct explanation *explanation = &page->explanation;
	struct remarks remarks = {page, false};
	page_begin_color(page, COLOR_FAINT);
	if (page_explains(page, EXPLAIN_LOOPS))
		remark_on_loops(&remarks, explanation->loops.innermost[index], index);
	if (page_explains(page, EXPLAIN_INLINES) &&
	    explanation->inline_of[index] != (index ? explanation->inline_of[index - 1] : 0)) {
		begin_remark(&remarks);
		strbuf_puts(page->text, "in ");
		strbuf_puts_visible(page->text,
		                    explanation->inlines.items[explanation->inline_of[index]].name);
	}
	if (page_explains(page, EXPLAIN_CALLS) &&
	    page->annotation.function.instructions.items[index].decoded.flow != FLOW_CALL)
		remark_on_destinations(&remarks, &explanation->calls[index].callees);
	if (page_explains(page, EXPLAIN_EXACT))
		remark_on_destinations(&remarks, &explanation->exact[index].targets);
	else if (page_explains(page, EXPLAIN_BRANCHES))
		remark_on_destinations(&remarks, &explanation->branches[index].targets);
	if (remarks.has_begun)
		page_end_color(page, COLOR_FAINT);
	else if (page->style->color)
		page->text->size -= strlen(COLOR_FAINT);
}

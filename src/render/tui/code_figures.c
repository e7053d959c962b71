/* The columns of figures in the annotation browser. */
#include "render/instruction.h"
#include "render/tui/code_view.h"

#include <inttypes.h>

enum {
	FIGURE_WIDTH = 7,
	LONG_FIGURE_WIDTH = 12,
	RATE_WIDTH = 6,
	IPC_WIDTH = 5,
	CYCLE_RANGE_WIDTH = 16,
	LEAST_INTERRUPT_PERCENT = 1,
};

static int figure_width(const struct code_view *self)
{
	return self->browser->style.measure == SHOW_PERIOD ? LONG_FIGURE_WIDTH : FIGURE_WIDTH;
}

static void put_cells(const struct code_view *self, const struct counts *counts, bool of_calls,
                      struct line *line)
{
	const struct annotation *annotation = &self->page->annotation;
	const struct annotate_style *style = &self->browser->style;
	int width = figure_width(self), end = line->width + (width + 1) * (int)annotation->column_count;
	bool any = counts && annotation_peak(annotation, counts, PERCENT_GLOBAL_HITS) > 0;
	for (size_t column = 0; any && column < annotation->column_count; column++) {
		double percent =
		    of_calls ? explanation_call_percent(&self->page->explanation, annotation, column,
		                                        counts[column], style->percent_type)
		             : annotation_percent(annotation, column, counts[column], style->percent_type);
		if (style->measure == SHOW_PERCENT)
			line_printf(line, look_of_share(percent), "%*.2f ", width, percent);
		else
			line_printf(line, look_of_share(percent), "%*" PRIu64 " ", width,
			            style->measure == SHOW_PERIOD ? counts[column].period
			                                          : counts[column].samples);
	}
	line_pad(line, end);
}

void put_counts(const struct code_view *self, const struct counts *counts, struct line *line)
{
	put_cells(self, counts, false, line);
}

void put_counts_header(const struct code_view *self, const char *title, struct line *line)
{
	size_t count = self->page->annotation.column_count;
	for (size_t column = 0; column < count; column++) {
		if (count == 1)
			line_printf(line, LOOK_STRONG, "%*s ", figure_width(self), title);
		else
			line_printf(line, LOOK_STRONG, "%*s %zu ", figure_width(self) - 2, title, column);
	}
}

static int cycles_width(const struct code_view *self)
{
	return self->browser->shows_cycle_range ? CYCLE_RANGE_WIDTH : RATE_WIDTH;
}

static void put_branch_figures(const struct code_view *self, uint32_t index, struct line *line)
{
	const struct branch_cost *cost = &self->page->explanation.branches[index];
	AUTO(strbuf_free) struct strbuf rates = {0};
	render_branch_rates(&rates, instruction_at(self, index), cost, RATE_WIDTH + 1, "% ");
	if (self->page->explanation.has_cycles)
		render_ipc(&rates, cost, IPC_WIDTH);
	line_puts(line, LOOK_PLAIN, strbuf_string(&rates));
	if (!self->page->explanation.has_cycles)
		return;
	AUTO_FREE char *cycles =
	    self->browser->shows_cycle_range
	        ? xasprintf("%u(%u/%u)", cost->average_cycles, cost->least_cycles, cost->most_cycles)
	        : xasprintf("%u", cost->average_cycles);
	line_printf(line, LOOK_PLAIN, "%*s ", cycles_width(self), cost->average_cycles ? cycles : "");
}

void put_figures(const struct code_view *self, uint32_t index, struct line *line)
{
	const struct explanation *explanation = &self->page->explanation;
	if (index == NO_ID) {
		AUTO(line_free) struct line headers = {0};
		put_figure_headers(self, &headers);
		line_pad(line, line->width + headers.width);
		return;
	}
	put_counts(self, annotation_counts(&self->page->annotation, index), line);
	if (shows_calls(self))
		put_cells(self, explanation->calls[index].counts, true, line);
	if (shows_part(self, EXPLAIN_BRANCHES))
		put_branch_figures(self, index, line);
	if (shows_part(self, EXPLAIN_EXACT)) {
		const struct execution_count *count = &explanation->exact[index];
		line_printf(line, count->executions ? LOOK_PLAIN : LOOK_FAINT, "%*" PRIu64 " ",
		            LONG_FIGURE_WIDTH, count->executions);
		AUTO(strbuf_free) struct strbuf rate = {0};
		render_rate(&rate, count->taken,
		            is_conditional_branch(instruction_at(self, index)) ? count->executions : 0,
		            RATE_WIDTH + 1, "% ");
		line_puts(line, LOOK_PLAIN, strbuf_string(&rate));
	}
}

/* Beside an event's number there is room for five letters. */
static const char *own_title(const struct code_view *self)
{
	enum annotate_measure measure = self->browser->style.measure;
	if (self->page->annotation.column_count == 1 || measure == SHOW_PERIOD)
		return measure_title(measure);
	return measure == SHOW_PERCENT ? "Share" : "Count";
}

void put_figure_headers(const struct code_view *self, struct line *line)
{
	put_counts_header(self, own_title(self), line);
	if (shows_calls(self))
		put_counts_header(self, "Calls", line);
	if (shows_part(self, EXPLAIN_BRANCHES))
		line_printf(line, LOOK_STRONG, "%*s %*s ", RATE_WIDTH, "Taken", RATE_WIDTH, "Missed");
	if (shows_part(self, EXPLAIN_BRANCHES) && self->page->explanation.has_cycles)
		line_printf(line, LOOK_STRONG, "%*s %*s ", IPC_WIDTH, "IPC", cycles_width(self),
		            self->browser->shows_cycle_range ? "Cycles(min/max)" : "Cycles");
	if (shows_part(self, EXPLAIN_EXACT))
		line_printf(line, LOOK_STRONG, "%*s %*s ", LONG_FIGURE_WIDTH, "Executed", RATE_WIDTH,
		            "Taken");
}

size_t leading_column(const struct code_view *self, const struct counts *totals)
{
	for (size_t column = 0; column < self->page->annotation.column_count; column++)
		if (totals[column].samples)
			return column;
	return 0;
}

bool leaves_function(const struct instruction *instruction)
{
	return instruction_arrow(instruction) == ARROW_OUT || instruction->decoded.flow == FLOW_SYSCALL;
}

bool has_time_under(const struct code_page *page, uint32_t index)
{
	const struct annotation *annotation = &page->annotation;
	const struct counts *counts = page->explanation.calls[index].counts;
	if (counts && leaves_function(&annotation->function.instructions.items[index]))
		return true;
	for (size_t column = 0; counts && column < annotation->column_count; column++)
		if (explanation_call_percent(&page->explanation, annotation, column, counts[column],
		                             PERCENT_LOCAL_PERIOD) >= LEAST_INTERRUPT_PERCENT)
			return true;
	return false;
}

const destination_vec *destinations_of(const struct code_view *self, uint32_t index)
{
	const struct explanation *explanation = &self->page->explanation;
	if (shows_part(self, EXPLAIN_EXACT) && explanation->exact[index].targets.count)
		return &explanation->exact[index].targets;
	if (shows_part(self, EXPLAIN_CALLS) && explanation->calls[index].callees.count &&
	    has_time_under(self->page, index))
		return &explanation->calls[index].callees;
	if (shows_part(self, EXPLAIN_BRANCHES) && explanation->branches[index].targets.count)
		return &explanation->branches[index].targets;
	return NULL;
}

/* Times taken; or from call stacks, what the percentages count, of the event that ranks them. */
static uint64_t destination_weight(const struct code_view *self,
                                   const struct destination *destination)
{
	if (!destination->counts)
		return destination->count;
	struct counts counts =
	    destination->counts[leading_column(self, self->page->explanation.with_calls)];
	return self->browser->style.percent_type & PERCENT_LOCAL_HITS ? counts.samples : counts.period;
}

void put_destination(const struct code_view *self, const destination_vec *all, size_t index,
                     struct line *line)
{
	const struct destination *destination = &all->items[index];
	uint64_t total = 0;
	vec_each (other, all)
		total += destination_weight(self, other);
	AUTO(strbuf_free) struct strbuf name = {0};
	render_destination(&name, &self->page->annotation.function, destination);
	line_puts(line, LOOK_STRUCTURE, strbuf_string(&name));
	if (all->count > 1)
		line_printf(line, LOOK_STRUCTURE, " %.0f%%",
		            100.0 * destination_weight(self, destination) / MAX(total, 1));
	if (!destination->counts)
		line_printf(line, LOOK_STRUCTURE, " ×%" PRIu64, destination->count);
}

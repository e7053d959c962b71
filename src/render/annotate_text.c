#include "render/annotate_text.h"

#include "base/parallel.h"
#include "base/text.h"
#include "render/annotate_page.h"

const char *percent_type_name(enum percent_type type)
{
	static const char *const names[] = {
	    [PERCENT_LOCAL_PERIOD] = "local period",
	    [PERCENT_GLOBAL_PERIOD] = "global period",
	    [PERCENT_LOCAL_HITS] = "local hits",
	    [PERCENT_GLOBAL_HITS] = "global hits",
	};
	return names[type];
}

static void print_line_cost(const struct page *page, const struct line_cost *cost, double peak)
{
	for (size_t column = 0; column < page->annotation.column_count; column++) {
		double percent = annotation_percent(&page->annotation, column, cost->counts[column],
		                                    page->style->percent_type);
		page_begin_color(page, percent_color(percent));
		strbuf_two_decimals(page->text, percent, 8);
		page_end_color(page, percent_color(percent));
	}
	page_begin_color(page, percent_color(peak));
	strbuf_putc(page->text, ' ');
	page_put_position(page, cost->position, cost->address);
	page_end_color(page, percent_color(peak));
	strbuf_putc(page->text, '\n');
}

static void print_line_summary(struct page *page)
{
	AUTO_VEC line_cost_vec costs = {0};
	annotation_line_costs(&page->annotation, page->style->percent_type, &costs);
	strbuf_puts(page->text, "\nSorted summary for file ");
	strbuf_puts_visible(page->text, page_binary_path(page));
	strbuf_putc(page->text, '\n');
	strbuf_repeat(page->text, '-', 46);
	strbuf_puts(page->text, "\n\n");
	size_t start = page->text->size;
	vec_each (cost, &costs) {
		double peak = annotation_peak(&page->annotation, cost->counts, page->style->percent_type);
		if (peak > NOTABLE_PERCENT)
			print_line_cost(page, cost, peak);
	}
	if (page->text->size == start)
		strbuf_printf(page->text, " Nothing higher than %.1f%%\n", NOTABLE_PERCENT);
}

static void page_free(struct page *page)
{
	explanation_free(&page->explanation);
	annotation_free(&page->annotation);
	vec_free(&page->rows);
}

struct print_job {
	const struct annotate_printer *printer;
	const struct annotation_plan *plan;
};

static struct error *print_function(void *context, unsigned worker, size_t index,
                                    struct strbuf *text)
{
	const struct print_job *job = context;
	const struct annotate_printer *printer = job->printer;
	const struct annotate_style *style = printer->style;
	const struct planned_function *planned = &job->plan->functions.items[index];
	AUTO(page_free) struct page page = {.style = style, .planned = planned, .text = text};
	if (style->parts) {
		TRY(annotation_build_whole(&page.annotation, printer->functions, planned->sampled.image,
		                           planned->sampled.symbol, &planned->events->columns));
		TRY(explain(&page.explanation, &page.annotation, printer->evidence, style->parts));
	} else {
		TRY(annotation_build(&page.annotation, &planned->sampled, &planned->events->columns));
	}

	bool has_samples = page.annotation.column_count;
	bool is_compact = style->form == FORM_COMPACT || (style->form == FORM_DEFAULT && !has_samples);
	bool has_source = is_compact ? style->compact_source : style->long_source;
	annotation_list(&page.annotation, has_source ? printer->sources : NULL, &page.rows);
	if (style->line_summary && has_samples)
		print_line_summary(&page);
	/* Last, so that LLVM has had the longest time to load. */
	TRY(function_disassemble(&page.annotation.function, printer->disassembler, worker));
	if (is_compact)
		print_compact_form(&page);
	else
		print_long_form(&page);
	progress_advance(printer->runtime, 1);
	return NULL;
}

struct error *print_annotations(const struct annotate_printer *printer,
                                const struct annotation_plan *plan, struct output *output)
{
	struct print_job job = {printer, plan};
	progress_begin(printer->runtime, "annotating", plan->functions.count);
	return parallel_print(printer->runtime->threads, plan->functions.count, print_function, &job,
	                      output);
}

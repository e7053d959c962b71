/* The compact form, --stdio2: labels and arrows instead of addresses, and no zeros. */
#include "base/text.h"
#include "render/access_words.h"
#include "render/annotate_explained.h"
#include "render/instruction.h"

#include <inttypes.h>

struct compact_form {
	const struct page *page;
	int label_width, jump_count_width, mnemonic_width;
};

static void print_totals(const struct page *page)
{
	const struct event_set *events = page->planned->events;
	double samples = (double)events->total.samples;
	const char *unit = " KMG";
	for (; samples > 1000 && unit[1]; unit++)
		samples /= 1000;
	strbuf_printf(page->text, "Samples: %" PRIu64 "%c of event%s '", (uint64_t)samples, *unit,
	              events->is_group ? "s" : "");
	strbuf_puts_visible(page->text, events->name);
	strbuf_printf(
	    page->text, "', %" PRIu64 " Hz, Event count (approx.): %" PRIu64 ", [percent: %s]\n",
	    events->frequency, events->total.period, percent_type_name(page->style->percent_type));
}

static void print_heading(const struct page *page)
{
	const struct function *function = &page->annotation.function;
	if (page_explains(page, EXPLAIN_EXACT))
		strbuf_printf(page->text, "Exact counts: %" PRIu64 " instructions executed\n",
		              page->annotation.column_count ? page->annotation.totals[0].period : 0);
	else if (page->annotation.column_count)
		print_totals(page);
	if (page->style->narrowing)
		strbuf_printf(page->text, "Counting %s\n", page->style->narrowing);
	strbuf_puts_visible(page->text, image_symbol_name(function->image, function->symbol));
	strbuf_puts(page->text, "() ");
	strbuf_puts_visible(page->text, page_binary_path(page));
	if (page->planned->has_namesake) {
		strbuf_puts(page->text, "  // ");
		page_put_distinction(page);
	}
	strbuf_putc(page->text, '\n');
}

/* The first row has the title, unless it has figures. */
static void put_cells(const struct page *page, const struct listing_row *row)
{
	const struct annotation *annotation = &page->annotation;
	const struct counts *counts = annotation_counts(annotation, row->instruction);
	size_t start = page->text->size;
	if (row->kind == ROW_INSTRUCTION &&
	    annotation_peak(annotation, counts, PERCENT_LOCAL_HITS) > 0) {
		for (size_t column = 0; column < annotation->column_count; column++)
			page_put_cell(page, column, counts[column], "", " ");
	} else if (row == page->rows.items && annotation->column_count && !page->style->parts) {
		strbuf_puts(page->text, measure_title(page->style->measure));
	}
	strbuf_repeat(page->text, ' ', page_cells_width(page) - (ptrdiff_t)(page->text->size - start));
	if (page->style->parts)
		put_explained_cells(page, row);
	strbuf_putc(page->text, ' ');
}

static void put_source(const struct compact_form *form, const struct listing_row *row)
{
	const struct page *page = form->page;
	if (!row->text[strspn(row->text, " \t\f\v")])
		return;
	page_begin_color(page, COLOR_FAINT);
	size_t start = page->text->size;
	if (row->line && page->style->line_numbers)
		strbuf_decimal(page->text, row->line, 0, ' ');
	strbuf_repeat(page->text, ' ',
	              form->label_width + form->jump_count_width + 1 -
	                  (ptrdiff_t)(page->text->size - start));
	strbuf_putc(page->text, ' ');
	page_put_source(page, row);
	page_end_color(page, COLOR_FAINT);
}

static int label_size(const struct function *function, const struct instruction *instruction)
{
	return (instruction->is_cold ? (int)strlen(COLD_LABEL_PREFIX) : 0) +
	       hex_width(instruction_offset(function, instruction));
}

static void put_label(const struct compact_form *form, const struct instruction *instruction)
{
	const struct page *page = form->page;
	const struct annotate_style *style = page->style;
	const struct function *function = &page->annotation.function;
	bool is_target =
	    instruction->jump_sources ||
	    (style->parts &&
	     page->explanation.cases[instruction - function->instructions.items].ranges.count);
	if (form->jump_count_width && instruction->jump_sources) {
		strbuf_decimal(page->text, instruction->jump_sources, form->jump_count_width - 1, ' ');
		strbuf_putc(page->text, ' ');
	} else {
		strbuf_repeat(page->text, ' ', form->jump_count_width);
	}
	if (style->offsets && !is_target && style->offset_level < OFFSETS_OF_ALL &&
	    !(style->offset_level == OFFSETS_OF_CALLS && flow_is_call(instruction->decoded.flow))) {
		strbuf_repeat(page->text, ' ', form->label_width + 2);
		return;
	}
	page_begin_color(page, COLOR_ADDRESS);
	if (style->offsets) {
		strbuf_repeat(page->text, ' ', form->label_width - label_size(function, instruction));
		render_label(page->text, function, instruction);
	} else {
		strbuf_hex(page->text, instruction->address, form->label_width, ' ');
	}
	strbuf_putc(page->text, ':');
	page_end_color(page, COLOR_ADDRESS);
	strbuf_putc(page->text, ' ');
}

static void put_instruction(const struct compact_form *form, const struct instruction *instruction)
{
	static const char *const arrows[] = {[ARROW_NONE] = "  ",
	                                     [ARROW_UP] = "↑ ",
	                                     [ARROW_DOWN] = "↓ ",
	                                     [ARROW_OUT] = "→ ",
	                                     [ARROW_RETURN] = "← "};
	const struct page *page = form->page;
	const struct function *function = &page->annotation.function;
	put_label(form, instruction);
	if (page->style->encodings)
		render_encoding(page->text, function, instruction);
	uint32_t index = instruction - function->instructions.items;
	bool never_ran =
	    page_explains(page, EXPLAIN_EXACT) && !page->explanation.exact[index].executions;
	page_begin_color(page, never_ran ? COLOR_FAINT : NULL);
	strbuf_puts(page->text, arrows[instruction_arrow(instruction)]);
	render_compact_instruction(page->text, function, instruction, form->mnemonic_width,
	                           !page->style->offsets);
	render_accesses(page->style->accesses, page->style->operand_types, function,
	                instruction->address, "  // ", page->text);
	page_end_color(page, never_ran ? COLOR_FAINT : NULL);
	if (page->style->parts)
		put_explained_remarks(page, index);
}

static int jump_count_width(const struct function *function)
{
	uint32_t most = 0;
	vec_each (instruction, &function->instructions)
		most = MAX(most, instruction->jump_sources);
	return most >= 100 ? 6 : most >= 10 ? 3 : 2;
}

void print_compact_form(const struct page *page)
{
	const struct function *function = &page->annotation.function;
	const struct annotate_style *style = page->style;
	struct compact_form form = {
	    .page = page,
	    .label_width =
	        hex_width(function->bytes.size + (style->offsets ? 0 : function->symbol->start)),
	    .jump_count_width = style->jump_counts ? jump_count_width(function) : 0,
	    .mnemonic_width = mnemonic_width(function),
	};
	int last_label = label_size(function, vec_last(&function->instructions));
	form.label_width = MAX(form.label_width, last_label);
	print_heading(page);
	if (style->parts) {
		print_explanation_tables(page);
		print_explained_titles(page);
	}
	vec_each (row, &page->rows) {
		if (style->parts && (row == page->rows.items || row[-1].kind == ROW_INSTRUCTION))
			print_explained_labels(page, row->instruction,
			                       form.label_width + form.jump_count_width + 3);
		put_cells(page, row);
		if (row->kind == ROW_INSTRUCTION)
			put_instruction(&form, &function->instructions.items[row->instruction]);
		else
			put_source(&form, row);
		page_end_line(page);
	}
}

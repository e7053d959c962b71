/* The long form, --stdio: every instruction with its address and figures. */
#include "base/text.h"
#include "image/files.h"
#include "render/access_words.h"
#include "render/annotate_page.h"
#include "render/instruction.h"

#include <inttypes.h>

struct long_form {
	const struct page *page;
	int address_width;
	const struct source_position *named; /* by the last remark of -l */
};

static void print_heading(const struct page *page)
{
	const struct annotation *annotation = &page->annotation;
	struct strbuf *text = page->text;
	size_t start = text->size;
	strbuf_printf(text, " %-*s|\tSource code & Disassembly of ", page_cells_width(page),
	              annotation->column_count ? measure_title(page->style->measure) : "");
	page_put_path(page, page_binary_path(page));
	if (annotation->column_count) {
		strbuf_puts(text, " for ");
		strbuf_puts_visible(text, page->planned->events->name);
		strbuf_printf(text, " (%" PRIu64 " samples, percent: %s)", annotation->totals[0].samples,
		              percent_type_name(page->style->percent_type));
	}
	if (page->style->narrowing)
		strbuf_printf(text, ", %s", page->style->narrowing);
	strbuf_putc(text, '\n');
	strbuf_repeat(text, '-', (ptrdiff_t)(text->size - start) + 4);
	strbuf_putc(text, '\n');
}

static void print_hit_list(const struct page *page)
{
	const struct annotation *annotation = &page->annotation;
	for (size_t i = 0; i < annotation->function.instructions.count; i++)
		if (annotation_counts(annotation, i)->samples)
			strbuf_printf(page->text, "%32" PRIx64 ": %" PRIu64 "\n",
			              annotation->function.instructions.items[i].address,
			              annotation_counts(annotation, i)->samples);
	strbuf_printf(page->text, "%32s: %" PRIu64 "\n", "h->nr_samples",
	              annotation->totals[0].samples);
}

static void put_margin(const struct page *page)
{
	strbuf_repeat(page->text, ' ', page_cells_width(page) + 1);
	strbuf_putc(page->text, ':');
}

static void print_blank_line(const struct page *page)
{
	put_margin(page);
	strbuf_putc(page->text, '\n');
}

/* `line` is 0 for text that is not a source line. */
static void begin_text_line(const struct long_form *form, uint32_t line)
{
	struct strbuf *text = form->page->text;
	put_margin(form->page);
	strbuf_putc(text, ' ');
	size_t start = text->size;
	if (line)
		strbuf_decimal(text, line, 0, ' ');
	strbuf_repeat(text, ' ', form->address_width - (ptrdiff_t)(text->size - start));
	strbuf_putc(text, ' ');
}

static void print_preamble(const struct long_form *form)
{
	const struct page *page = form->page;
	const struct function *function = &page->annotation.function;
	const struct elf_file *file = image_runtime_file(function->image);
	const struct elf_section *section = file ? elf_section_at(file, function->symbol->start) : NULL;
	for (int i = 0; i < 3; i++)
		print_blank_line(page);
	if (section) {
		begin_text_line(form, 0);
		strbuf_puts(page->text, "Disassembly of section ");
		strbuf_puts_visible(page->text, section->name);
		strbuf_puts(page->text, ":\n");
		print_blank_line(page);
	}
	begin_text_line(form, 0);
	strbuf_hex(page->text, function->symbol->start, function->arch->word_size * 2, '0');
	strbuf_puts(page->text, " <");
	strbuf_puts_visible(page->text, image_symbol_name(function->image, function->symbol));
	strbuf_puts(page->text, ">:\n");
	if (page->planned->has_namesake) {
		begin_text_line(form, 0);
		strbuf_puts(page->text, "// ");
		page_put_distinction(page);
		strbuf_putc(page->text, '\n');
	}
}

static void print_source(const struct long_form *form, const struct listing_row *row)
{
	const struct page *page = form->page;
	if (!row->text[strspn(row->text, " \t\f\v")]) {
		print_blank_line(page);
		return;
	}
	begin_text_line(form, row->line);
	page_put_source(page, row);
	strbuf_putc(page->text, '\n');
}

static void put_line_remark(struct long_form *form, uint32_t index, const char *color)
{
	const struct page *page = form->page;
	const struct annotation *annotation = &page->annotation;
	if (annotation_peak(annotation, annotation_counts(annotation, index),
	                    page->style->percent_type) <= NOTABLE_PERCENT)
		return;
	const struct source_position *position = &annotation->positions[index];
	if (form->named && position->file && form->named->file == position->file &&
	    form->named->line == position->line)
		return;
	form->named = position;
	page_begin_color(page, color);
	strbuf_puts(page->text, " // ");
	page_put_position(page, *position, annotation->function.instructions.items[index].address);
	page_end_color(page, color);
}

static void print_instruction(struct long_form *form, uint32_t index)
{
	const struct page *page = form->page;
	const struct function *function = &page->annotation.function;
	const struct instruction *instruction = &function->instructions.items[index];
	struct strbuf *text = page->text;
	const char *color = NULL;
	for (size_t column = 0; column < page->annotation.column_count; column++)
		color = page_put_cell(page, column, annotation_counts(&page->annotation, index)[column],
		                      " ", "");
	strbuf_puts(text, " : ");
	page_begin_color(page, COLOR_ADDRESS);
	strbuf_hex(text, instruction->address, form->address_width + 2, ' ');
	strbuf_putc(text, ':');
	page_end_color(page, COLOR_ADDRESS);
	page_begin_color(page, COLOR_INSTRUCTION);
	strbuf_repeat(text, ' ', 8 - (form->address_width + 1) % 8);
	if (page->style->encodings)
		render_encoding(text, function, instruction);
	render_instruction(text, function, instruction);
	page_end_color(page, COLOR_INSTRUCTION);
	render_accesses(page->style->accesses, page->style->operand_types, function,
	                instruction->address, "  // ", text);
	if (page->style->line_summary)
		put_line_remark(form, index, color);
	strbuf_putc(text, '\n');
}

void print_long_form(const struct page *page)
{
	struct long_form form = {
	    .page = page,
	    .address_width = hex_width(vec_last(&page->annotation.function.instructions)->address)};
	print_heading(page);
	if (page->style->hit_list && page->annotation.column_count)
		print_hit_list(page);
	print_preamble(&form);
	vec_each (row, &page->rows) {
		if (row->kind == ROW_INSTRUCTION)
			print_instruction(&form, row->instruction);
		else
			print_source(&form, row);
	}
}

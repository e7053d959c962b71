#include "render/annotate_page.h"

#include "base/text.h"
#include "image/files.h"

#include <ctype.h>

void page_begin_color(const struct page *page, const char *color)
{
	if (color && page->style->color)
		strbuf_puts(page->text, color);
}

void page_end_color(const struct page *page, const char *color)
{
	page_begin_color(page, color ? "\033[m" : NULL);
}

const char *measure_title(enum annotate_measure measure)
{
	static const char *const titles[] = {
	    [SHOW_PERCENT] = "Percent", [SHOW_SAMPLES] = "Samples", [SHOW_PERIOD] = "Period"};
	return titles[measure];
}

static int cell_width(const struct page *page)
{
	return page->style->measure == SHOW_PERIOD ? 11 : 7;
}

int page_cells_width(const struct page *page)
{
	return (cell_width(page) + 1) * (int)page->annotation.column_count;
}

const char *page_put_cell(const struct page *page, size_t column, struct counts counts,
                          const char *before, const char *after)
{
	double percent =
	    annotation_percent(&page->annotation, column, counts, page->style->percent_type);
	return page_put_figure(page, counts, percent, before, after);
}

const char *page_put_figure(const struct page *page, struct counts counts, double percent,
                            const char *before, const char *after)
{
	enum annotate_measure measure = page->style->measure;
	const char *color = percent_color(percent);
	page_begin_color(page, color);
	strbuf_puts(page->text, before);
	if (measure == SHOW_PERCENT)
		strbuf_two_decimals(page->text, percent, cell_width(page));
	else
		strbuf_decimal(page->text, measure == SHOW_PERIOD ? counts.period : counts.samples,
		               cell_width(page), ' ');
	strbuf_puts(page->text, after);
	page_end_color(page, color);
	return color;
}

const char *page_binary_path(const struct page *page)
{
	struct image *image = page->annotation.function.image;
	const struct elf_file *file = image_runtime_file(image);
	return file && image_identity(image)->kind == IMAGE_KERNEL ? file->path
	                                                           : image_long_name(image);
}

void page_put_path(const struct page *page, const char *path)
{
	strbuf_puts_visible(page->text, page->style->full_paths ? path : path_base_name(path));
}

void page_put_position(const struct page *page, struct source_position position, uint64_t address)
{
	if (position.file) {
		page_put_path(page, position.file->path);
		strbuf_putc(page->text, ':');
		strbuf_decimal(page->text, position.line, 0, ' ');
	} else {
		strbuf_puts_visible(page->text, image_short_name(page->annotation.function.image));
		strbuf_putc(page->text, '[');
		strbuf_hex(page->text, address, 0, ' ');
		strbuf_putc(page->text, ']');
	}
}

void page_put_source(const struct page *page, const struct listing_row *row)
{
	if (row->kind == ROW_FILE) {
		strbuf_puts(page->text, "// ");
		page_put_path(page, row->text);
		return;
	}
	const char *start = row->text;
	while (isspace((unsigned char)*start))
		start++;
	page_put_line(page, start);
}

void page_end_line(const struct page *page)
{
	while (page->text->data[page->text->size - 1] == ' ')
		page->text->size--;
	strbuf_putc(page->text, '\n');
}

void page_put_line(const struct page *page, const char *line)
{
	const char *start = line, *end = start + strlen(start);
	while (end > start && isspace((unsigned char)end[-1]))
		end--;
	size_t origin = page->text->size;
	for (const char *tab; (tab = memchr(start, '\t', end - start)); start = tab + 1) {
		strbuf_add_visible(page->text, start, tab - start);
		strbuf_repeat(page->text, ' ', 8 - (ptrdiff_t)((page->text->size - origin) % 8));
	}
	strbuf_add_visible(page->text, start, end - start);
}

void page_put_distinction(const struct page *page)
{
	const struct function *function = &page->annotation.function;
	AUTO_FREE char *full_name = symbol_full_name(function->symbol);
	strbuf_puts_visible(page->text, full_name);
	struct source_function source;
	const char *file = function->symbol->file;
	if (image_function_at(function->image, function->symbol->start, &source) &&
	    source.declared.file)
		file = source.declared.file->path;
	if (file) {
		strbuf_puts(page->text, " in ");
		strbuf_puts_visible(page->text, file);
	} else {
		strbuf_puts(page->text, " at ");
		strbuf_hex(page->text, function->symbol->start, 0, ' ');
	}
}

int hex_width(uint64_t value)
{
	return (67 - __builtin_clzll(value | 1)) / 4;
}

/* What the two text forms of an annotation share. */
#pragma once

#include "render/annotate_text.h"
#include "render/colors.h"

/* One function on its way to text. */
struct page {
	const struct annotate_style *style;
	const struct planned_function *planned;
	struct annotation annotation;
	struct explanation explanation; /* empty without style.parts */
	listing_row_vec rows;
	struct strbuf *text;
};

void print_long_form(const struct page *page);
void print_compact_form(const struct page *page);

/* These do nothing if `color` is NULL or the style has none. */
void page_begin_color(const struct page *page, const char *color);
void page_end_color(const struct page *page, const char *color);

/* Of all columns together, with a space for each. */
int page_cells_width(const struct page *page);

/* One column's figure, right-aligned, between the two margins. Returns its colour. */
const char *page_put_cell(const struct page *page, size_t column, struct counts counts,
                          const char *before, const char *after);

/* The binary, as headings name it: the kernel by its vmlinux, if the code is from one. */
const char *page_binary_path(const struct page *page);

/* The same, given the share that the counts are. */
const char *page_put_figure(const struct page *page, struct counts counts, double percent,
                            const char *before, const char *after);

/* Drops the spaces at the end first. */
void page_end_line(const struct page *page);

/* A source line as it is indented, with spaces for tabs. */
void page_put_line(const struct page *page, const char *line);

/* The whole path or its last part, as the style says. */
void page_put_path(const struct page *page, const char *path);

/* "file.c:12", or "binary[address]" where the line is unknown. */
void page_put_position(const struct page *page, struct source_position position, uint64_t address);

/* A source line without its indentation, or the name of a file. */
void page_put_source(const struct page *page, const struct listing_row *row);

/* What tells the function from others of its name: its parameters and its file. */
void page_put_distinction(const struct page *page);

int hex_width(uint64_t value);

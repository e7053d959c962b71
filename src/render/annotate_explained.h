/* What an explanation adds to the compact form. The page must have one. */
#pragma once

#include "render/annotate_page.h"

/* The caveats, and then the tables of loops, inlined calls and source lines. */
void print_explanation_tables(const struct page *page);

/* The titles of the listing's columns, as a line. */
void print_explained_titles(const struct page *page);

/* The columns after the shares, and the loops' brackets. */
void put_explained_cells(const struct page *page, const struct listing_row *row);

/* The lines before an instruction, whose own text is `indent` further in: its cases, and so on. */
void print_explained_labels(const struct page *page, uint32_t index, int indent);

void put_explained_remarks(const struct page *page, uint32_t index);

/* A figure of the time with calls, in the form of page_put_cell with a space after it. */
void put_call_cell(const struct page *page, size_t column, struct counts counts);

static inline bool page_explains(const struct page *page, uint32_t part)
{
	return page->style->parts & part;
}

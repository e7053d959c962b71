/*
 * The figures and remarks that stand beside an instruction. They come from one const table of
 * providers, so a column that is added there appears in text, the browser, JSON and the HTML page.
 */
#pragma once

#include "listing/listing.h"
#include "table/cell.h"

enum front_end {
	IN_TEXT = 1 << 0,
	IN_PLAIN_BROWSER = 1 << 1,
	IN_RANGE_BROWSER = 1 << 2, /* the browser while it shows least and most cycles */
	IN_BROWSER = IN_PLAIN_BROWSER | IN_RANGE_BROWSER,
	IN_HTML = 1 << 3,
};

struct listing_column {
	int field;         /* what it shows, in its provider's terms */
	const char *name;  /* of its member in JSON; NULL if JSON leaves it out */
	const char *title; /* NULL if only JSON has it */
	int width;         /* without the space that follows it */
	uint8_t only;      /* enum front_end: those that show it; 0 for all */
	bool needs_cycles; /* it is shown only if the branch stacks have cycles */
	bool fills_gap;    /* its title and cells end in a space or a mark, so no space follows */
	const struct column_provider *provider; /* listing_columns sets it */
};

/* One source of figures. It has `counts` or `cell` if it has columns; the rest may be NULL. */
struct column_provider {
	uint32_t part; /* enum analysis_part: the provider applies while that is shown */
	const struct listing_column *columns;
	size_t column_count;
	/* The counts of its only column, by event, or NULL. They are shown in the style's measure. */
	const struct counts *(*counts)(const struct listing *listing, uint32_t index);
	bool includes_calls; /* see listing_share */
	/* The cell of one column. JSON gathers an instruction's cells in an object named `group`. */
	struct cell (*cell)(const struct listing *listing, uint32_t index, int field,
	                    struct strbuf *scratch);
	const char *group;
	/* JSON leaves that object out where this returns false. */
	bool (*knows)(const struct listing *listing, uint32_t index);
	const destination_vec *(*destinations)(const struct listing *listing, uint32_t index);
	void (*remark)(struct strbuf *text, const struct listing *listing, uint32_t index);
};

/* In the order of the columns. The first gives the samples themselves. */
extern const struct column_provider column_providers[];
extern const size_t column_provider_count;

typedef VEC(struct listing_column) listing_column_vec;

/* Appends the columns that a front end shows, but for those of the `omitted` parts. */
void listing_columns(const struct listing *listing, enum front_end front_end, uint32_t omitted,
                     listing_column_vec *columns);

/* The cell's text lasts until `scratch` changes. */
static inline struct cell listing_cell(const struct listing *listing,
                                       const struct listing_column *column, uint32_t index,
                                       struct strbuf *scratch)
{
	scratch->size = 0;
	return column->provider->cell(listing, index, column->field, scratch);
}

/* One event's counts in the style's measure, coloured by their share; see listing_share. */
struct cell listing_figure(const struct listing *listing, const struct counts *counts, size_t event,
                           bool includes_calls);

/* Appends `lead` and the remarks of those of the parts that are shown; false if there are none. */
bool listing_put_remarks(struct strbuf *text, const struct listing *listing, uint32_t index,
                         uint32_t parts, const char *lead);

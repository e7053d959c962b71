/*
 * A table is a list of columns over the rows of some model. It holds no cells: writers ask for each
 * one when they need it, from any thread. Text (table/text.h), JSON (table/json.h) and the browser
 * each have one writer for all tables, so a figure cannot differ between them.
 */
#pragma once

#include "base/vec.h"
#include "table/cell.h"

enum column_flag {
	COLUMN_LEFT = 1 << 0,       /* its cells are aligned to the left */
	COLUMN_TITLE_LEFT = 1 << 1, /* its title is */
	COLUMN_FITS = 1 << 2,       /* table_fit widens it to its widest cell */
	COLUMN_CLIPS = 1 << 3,      /* a cell or title that is too wide is cut */
	COLUMN_CONTINUES = 1 << 4,  /* the upper title of the column before covers this one too */
	/* The rest are habits of perf's text. */
	COLUMN_NO_GAP = 1 << 5,    /* it touches the column before it */
	COLUMN_SPACED = 1 << 6,    /* each of its parts starts with a space */
	COLUMN_PADS_LINE = 1 << 7, /* it is padded at the end of a line too */
	COLUMN_WORDS = COLUMN_LEFT | COLUMN_TITLE_LEFT | COLUMN_FITS,
};

struct table_column {
	const char *name;  /* of its member in JSON; NULL if JSON leaves the column out */
	const char *title; /* NULL if text and the browser leave the column out */
	uint32_t field;    /* what it shows, in the getter's own terms, with `index` and `data` */
	int width;         /* the least; table_fit may raise it */
	uint32_t flags;
	const char *upper; /* a second title, above; dashes stretch it if it covers several columns */
	const char *group; /* JSON puts neighbours of one group into an object of that name */
	uint64_t index;
	const void *data;
	int most_width;        /* the limit for table_fit; 0 for none */
	int parts, part_width; /* for several figures side by side, such as one for each event */
};

struct cell_request {
	const void *model;
	const struct table_column *column;
	size_t row, part;
	struct strbuf *scratch; /* empty; the cell's text may be written here */
};

typedef struct cell cell_getter(const struct cell_request *request);

/* Set the first three members and zero the rest. */
struct table {
	const void *model;
	cell_getter *get;
	size_t row_count;
	VEC(struct table_column) columns;
};

void table_add_columns(struct table *table, const struct table_column *columns, size_t count);
void table_free(struct table *table);

/* The cell's text lasts until `scratch` changes. */
static inline struct cell table_cell(const struct table *table, const struct table_column *column,
                                     size_t row, size_t part, struct strbuf *scratch)
{
	scratch->size = 0;
	return table->get(&(struct cell_request){table->model, column, row, part, scratch});
}

/*
 * Widens each column to its title and, with COLUMN_FITS, to its cells in the rows from `first` up
 * to `end`. `measure` gives the width of a text; if it is NULL, bytes count, as in perf.
 */
void table_fit_rows(struct table *table, size_t first, size_t end, unsigned threads,
                    int (*measure)(const char *text));

static inline void table_fit(struct table *table)
{
	table_fit_rows(table, 0, table->row_count, 1, NULL);
}

/*
 * One function's instructions with their counts and source positions. It is built in steps, so
 * that a renderer pays only for what it shows. Arrays are indexed like function.instructions.
 */
#pragma once

#include "code/function.h"
#include "image/source_text.h"
#include "view/sampled.h"

enum percent_type {
	PERCENT_LOCAL_PERIOD,
	PERCENT_GLOBAL_PERIOD,
	PERCENT_LOCAL_HITS,
	PERCENT_GLOBAL_HITS,
};

/* One event's column. */
struct event_column {
	uint32_t event;
	struct counts total; /* what a global percentage is of */
};

typedef VEC(struct event_column) event_column_vec;

struct annotation {
	struct function function;
	const struct event_column *columns;
	size_t column_count;               /* 0 for a function with no samples */
	struct counts *counts;             /* see annotation_counts */
	struct counts *totals;             /* of the function, by column */
	struct source_position *positions; /* NULL until annotation_find_positions */
	struct arena arena;
};

/*
 * Decodes the function and counts its samples; function_disassemble adds the text. The columns must
 * outlive the annotation. Free it even after an error.
 */
struct error *annotation_build(struct annotation *annotation,
                               const struct sampled_function *sampled,
                               const event_column_vec *columns) MUST_CHECK;

/*
 * The same for a function together with its cold part, whichever of the two `symbol` is. It keeps
 * its columns even without samples, since its calls may have some.
 */
struct error *annotation_build_whole(struct annotation *annotation,
                                     const struct sampled_functions *functions, struct image *image,
                                     const struct symbol *symbol, const event_column_vec *columns)
    MUST_CHECK;
void annotation_free(struct annotation *annotation);

void annotation_find_positions(struct annotation *annotation);

/* An instruction's counts, one for each column. */
static inline struct counts *annotation_counts(const struct annotation *annotation, size_t index)
{
	return annotation->counts + index * annotation->column_count;
}

double annotation_percent(const struct annotation *annotation, size_t column, struct counts counts,
                          enum percent_type type);

/* The greatest percentage among the columns of one row of counts. */
double annotation_peak(const struct annotation *annotation, const struct counts *row,
                       enum percent_type type);

struct line_cost {
	struct source_position position; /* no file for an instruction whose line is unknown */
	uint64_t address;                /* of the first instruction that has samples */
	struct counts *counts;           /* by column */
};

typedef VEC(struct line_cost) line_cost_vec;

/* Appends every line that has samples, hottest first. The counts live as long as the annotation. */
void annotation_line_costs(struct annotation *annotation, enum percent_type type,
                           line_cost_vec *costs);

enum listing_row_kind {
	ROW_INSTRUCTION,
	ROW_SOURCE,
	ROW_FILE, /* the next source rows are from this file; only where there are several */
};

struct listing_row {
	enum listing_row_kind kind;
	uint32_t instruction; /* its index; for the other kinds, that of the next one */
	uint32_t line;
	const char *text; /* the source line, or the file's path; untrusted */
};

typedef VEC(struct listing_row) listing_row_vec;

/* Appends the instructions in order; with `sources`, each after the lines that lead up to it. */
void annotation_list(struct annotation *annotation, struct source_cache *sources,
                     listing_row_vec *rows);

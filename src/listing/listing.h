/*
 * A listing is one function with its samples, as rows. Text, the browser, JSON, the HTML page and
 * diff all walk it, and take the figures and remarks of an instruction from listing/columns.h. It
 * is built in steps, so that a front end pays only for what it shows.
 */
#pragma once

#include "listing/analysis.h"
#include "query/short_names.h"

enum percent_type {
	PERCENT_LOCAL_PERIOD,
	PERCENT_GLOBAL_PERIOD,
	PERCENT_LOCAL_HITS,
	PERCENT_GLOBAL_HITS,
};

enum annotate_form {
	FORM_DEFAULT, /* long; compact for a function with no samples */
	FORM_LONG,
	FORM_COMPACT,
	FORM_JSON, /* see commands/annotate/json.h */
};

enum annotate_measure {
	SHOW_PERCENT,
	SHOW_SAMPLES,
	SHOW_PERIOD,
};

/* Which instructions of the compact form show their offset. */
enum offset_level {
	OFFSETS_OF_TARGETS = 1,
	OFFSETS_OF_CALLS,
	OFFSETS_OF_ALL,
};

struct annotate_style {
	enum annotate_form form;
	enum annotate_measure measure;
	enum percent_type percent_type;
	bool color;
	bool long_source, compact_source; /* whether each form has source lines */
	bool encodings;
	bool line_summary;
	bool full_paths;
	bool hit_list;
	bool short_names;
	bool only_hot;              /* stretches with no samples are left out */
	bool memory, operand_types; /* remarks on sampled accesses, and on the types of operands */
	const char *narrowing;      /* what the samples are limited to, for the heading; or NULL */

	/* For the compact form: */
	bool offsets; /* rather than addresses */
	bool line_numbers, jump_counts;
	uint64_t offset_level;
	uint32_t parts; /* enum analysis_part; those shown, which in text mean this form */
};

enum listing_row_kind {
	ROW_INSTRUCTION,
	ROW_SOURCE,
	ROW_BLANK, /* a source line with nothing on it */
	ROW_FILE,  /* the next source rows are from this file; only where there are several */
	ROW_LOOP,
	ROW_CASES,
	ROW_COLD, /* the cold part starts here */
	ROW_GAP,  /* stands for instructions that are left out; its text says how many */
};

struct listing_row {
	enum listing_row_kind kind;
	uint32_t instruction; /* its index; for the other kinds, that of the next one */
	uint32_t number;      /* of the line or the loop */
	const char *text;     /* the source line without its indentation, or the path; untrusted */
};

/* Set the first three members and zero the rest. The style and the inputs must outlive it. */
struct listing {
	const struct annotate_style *style;
	struct analysis_inputs *inputs;
	bool shows_accesses; /* the inputs must then be prepared for ANALYZE_MEMORY */

	struct function function;
	const struct event_column *events;
	size_t event_count;                /* 0 for a function with no samples */
	struct counts *counts;             /* see listing_counts */
	struct counts *totals;             /* of the function, by event */
	struct source_position *positions; /* by instruction; NULL until listing_find_positions */
	struct analysis analysis;
	VEC(struct listing_row) rows;     /* empty until listing_lay_out */
	uint32_t *row_of;                 /* by instruction */
	struct field_refs *operand_types; /* NULL unless the style asks for them */
	struct short_names names;         /* empty until listing_shorten_names */
	struct arena arena;
};

/*
 * Decodes the function and counts its samples; function_disassemble adds the text. The events must
 * outlive the listing. Free it even after an error.
 */
struct error *listing_build(struct listing *listing, const struct sampled_function *sampled,
                            const event_column_vec *events) MUST_CHECK;

/*
 * Builds the listing of a function together with its cold part, whichever of the two `symbol` is.
 * It keeps its events even without samples, since its calls may have some.
 */
struct error *listing_build_whole(struct listing *listing, struct image *image,
                                  const struct symbol *symbol, const event_column_vec *events)
    MUST_CHECK;
void listing_free(struct listing *listing);

/* Adds the parts that it lacks. The error for one that is not available says how to record it. */
struct error *listing_analyze(struct listing *listing, uint32_t parts) MUST_CHECK;

void listing_find_positions(struct listing *listing);

/*
 * Makes the rows anew, without those whose kind has its bit in `omitted`. With `sources`, each
 * instruction comes after the lines that lead up to it.
 */
void listing_lay_out(struct listing *listing, struct source_cache *sources, uint32_t omitted);

/* Whether one of the parts has been worked out, and the style shows it. */
static inline bool listing_shows(const struct listing *listing, uint32_t parts)
{
	uint32_t memory = listing->shows_accesses || listing->operand_types ? ANALYZE_MEMORY : 0;
	return ((listing->style->parts & listing->analysis.parts) | memory | ANALYZE_SAMPLES) & parts;
}

static inline const struct instruction *listing_instruction(const struct listing *listing,
                                                            uint32_t index)
{
	return &listing->function.instructions.items[index];
}

/* Whether exact counts are shown, and say that the instruction never ran. */
static inline bool listing_never_ran(const struct listing *listing, uint32_t index)
{
	return listing_shows(listing, ANALYZE_EXACT) && !listing->analysis.exact[index].executions;
}

/* An instruction's counts, one for each event. */
static inline struct counts *listing_counts(const struct listing *listing, size_t index)
{
	return listing->counts + index * listing->event_count;
}

/* An instruction's own counts with the time under it, if that has been worked out. */
static inline struct counts listing_with_calls(const struct listing *listing, size_t index,
                                               size_t event)
{
	struct counts sum = listing_counts(listing, index)[event];
	if (listing->analysis.calls && listing->analysis.calls[index].counts)
		counts_add(&sum, listing->analysis.calls[index].counts[event]);
	return sum;
}

/* Whether any event has samples in `counts`, which may be NULL. */
bool listing_has_samples(const struct listing *listing, const struct counts *counts);

/* The first event that has samples in `counts`. A share that stands alone is of this event. */
size_t listing_leading_event(const struct listing *listing, const struct counts *counts);

/*
 * One event's share, of the style's percent type. If the counts include calls, a local share is of
 * the function with all that it calls.
 */
double listing_share(const struct listing *listing, const struct counts *counts, size_t event,
                     bool includes_calls);

/* The share of an event's whole period, whatever the style says. */
static inline double listing_global_share(const struct listing *listing,
                                          const struct counts *counts, size_t event)
{
	return percent_of(counts[event].period, listing->events[event].total.period);
}

/* The greatest share among the events. */
double listing_peak(const struct listing *listing, const struct counts *counts);

/* Appends the instructions that have samples, hottest first. Calls count if they are shown. */
void listing_rank_instructions(const struct listing *listing, u32_vec *ranked);

struct line_cost {
	struct source_position position; /* no file for an instruction whose line is unknown */
	uint64_t address;                /* of the first instruction that has samples */
	struct counts *counts;           /* by event */
};

typedef VEC(struct line_cost) line_cost_vec;

/* Appends every line that has samples, hottest first. The counts live as long as the listing. */
void listing_line_costs(struct listing *listing, line_cost_vec *costs);

/* Where an instruction was seen to lead, from the best part that is shown; or NULL. */
const destination_vec *listing_destinations(const struct listing *listing, uint32_t index);

/* One destination's share of all of an instruction's. */
double listing_destination_share(const struct listing *listing, const destination_vec *all,
                                 size_t index);

/* An instruction's sampled accesses; NULL if it has none, or they are not shown. */
static inline const struct instruction_accesses *listing_accesses(const struct listing *listing,
                                                                  uint32_t index)
{
	if (!listing->shows_accesses)
		return NULL;
	return access_profile_at(&listing->inputs->accesses, listing->function.image,
	                         listing_instruction(listing, index)->address);
}

/* Appends the untrusted type and field of an operand, if the style asks and they are known. */
bool listing_describe_operand(const struct listing *listing, uint32_t index, struct strbuf *text);

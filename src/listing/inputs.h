/*
 * What the listings of one selection share: its samples by function, and what else the recording
 * holds. Stacks, branches, a trace and accesses are each read once, when they are first needed.
 */
#pragma once

#include "image/source_text.h"
#include "listing/access_profile.h"
#include "query/blocks.h"
#include "query/sampled.h"

enum analysis_part {
	ANALYZE_CASES = 1 << 0,
	ANALYZE_LOOPS = 1 << 1,
	ANALYZE_INLINES = 1 << 2,
	ANALYZE_LINES = 1 << 3,
	/* These read the recording once more, the first time that any function needs them. */
	ANALYZE_CALLS = 1 << 4,
	ANALYZE_BRANCHES = 1 << 5,
	ANALYZE_EXACT = 1 << 6,
	ANALYZE_MEMORY = 1 << 7,  /* of the inputs only; see listing.shows_accesses */
	ANALYZE_SAMPLES = 1 << 8, /* every listing shows it */
	ANALYZE_CAUSES = 1 << 9,  /* reads a bounded part of the recording, for its registers */
};

/* One event's column. */
struct event_column {
	uint32_t event;
	struct counts total; /* what a global percentage is of */
};

typedef VEC(struct event_column) event_column_vec;

/* A function to show. */
struct code_target {
	struct image *image;
	const struct symbol *symbol;
	uint64_t address; /* of the instruction to start on; 0 for the hottest */
};

typedef VEC(struct code_target) code_target_vec;

/* Set the first three members and zero the rest. A zeroed one may be freed. */
struct analysis_inputs {
	struct session *session; /* NULL if there is no recording */
	const struct selection *selection;
	struct source_cache *sources;
	struct sampled_functions functions; /* the owner or analysis_inputs_collect fills it */
	event_column_vec events;            /* from analysis_inputs_collect */
	/* A profile with DIM_STACK, which then saves a scan, for few functions; or NULL. */
	const struct profile *lent_stacks;

	uint32_t loaded; /* enum analysis_part */
	struct profile stack_profile;
	bool *hidden_buckets;             /* of lent stacks, those that are not selected; may be NULL */
	struct key_table stack_functions; /* symbol: index in `stack_buckets`; not for lent stacks */
	uint32_t *location_functions;     /* the same index, by location */
	VEC(u32_vec) stack_buckets;       /* those whose stacks hold the function */
	struct block_profile blocks;
	struct exact_counts exact;
	struct access_profile accesses;
	struct register_samples *registers;
};

/* Takes the selected samples, and any stacks, from a profile that outlives the inputs. */
void analysis_inputs_collect(struct analysis_inputs *inputs, const struct profile *profile,
                             const uint32_t *events, size_t event_count);
void analysis_inputs_free(struct analysis_inputs *inputs);

/* Appends the collected functions that have samples, hottest first. */
void analysis_inputs_rank(const struct analysis_inputs *inputs, code_target_vec *targets);

/* Negative if `a` is the hotter by the first event in which they differ; ties break on names. */
int compare_sampled_functions(const struct sampled_function *a, const struct sampled_function *b,
                              const event_column_vec *events);

/* The parts that can be had, but for memory and the samples. */
uint32_t analysis_parts_available(const struct analysis_inputs *inputs);

/* Whether analysis_prepare would read the recording. */
bool analysis_needs_scan(const struct analysis_inputs *inputs, uint32_t parts);

/*
 * Reads from the recording what the parts need; the error says how to record what is missing. Only
 * after that may several threads analyze.
 */
struct error *analysis_prepare(struct analysis_inputs *inputs, uint32_t parts) MUST_CHECK;

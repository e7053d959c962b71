/* What a recording holds about functions besides their samples: stacks, branches, a trace. */
#pragma once

#include "image/source_text.h"
#include "query/blocks.h"
#include "query/exact.h"

/* Set the first fields and zero the rest. Other filters need another one. */
struct evidence {
	struct session *session; /* NULL if there is no recording */
	const struct selection *selection;
	struct source_cache *sources;

	uint32_t loaded;
	struct profile stack_table;
	bool has_lent_stacks; /* they are not indexed, and hold samples that are not selected */
	bool *hidden_sites;   /* those samples; may be NULL */
	struct key_table stack_functions; /* symbol: place in `stack_sites` */
	VEC(u32_vec) stack_sites;         /* the sites whose stacks hold the function */
	struct block_profile blocks;
	struct exact_counts exact;
};

/* Each reads the recording once; the error says how to record what is missing. */
struct error *evidence_load_stacks(struct evidence *evidence) MUST_CHECK;
struct error *evidence_load_branches(struct evidence *evidence) MUST_CHECK;
struct error *evidence_load_trace(struct evidence *evidence) MUST_CHECK;

/*
 * Instead of evidence_load_stacks, for few functions: uses a profile that has DIM_STACK and
 * outlives the evidence.
 */
void evidence_lend_stacks(struct evidence *evidence, const struct profile *profile);

void evidence_free(struct evidence *evidence);

bool evidence_has_stacks(const struct evidence *evidence);
bool evidence_has_branches(const struct evidence *evidence);
bool evidence_has_trace(const struct evidence *evidence);

/* The sites of indexed stacks that hold the function; NULL if there are none. */
const u32_vec *evidence_sites_with(const struct evidence *evidence, const struct symbol *symbol);

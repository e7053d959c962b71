/* How often the instructions and branches of one binary ran, for compilers and linkers. */
#pragma once

#include "code/function.h"
#include "commands/export/binary.h"

enum count_source {
	COUNTS_FROM_SAMPLES,  /* estimated */
	COUNTS_FROM_BRANCHES, /* of the stretches that branch stacks cover */
	COUNTS_FROM_TRACE,
};

struct instruction_counts {
	uint64_t samples; /* only from plain samples */
	uint64_t runs;
	uint64_t falls; /* how often it went on to the next one; not from plain samples */
	bool starts_block;
};

struct counted_function {
	struct function code;
	struct instruction_counts *counts; /* by instruction */
	uint64_t weight;                   /* its samples, or else the instructions that it ran */
};

/* A taken branch. From plain samples there are only calls. An end outside the binary is zeroed. */
struct counted_branch {
	uint64_t from, to;
	const struct symbol *from_symbol, *to_symbol;
	uint64_t count, mispredictions;
	bool is_return;
};

/* A zeroed one may be freed. */
struct code_counts {
	struct chosen_binary binary;
	enum count_source source;
	VEC(struct counted_function) functions; /* by address */
	VEC(struct counted_branch) branches;    /* by source, then by target */
	struct key_table index;                 /* symbol: place in `functions` */
};

/* The best query that the recording allows for the event, which may be NO_ID for any. */
struct query code_counts_query(struct code_counts *counts, const struct session *session,
                               uint32_t event);

/* Takes the profile of that query, and changes its locations. `binary` may be NULL. */
struct error *code_counts_build(struct code_counts *counts, struct profile *profile, uint32_t event,
                                const char *binary) MUST_CHECK;
void code_counts_free(struct code_counts *counts);

/* NULL if nothing was counted in the function. */
struct counted_function *code_counts_find(const struct code_counts *counts,
                                          const struct symbol *symbol);

/* Tells a call, a tail call or a recursion from other branches. */
static inline bool branch_enters_function(const struct counted_branch *branch)
{
	return branch->to_symbol && branch->to == branch->to_symbol->start && !branch->is_return &&
	       branch->to_symbol->origin == SYMBOL_NAMED && !symbol_is_named_cold(branch->to_symbol);
}

/* Only a branch stack that records every branch tells what ran between its entries. */
static inline bool event_has_ranges(const struct event *event)
{
	return !event->synthesized && event_samples(event, SAMPLE_BRANCH_STACK) &&
	       event->attr.branch_sample_type & BRANCH_SAMPLE_ANY;
}

/*
 * What can be said of a function beyond each instruction's samples. listing_analyze works out each
 * part when it is first asked for. Instructions are given by their index in the function, and a
 * `struct counts *` has one item for each event of the listing.
 */
#pragma once

#include "code/loops.h"
#include "listing/causes/finding.h"
#include "listing/inputs.h"

/* Values from `first` to `last` that a jump table sends to one instruction. */
struct case_range {
	int64_t first, last;
	uint32_t jump;   /* the first indirect jump that uses the table */
	bool is_default; /* all other values; `first` and `last` mean nothing */
};

struct cost {
	struct counts *self, *total; /* without and with what is nested in it */
	uint32_t hottest;            /* of all its instructions; the first if none has samples */
};

struct loop_cost {
	struct cost cost;
	struct source_position position; /* of the test that ends or repeats it */
	struct counts *with_calls;       /* ANALYZE_CALLS: see listing_share */
	struct counts *own_with_calls;   /* leaves out inner loops, for the ranking */
	uint64_t entries, trips;         /* ANALYZE_EXACT; `trips` are in all, and 0 unless natural */
};

struct inline_node {
	const struct inlined_call *call; /* NULL for the function itself, which is the first node */
	const char *name;
	uint32_t parent, depth; /* NO_ID and 0 for the function itself */
	struct cost cost;
};

enum source_row_kind {
	SOURCE_FILE,
	SOURCE_LINE,
	SOURCE_GAP, /* lines are left out */
};

/* Files come hottest first, each with its lines that have code, and a few around those. */
struct source_row {
	enum source_row_kind kind;
	const struct source_file *file; /* NULL in the SOURCE_FILE row of code with no known line */
	uint32_t line;                  /* 0 for code that belongs to no one line of the file */
	const char *text;               /* NULL if the line cannot be read; untrusted */
	struct counts *counts;          /* NULL for a gap, and for a line with no code */
	uint32_t hottest;               /* its hottest instruction, or its first; else NO_ID */
};

/* Where an instruction led. Calls count by function, and jumps by address. */
struct destination {
	struct image *image;         /* NULL if unknown */
	const struct symbol *symbol; /* NULL if unknown */
	uint32_t instruction;        /* of a jump within the function; else NO_ID */
	uint64_t count;              /* times taken; for ANALYZE_CALLS, samples of all columns */
	struct counts *counts;       /* only for ANALYZE_CALLS */
};

typedef VEC(struct destination) destination_vec;

/* The time under a call, or under a fault or interrupt at any instruction. Once for each sample. */
struct call_cost {
	struct counts *counts;   /* NULL if there is none */
	destination_vec callees; /* hottest first */
};

/* What branch stacks say of one instruction. */
struct branch_cost {
	uint64_t passes, exits; /* the recorded blocks that hold it, and those that it ends */
	uint64_t taken;         /* with the oldest entry of each stack, which ends no known block */
	uint64_t predicted, mispredicted;
	double ipc;             /* of the nearest block that holds it; 0 if unknown */
	bool is_ipc_impossible; /* no run of the code gives that block with those cycles */
	uint32_t average_cycles, least_cycles, most_cycles; /* of the block that it ends, or 0 */
	destination_vec targets; /* of an indirect jump or call, most frequent first */
};

struct execution_count {
	uint64_t executions, taken;
	destination_vec targets; /* as above */
};

/* Why the figures may mislead. */
struct caveats {
	uint64_t samples;  /* of the fullest column */
	double margin;     /* a local share may be off by this many points, at 95% confidence */
	bool has_too_few;  /* never without samples */
	bool is_imprecise; /* cost may lie an instruction or more after its cause */
};

/* A zeroed one is empty. Arrays without a count are by instruction, and NULL until analyzed. */
struct analysis {
	uint32_t parts; /* enum analysis_part: what has been worked out */
	struct caveats caveats;

	struct jump_tables tables; /* ANALYZE_CASES */
	struct case_labels {
		VEC(struct case_range) ranges;
		/* Of the code that only this label leads to; NULL with no label or no events. */
		struct counts *total, *with_calls; /* the second with ANALYZE_CALLS */
		uint32_t owner_plus_one; /* the label that alone leads to this instruction; or 0 */
	} *cases;

	struct loops loops;           /* ANALYZE_LOOPS */
	struct loop_cost *loop_costs; /* like loops.all */
	uint32_t *hottest_loops;      /* indices in loops.all, by their own cost */

	VEC(struct inline_node) inlines; /* ANALYZE_INLINES: each before its children, hottest first */
	uint32_t *inline_of;             /* the innermost node; its parents are the inline stack */

	VEC(struct source_row) source; /* ANALYZE_LINES */
	uint32_t *source_row_of;

	struct call_cost *calls;   /* ANALYZE_CALLS */
	struct counts *with_calls; /* every sample that has the function on its stack */
	bool has_calls;            /* some instruction has time under it */

	struct branch_cost *branches; /* ANALYZE_BRANCHES */
	struct ipc_summary ipc;
	bool has_cycles, has_impossible_ipc;

	struct execution_count *exact; /* ANALYZE_EXACT */

	finding_vec findings; /* ANALYZE_CAUSES: of the hot loops in order, then of the rest */
};

void analysis_free(struct analysis *analysis, size_t instruction_count);

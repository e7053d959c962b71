/*
 * Recordings compared row by row. Each is read in turn and leaves only entries, which hold no
 * pointer into its session; they are then matched across builds.
 */
#pragma once

#include "commands/diff/inputs.h"
#include "match/matcher.h"
#include "query/keys/keys.h"

/* A pass needs runs that rule out so many times the limit in the total. */
#define GATE_RULED_OUT_LIMITS 4

/* perf's ways to compare. */
enum diff_method {
	METHOD_DELTA_ABS,
	METHOD_DELTA,
	METHOD_RATIO,
	METHOD_WEIGHTED,
};

/* As it is typed. */
const char *diff_method_name(enum diff_method method);

struct diff_compute {
	enum diff_method method;
	int64_t weights[2]; /* of the baseline and of the other side */
};

struct diff_options {
	const char *sort; /* NULL for binary and function */
	struct diff_compute compute;
	uint64_t order;       /* the side that orders the rows */
	bool order_by_change; /* of that side, in place of its computed figure */
	bool baseline_only, relative;
	bool children;        /* costs are with callees */
	const char *own_code; /* as in report_options */
	bool inlines;         /* with either of those, inlined calls have rows too */
	double percent_limit; /* rows below this share on every side are left out; negative if none */
	bool calibrates;
	double fail_above; /* percent; negative without a gate */
};

/* One row of one recording's report. Its code is the matcher's function at the same index. */
struct diff_entry {
	uint32_t recording, event;
	uint32_t others; /* in diff.tuples: the texts of the keys other than binary and function */
	uint8_t mode;    /* enum cpu_mode */
	bool binary_is_listed, function_is_listed; /* by the filters */
	struct run_cost cost;                      /* without callees */
};

/* The samples of one recording that have one call stack. */
struct diff_stack {
	struct id_range frames; /* in diff.frames */
	struct run_cost cost;
};

enum gate_result {
	GATE_NOT_JUDGED,
	GATE_PASSED,
	GATE_UNSURE,    /* the estimate is above the limit, but may be so by chance; passes */
	GATE_UNDECIDED, /* the runs are too few or too noisy for a pass to mean anything */
	GATE_FAILED,
};

struct diff_comparison {
	struct change change;
	enum gate_result gate;
	struct change *against_others; /* in units of the table's yardstick; NULL if not judged so */
	bool rests_on_others;          /* only that change puts it above the limit */
};

struct diff_row {
	const char **texts;                  /* by key; raw. NULL for a table's total */
	uint8_t mode;                        /* enum cpu_mode, if the function is a key; else unknown */
	struct run_cost *costs;              /* by recording */
	struct diff_comparison *comparisons; /* by side; the baseline's is unused */
};

struct diff_table {
	const struct diff_event *event;
	struct diff_row total; /* of all that passes the filters */
	VEC(struct diff_row) rows;
	/* By recording: the functions that changed alike. NULL where they tell nothing of speed. */
	struct run_cost *yardstick;
	const char *lossy_path; /* of a run that lost too many samples to pass the gate; or NULL */
	bool is_calibrated;     /* each run's periods are scaled to one speed of the machine */
};

/* The elapsed time of whole commands. It is known if each recording holds it, and none is filtered.
 */
struct diff_elapsed {
	size_t known;                        /* in how many recordings */
	struct run_cost *costs;              /* by recording */
	struct diff_comparison *comparisons; /* by side; NULL unless it is known */
};

struct diff_key {
	const struct sort_key *key;
	bool elided; /* a filter leaves it only one value */
};

struct diff {
	struct diff_inputs *inputs;
	struct diff_options options;
	VEC(struct diff_key) keys;
	VEC(struct diff_entry) entries; /* by recording */
	VEC(struct diff_stack) stacks;  /* only with callees */
	u32_vec frames;                 /* entries, outermost first */
	struct matcher matcher;
	struct interner tuples;
	VEC(struct diff_table) tables;
	struct diff_elapsed elapsed;
	size_t judged, failed, undecided; /* by the gate */
	struct arena arena;
};

/* Reads all the inputs. Free the diff even after an error. */
struct error *diff_build(struct diff *diff, struct diff_inputs *inputs,
                         const struct diff_options *options) MUST_CHECK;
void diff_free(struct diff *diff);

/* Fails unless each side has enough runs for --calibrate. */
struct error *diff_check_calibration(const struct diff_inputs *inputs) MUST_CHECK;

static inline bool key_is_binary(const struct sort_key *key)
{
	return key_sorts_frames(key, KEY_BY_IMAGE);
}

static inline bool key_is_function(const struct sort_key *key)
{
	return key_sorts_frames(key, KEY_BY_FUNCTION);
}

static inline struct runs diff_row_runs(const struct diff *diff, const struct diff_table *table,
                                        const struct diff_row *row, size_t side)
{
	return diff_runs(diff->inputs, table->event, row->costs, side);
}

static inline struct runs diff_elapsed_runs(const struct diff *diff, size_t side)
{
	struct id_range range = diff->inputs->sides.items[side];
	const struct run_cost *costs = diff->elapsed.costs + range.first;
	return (struct runs){costs, costs, range.count};
}

/* Returns the runs that shares are taken of. */
struct runs diff_whole(const struct diff *diff, const struct diff_table *table, size_t side);

double diff_share(const struct diff *diff, const struct diff_table *table,
                  const struct diff_row *row, size_t side);

bool diff_row_is_on(const struct diff *diff, const struct diff_table *table,
                    const struct diff_row *row, size_t side);

/* perf's figure for the method. NAN if the row is missing from a side that it needs. */
double diff_computed(const struct diff *diff, const struct diff_table *table,
                     const struct diff_row *row, size_t side);

static inline const struct matched_function *diff_entry_code(const struct diff *diff,
                                                             const struct diff_entry *entry)
{
	return &diff->matcher.functions.items[entry - diff->entries.items];
}

/* The steps of diff_build, for this folder. */
struct diff_reading {
	uint32_t recording;
	u32_vec matches;                      /* by the session's event: one of the inputs', or NO_ID */
	struct selection binaries, functions; /* each borrows one list */
};

struct report_options;

/* Adds the entry's code to the matcher, and sets whether the filters list it. */
void diff_add_entry(struct diff *diff, const struct diff_reading *reading, struct diff_entry entry,
                    struct function_source source);
struct error *diff_check_children_key(const struct sort_key *key) MUST_CHECK;
struct error *diff_read_stacks(struct diff *diff, const struct diff_reading *reading,
                               struct session *session, const struct report_options *options)
    MUST_CHECK;
void diff_count_stacks(const struct diff *diff, struct diff_table *table,
                       const uint32_t *row_of_entry);
void diff_measure_speed(struct diff *diff, struct diff_table *table);
void diff_judge(struct diff *diff);

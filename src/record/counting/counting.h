/* Counting events without sampling them, for `stat`. */
#pragma once

#include "record/counting/counts.h"
#include "record/events/selector.h"
#include "record/target.h"

struct counting_options {
	event_words events; /* none for the usual ones, with their ratios */
	struct target_options target;
	unsigned detail; /* 1 to 3 add cache events */
	bool no_events, no_inherit, all_user, all_kernel;
	enum count_split split;
	unsigned cache_level; /* for SPLIT_CACHE; 0 for the last */
	bool is_scaled, syncs, sums_intervals;
	bool starts_off;                   /* until the control channel enables the events */
	const char *control;               /* as control_open takes it */
	const char *before, *after;        /* shell commands around each run; may be NULL */
	uint64_t repeats, interval_limit;  /* 0 for no end */
	uint64_t interval, timeout, delay; /* in milliseconds; 0 for none */
};

struct reading {
	uint64_t value, enabled, running;
};

/* Gets the counts of each interval, or of all runs together. */
struct count_sink {
	struct error *(*take)(void *context, const struct count_table *table);
	/* Gets the open events, also when the control channel asks. */
	void (*describe)(void *context, const selector_vec *events, bool is_asked);
	void (*note_reading)(void *context, const struct selector *event,
	                     const struct reading *reading);
	void *context;
};

/* Counts until the command, which may be empty, or the watched tasks end. No thread may exist. */
struct error *counting_run(const struct counting_options *options, const string_vec *command,
                           struct runtime *runtime, struct count_sink sink, int *exit_status)
    MUST_CHECK;

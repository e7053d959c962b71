/* Counting events without sampling them, for `stat`. */
#pragma once

#include "record/selection.h"
#include "record/target.h"
#include "view/counts.h"

struct counting_options {
	event_words events; /* none for the usual ones, with their ratios */
	struct target_options target;
	unsigned detail; /* 1 to 3 add cache events */
	bool no_events, no_inherit, all_user, all_kernel, is_delayed;
	bool per_cpu, is_scaled;
};

struct reading {
	uint64_t value, enabled, running;
};

/* A row's measurements so far. */
struct tally {
	struct count_row row; /* its value is their mean */
	size_t runs;
	double squares; /* of their distances from it */
};

struct counting {
	const struct counting_options *options;
	struct host host;
	struct target target;
	selection events;
	VEC(struct reading) previous; /* of each counter, in the order of the events */
	VEC(struct tally) tallies;
	struct tally elapsed;
};

/* `options` must outlive it. */
void counting_init(struct counting *counting, const struct counting_options *options,
                   struct runtime *runtime);
void counting_free(struct counting *counting);

/* Opens the events for one run. `command` is as for target_resolve. */
struct error *counting_open(struct counting *counting, int command) MUST_CHECK;

/* Whether any of the watched threads still exists. */
bool counting_has_tasks(const struct counting *counting);

/* Adds what was counted since the last call as one measurement. `times` are by enum tool_event,
 * and all ones where unknown. */
void counting_measure(struct counting *counting, const uint64_t *times);

/* Fills the table's rows, runs and seconds, and starts afresh. The caller frees the rows. */
void counting_take(struct counting *counting, struct count_table *table);

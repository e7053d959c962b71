/*
 * The records that later samples need, for a recorder that writes more than one file: those from
 * the start, and those of tasks and mappings. Old ones are folded into the state that they leave.
 */
#pragma once

#include "perfdata/writer.h"

enum {
	/* No record waits this long in its ring, in nanoseconds. */
	SETTLING_TIME = 1000000000
};

struct history {
	const struct recording *layout; /* for parsing */
	struct runtime *runtime;
	struct encoder records; /* append whole ones */
	uint64_t last_record_time;
	struct key_table missing; /* tid: when it was first found gone, with no record of its end */
};

/* Tells whether it is one of the records of tasks and mappings, which are folded. */
bool record_is_lasting(uint32_t type);

/* The oldest sample still to be written has the time `horizon`, and was read at `kept_since`. */
void history_fold(struct history *history, uint64_t horizon, uint64_t kept_since);
void history_free(struct history *history);

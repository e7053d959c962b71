/* What `stat` shows: events' counts over one run, one interval, or the mean of several runs. */
#pragma once

#include "base/vec.h"

enum count_state {
	COUNT_MEASURED,
	COUNT_NOT_COUNTED, /* it never got a counter of the CPU */
	COUNT_NOT_SUPPORTED,
};

/* A figure derived from a count, such as instructions per cycle. */
struct count_ratio {
	const char *unit, *name; /* NULL if the count has none */
	double value;
};

struct count_row {
	const char *event, *unit, *cgroup; /* the last two may be NULL */
	int cpu;                           /* -1 for the sum over all */
	enum count_state state;
	double value; /* scaled up for the time that it was not counted */
	bool is_fraction;
	double error, error_percent; /* the standard error of the mean, with several runs */
	uint64_t enabled, running;   /* nanoseconds */
	double running_percent;
	struct count_ratio ratio;
};

struct count_table {
	VEC(struct count_row) rows;
	const char *subject; /* as in "process id '123'" */
	size_t runs;
	struct count_row elapsed; /* in seconds; for an interval, the time since the start */
	bool has_usage;
	double user_seconds, system_seconds;
};

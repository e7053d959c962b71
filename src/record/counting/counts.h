/* What `stat` shows: events' counts over one run, one interval, or the mean of several runs. */
#pragma once

#include "base/vec.h"

enum count_state {
	COUNT_MEASURED,
	COUNT_NOT_COUNTED, /* it never got a counter of the CPU */
	COUNT_NOT_SUPPORTED,
};

/* What has rows of its own. From SPLIT_CORE on, a row sums several CPUs. */
enum count_split {
	SPLIT_NONE,
	SPLIT_THREAD,
	SPLIT_CPU,
	SPLIT_CORE,
	SPLIT_CLUSTER,
	SPLIT_CACHE,
	SPLIT_DIE,
	SPLIT_SOCKET,
	SPLIT_NODE,
};

/* A figure derived from a count, such as instructions per cycle. */
struct count_ratio {
	const char *unit, *name; /* NULL if the count has none */
	double value;
};

struct count_row {
	const char *event, *unit, *cgroup; /* the last two may be NULL */
	const char *part;  /* the thread, CPU, core or the like; empty for the sum over all */
	unsigned counters; /* how many it sums */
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
	enum count_split split;
	bool is_interval, is_summary; /* a summary is the sum of the intervals before it */
	size_t runs;
	VEC(double) run_seconds;
	struct count_row elapsed; /* in seconds; for an interval, the time since the start */
	bool has_usage;
	double user_seconds, system_seconds;
};

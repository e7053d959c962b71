/* Measures the elapsed, user and system time of what `record` watches. */
#pragma once

#include "perfdata/run_times.h"
#include "record/target.h"
#include "record/workload.h"

/* Returns the clock, and the CPU time that the target has used so far. Only a command needs
 * `workload`. */
struct run_times stopwatch_read(struct host *host, const struct target *target,
                                const struct workload *workload);

/* Returns the times between two readings. */
struct run_times stopwatch_between(struct host *host, struct run_times start, struct run_times end);

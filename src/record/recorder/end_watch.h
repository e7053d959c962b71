/*
 * Sees a run end on time. The recorder may then be busy for seconds, with the unwind rules of large
 * binaries or with a slow reader, and that must add neither samples nor elapsed time to the run.
 */
#pragma once

#include "record/counters.h"
#include "record/recorder/stopwatch.h"

struct end_watch;

/*
 * Starts a thread that waits for the command to end. Beside another target it also waits for a
 * signal to stop, and switches the events off. Returns NULL if it cannot, as before Linux 5.3.
 */
struct end_watch *end_watch_start(const struct host *host, const struct target *target,
                                  const selector_vec *events, const struct workload *workload);

/* Frees it, if there is one. If it saw the end, `reading` is taken back to then; it may be NULL. */
void end_watch_stop(struct end_watch **handle, struct run_times *reading);

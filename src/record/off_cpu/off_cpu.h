/*
 * `record --off-cpu`: turns what the watch of switches saw into the records of perfdata/waits.h.
 * The switches themselves are not stored, so a recording stays small however many there are.
 */
#pragma once

#include "record/events/sampling.h"
#include "record/recorder/unwinder.h"

struct off_cpu;

/* Adapts the options of a plan that is not yet configured, or refuses them. */
struct error *off_cpu_prepare(struct sampling_plan *plan, const struct target_options *target)
    MUST_CHECK;

/* Close it even after an error. */
struct error *off_cpu_open(struct off_cpu **off_cpu, const struct sampling_plan *plan,
                           struct target *target) MUST_CHECK;
void off_cpu_close(struct off_cpu **off_cpu);

/* Returns the event for the file's list, to stand at `index`. The caller frees its ids. */
struct event off_cpu_event(struct off_cpu *off_cpu, const struct event *first, uint32_t index);

struct error *off_cpu_start(struct off_cpu *off_cpu) MUST_CHECK;

/* Only the time for which it is on counts. It starts off if the plan is delayed. */
void off_cpu_switch(struct off_cpu *off_cpu, bool on);

/* After either of these, the next conversion gives what has passed of the waits in progress. */
void off_cpu_cut(struct off_cpu *off_cpu);
void off_cpu_stop(struct off_cpu *off_cpu);

/*
 * Does what unwinder_convert does, and adds the waits and spans since the last call. A live
 * recorder also gets what has passed of long waits. The records are valid until the next call.
 */
struct bytes off_cpu_convert(struct off_cpu *off_cpu, struct recorder_unwinder *unwinder,
                             const struct queued_records *queued, bool is_live);

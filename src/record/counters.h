/* Opening events: asking for less where the kernel offers less, and explaining its refusals. */
#pragma once

#include "record/selection.h"
#include "record/target.h"

/*
 * Opens each event for each CPU and thread that it applies to. With `skip_unsupported`, an event
 * that the machine lacks is left without counters, and is no error.
 */
struct error *counters_open(selector_vec *events, struct host *host, const struct target *target,
                            bool skip_unsupported) MUST_CHECK;

/*
 * After counters_open has settled the attributes: opens the wanted events on one more thread.
 * Returns the reason for a refusal, or 0.
 */
int counters_open_thread(selector_vec *events, const bool *is_wanted, struct host *host,
                         const struct target *target, int tid);
void counters_close_thread(selector_vec *events, int tid);

/* Opens the attribute for the counter's CPU and thread. Returns the reason for a refusal, or 0. */
int counter_open(const struct event_attr *attr, struct counter *counter);

/* Starts or stops the events, apart from those that always run. */
void counters_switch(const selector_vec *events, bool on);

/* 0 if this process can open the attribute on itself, or else the reason. */
int counter_probe(const struct event_attr *attr);

/* As far as is allowed; false if it was there already. Commands started earlier keep theirs. */
bool raise_file_limit(void);

/* Whether the reason is that the machine has no such event. */
bool is_absent_event(int reason);

/* As counters_open, with the threads that start meanwhile. It renews the target's list. */
struct error *attach_counters(selector_vec *events, struct host *host, struct target *target,
                              bool skip_unsupported) MUST_CHECK;

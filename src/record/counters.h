/* Opening events: asking for less where the kernel offers less, and explaining its refusals. */
#pragma once

#include "record/events/selector.h"
#include "record/target.h"

/* Starts or stops the events, apart from those that always run. */
void counters_switch(const selector_vec *events, bool on);

/* Returns 0 if this process can open the attribute on itself, or else the reason. */
int counter_probe(const struct event_attr *attr);

/* Raises the limit as far as allowed, or returns false. Commands started earlier keep theirs. */
bool raise_file_limit(void);

/* Tells whether the reason is that the machine has no such event. */
bool is_absent_event(int reason);

/* Opens as counters_open does, also on threads that start meanwhile. Renews the target's list. */
struct error *attach_counters(selector_vec *events, struct host *host, struct target *target,
                              bool skip_unsupported) MUST_CHECK;

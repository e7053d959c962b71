/* Opening events on running processes, so that each thread is counted, and counted once. */
#pragma once

#include "record/selection.h"
#include "record/target.h"

/* As counters_open, with the threads that start meanwhile. It renews the target's list. */
struct error *attach_counters(selector_vec *events, struct host *host, struct target *target,
                              bool skip_unsupported) MUST_CHECK;

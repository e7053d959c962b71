/* The events that sample loads and stores on this CPU, for `mem record` and `c2c record`. */
#pragma once

#include "record/events/selector.h"

struct memory_request {
	bool loads, stores;  /* neither for an ordinary recording */
	bool wants_list;     /* of the names, in place of a recording */
	const char *latency; /* the fewest cycles of a load worth sampling; NULL for the default */
};

/* Appends them, for each kind of core. AMD needs to know of --all-user or --all-kernel. */
struct error *memory_events_select(selector_vec *events, struct host *host,
                                   const struct memory_request *request, bool filters_level)
    MUST_CHECK;

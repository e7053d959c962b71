/* The kernel's tracepoints, and the description of them that a recording carries. */
#pragma once

#include "perfdata/writer.h"
#include "record/events/selector.h"

struct tracepoint_name {
	const char *name; /* "sched:sched_switch" */
	uint64_t id;
};

typedef VEC(struct tracepoint_name) tracepoint_vec;

/* Finds the tracepoints that match "SYSTEM:NAME", with wildcards in either. None is an error. */
struct error *tracefs_find(struct host *host, const char *pattern, tracepoint_vec *found)
    MUST_CHECK;

/* Adds FEATURE_TRACING_DATA if there are tracepoints among the events. */
struct error *tracefs_describe(struct host *host, const selector_vec *events, struct writer *writer)
    MUST_CHECK;

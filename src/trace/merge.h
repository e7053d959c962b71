/* The samples and gaps of all streams of a trace in order of time, in little memory. One thread. */
#pragma once

#include "trace/trace.h"

struct trace_item {
	uint64_t time; /* its place in the order; for a trace with no times, after every record */
	bool is_gap;
	union {
		struct sample sample;
		struct trace_gap gap;
	};
};

struct trace_merge;

/* Free the merge even after an error; that tells the runtime of the gaps. NULL may be freed. */
struct error *trace_merge_new(const struct trace *trace, uint32_t needs, struct trace_merge **merge)
    MUST_CHECK;
void trace_merge_free(struct trace_merge *merge);

/* Moves the next item into the arena if its time is before `limit`; else `item` is NULL. */
struct error *trace_merge_take(struct trace_merge *merge, uint64_t limit, struct arena *arena,
                               const struct trace_item **item) MUST_CHECK;

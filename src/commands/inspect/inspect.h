/*
 * A recording's description of itself, in perf's text. A malformed part is told to the runtime as
 * damage and left out. Only inspect_tasks and inspect_dump need a session with a timeline.
 */
#pragma once

#include "base/output.h"
#include "query/session.h"
#include "stack/stack.h"

/* --header and --header-only: the block between "# ========" lines. `full` is -I. */
struct error *inspect_header(const struct session *session, bool full, struct output *output)
    MUST_CHECK;

/* --stats: how many records there are of each type, and samples of each event. */
struct error *inspect_stats(const struct session *session, bool skip_empty, struct output *output)
    MUST_CHECK;

/* --tasks, and with `mappings` --mmaps. */
struct error *inspect_tasks(const struct session *session, bool mappings, struct output *output)
    MUST_CHECK;

/* -D: every record, in time order unless `unsorted`. report follows it with inspect_stats. */
struct error *inspect_dump(const struct session *session, const struct stack_options *stack,
                           bool unsorted, struct output *output) MUST_CHECK;

struct evlist_options {
	bool attributes, frequency, groups, trace_fields;
};

struct error *inspect_events(const struct session *session, const struct evlist_options *options,
                             struct output *output) MUST_CHECK;

/*
 * The build-id table. With `only_hit`, or without a table, the binaries that hold a sample or one
 * of its frames; that needs a timeline.
 */
struct error *inspect_build_ids(const struct session *session, bool only_hit, struct output *output)
    MUST_CHECK;

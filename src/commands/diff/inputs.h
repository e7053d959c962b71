/* The recordings that are compared, and the events that they share. */
#pragma once

#include "match/change.h"
#include "query/frames.h"
#include "query/selection.h"

enum cost_kind {
	COST_COUNT,
	COST_CYCLES,
	COST_NANOSECONDS,
};

struct diff_event {
	const char *name;
	struct event_attr attr;
	enum cost_kind cost;
	const char *missing_from; /* the path of a recording that lacks it; or NULL */
	struct run_cost *wholes;  /* by recording: all its samples, whether shown or not */
};

/* Set the members down to `selection`, and zero the rest. */
struct diff_inputs {
	struct runtime *runtime;
	string_vec paths;
	VEC(struct id_range) sides; /* of `paths`: the runs of each version, the baseline first */
	size_t named; /* how many of the paths the user named; the first ones may be defaults */
	bool has_dividers, has_gate; /* --vs, --fail-above */
	const char *only_event;      /* or NULL */
	struct session_options session;
	struct selection_options selection; /* colons divide its time among the recordings */

	string_vec times;              /* by recording, or one for all, or none */
	struct session *sessions;      /* by recording; most are closed once they are read */
	struct image_set *last_images; /* of the recording that was opened last, for the next */
	VEC(struct diff_event) events;
	size_t seen; /* how many recordings have been matched */
	struct arena arena;
};

/* Call it once, before any recording is opened. */
struct error *diff_inputs_check(struct diff_inputs *inputs) MUST_CHECK;
void diff_inputs_free(struct diff_inputs *inputs);

/* Opens one of `sessions`. Free the selection even after an error. */
struct error *diff_inputs_open(struct diff_inputs *inputs, size_t recording,
                               struct selection *selection) MUST_CHECK;

/* Says what the intervals leave out if a side has only one run. */
void diff_note_single_runs(const struct diff_inputs *inputs);

/*
 * Sets `matches`, by event of the session, to an index in inputs->events or NO_ID. The first
 * session decides which events there are. Fails if it leaves none that every recording has.
 */
struct error *diff_match_events(struct diff_inputs *inputs, const struct session *session,
                                u32_vec *matches) MUST_CHECK;

/* `costs` is by recording. */
static inline struct runs diff_runs(const struct diff_inputs *inputs,
                                    const struct diff_event *event, const struct run_cost *costs,
                                    size_t side)
{
	struct id_range range = inputs->sides.items[side];
	return (struct runs){costs + range.first, event->wholes + range.first, range.count};
}

/* From the baseline to another side. */
static inline struct change diff_change(const struct diff_inputs *inputs,
                                        const struct diff_event *event,
                                        const struct run_cost *costs, size_t side)
{
	return change_estimate(diff_runs(inputs, event, costs, 0),
	                       diff_runs(inputs, event, costs, side));
}

size_t diff_side_of(const struct diff_inputs *inputs, size_t recording);

/* The recordings that are compared, and the events that they share. */
#pragma once

#include "match/change.h"
#include "query/places.h"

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
	struct tally *wholes;     /* by recording: all its samples, whether shown or not */
};

struct diff_inputs {
	struct runtime *runtime;
	string_vec paths;
	VEC(struct id_range) sides; /* of `paths`: the runs of each version, the baseline first */
	const char *only_event;     /* or NULL */
	VEC(struct diff_event) events;
	size_t seen; /* how many recordings have been matched */
	struct arena arena;
};

void diff_inputs_free(struct diff_inputs *inputs);

/*
 * Sets `matches`, by event of the session, to a place in inputs->events or NO_ID. The first session
 * decides which events there are. Fails if it leaves none that every recording has.
 */
struct error *diff_match_events(struct diff_inputs *inputs, const struct session *session,
                                u32_vec *matches) MUST_CHECK;

/* `tallies` is by recording. */
static inline struct runs diff_runs(const struct diff_inputs *inputs,
                                    const struct diff_event *event, const struct tally *tallies,
                                    size_t side)
{
	struct id_range range = inputs->sides.items[side];
	return (struct runs){tallies + range.first, event->wholes + range.first, range.count};
}

/* From the baseline to another side. */
static inline struct change diff_change(const struct diff_inputs *inputs,
                                        const struct diff_event *event, const struct tally *tallies,
                                        size_t side)
{
	return change_estimate(diff_runs(inputs, event, tallies, 0),
	                       diff_runs(inputs, event, tallies, side));
}

size_t diff_side_of(const struct diff_inputs *inputs, size_t recording);

/* Which functions the annotate command shows, in which order and with which events side by side. */
#pragma once

#include "listing/listing.h"

struct plan_options {
	const struct selection *selection;
	bool skip_empty;      /* leave out events that have no samples in the functions */
	bool counts_calls;    /* a function that was asked for has columns even without samples */
	double percent_limit; /* leave out functions below this share of every event */
};

/* Events that are shown side by side. */
struct event_set {
	const char *name; /* as perf writes it: "cycles", or "anon group { cycles, branches }" */
	event_column_vec columns;
	bool is_group;
	uint64_t frequency; /* or period, of the first event */
	bool is_wall_time;
	struct counts total;
};

struct planned_function {
	struct sampled_function sampled;
	const struct event_set *events; /* has no columns if the function has no samples */
	bool has_namesake;              /* another one in the same image is shown by the same name */
};

/* A zeroed one is empty. */
struct annotation_plan {
	VEC(struct planned_function) functions;
	VEC(struct event_set *) event_sets;
	struct arena arena;
};

/*
 * Plans each set of events in turn, hottest function first; functions with no samples come last.
 * `is_selection` says that the functions were asked for by name: the totals of the headings are
 * then theirs alone, and no limit applies. `profile` is NULL if there is no recording.
 */
void annotation_plan_build(struct annotation_plan *plan, const struct profile *profile,
                           const sampled_function_vec *functions, bool is_selection,
                           const struct plan_options *options);
void annotation_plan_free(struct annotation_plan *plan);

/* What the two files of the analysis share. */
#pragma once

#include "listing/listing.h"

void analyze_branches(struct listing *listing);
void analyze_exact(struct listing *listing);

/* Call it again once the calls are there. */
void analyze_case_costs(struct listing *listing);

/* These add to the loops' costs too, which must be there. */
void analyze_calls(struct listing *listing);
void analyze_trips(struct listing *listing);

static inline struct counts *new_counts(struct listing *listing)
{
	return ARENA_ARRAY(&listing->arena, struct counts, listing->event_count);
}

/* Negative if `a` is the hotter, by the first event in which they differ. */
int compare_heat(const struct listing *listing, const struct counts *a, const struct counts *b);

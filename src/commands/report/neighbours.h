/* The direct callers and callees of one function, from a report's call paths. */
#pragma once

#include "commands/report/report.h"

struct neighbour {
	uint32_t frame_id;
	struct counts counts; /* of the samples with that call on their stack, each counted once */
	double percent, percent_of_subject;
};

typedef VEC(struct neighbour) neighbour_vec;

/* A zeroed one is empty. */
struct neighbours {
	struct neighbour subject; /* the function itself, with all that it calls */
	double own_percent;
	neighbour_vec callers, callees; /* the heaviest first */
};

/* Finds a function's neighbours, whatever row its samples are in. The report must have paths. */
void neighbours_find(struct neighbours *neighbours, const struct report *report, uint32_t frame_id,
                     uint32_t event);
void neighbours_free(struct neighbours *neighbours);

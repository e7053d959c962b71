/* What kind of branches some were, and how they went. */
#pragma once

#include "query/scan/profile.h"

enum {
	BRANCH_TYPE_CONDITIONAL = 1,
	BRANCH_TYPE_EXTENDED = 15, /* the type is then in BRANCH_NEW_TYPE */
	BRANCH_KINDS = 32,
};

struct branch_stats {
	/* Of the branches that ended here. */
	uint64_t arrivals, predicted, aborted;
	uint64_t typed, kinds[BRANCH_KINDS], forward, backward, crossing_4k, crossing_2m;
	/* Of those that started here. */
	uint64_t departures, cycles, loop_iterations, loop_cycles;
};

/* `flags` includes the bits of enum branch_geometry. */
void branch_stats_add(struct branch_stats *stats, uint64_t flags, uint64_t count);

void branch_stats_add_frame(struct branch_stats *stats, unsigned frame_flags,
                            const struct branch_detail *detail, uint64_t count);

/* A branch entry's flags with the type that an index of `kinds` stands for. */
static inline uint64_t branch_kind_flags(uint64_t kind)
{
	return kind < 16 ? kind << 20 : (uint64_t)BRANCH_TYPE_EXTENDED << 20 | (kind - 16) << 26;
}

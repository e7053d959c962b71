#include "query/rows/branch_stats.h"

void branch_stats_add(struct branch_stats *stats, uint64_t flags, uint64_t count)
{
	stats->arrivals += count;
	stats->predicted += flags & BRANCH_FLAG_PREDICTED ? count : 0;
	stats->aborted += flags & BRANCH_FLAG_ABORT ? count : 0;
	uint64_t type = BRANCH_TYPE(flags);
	if (!type)
		return;
	stats->typed += count;
	stats->kinds[type == BRANCH_TYPE_EXTENDED ? 16 + BRANCH_NEW_TYPE(flags) : type] += count;
	if (type == BRANCH_TYPE_CONDITIONAL)
		*(flags & BIT(BRANCH_FORWARD) ? &stats->forward : &stats->backward) += count;
	stats->crossing_4k += flags & BIT(BRANCH_CROSSES_4K) ? count : 0;
	stats->crossing_2m += flags & BIT(BRANCH_CROSSES_2M) ? count : 0;
}

void branch_stats_add_frame(struct branch_stats *stats, unsigned frame_flags,
                            const struct branch_detail *detail, uint64_t count)
{
	if (frame_flags & FRAME_BRANCH_TO)
		branch_stats_add(stats, detail->flags, count);
	if (frame_flags & FRAME_BRANCH_FROM) {
		stats->departures += count;
		stats->cycles += BRANCH_CYCLES(detail->flags) * count;
		stats->loop_iterations += detail->loop_iterations * count;
		stats->loop_cycles += detail->loop_cycles * count;
	}
}

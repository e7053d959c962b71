/* Measures: the numbers of a row. Each is worked out from integer sums, so threads cannot change
 * it. */
#pragma once

#include "query/scan/profile.h"

enum sum {
	SUM_SAMPLES,
	SUM_PERIOD,
	SUM_CHILDREN, /* the period of the samples that have the row anywhere in their stack */
	SUM_DEPTH,    /* not a sum: the longest chain in the row's call tree */
	SUM_LATENCY,  /* the period, scaled and shared among the running threads */
	SUM_LATENCY_CHILDREN,
	SUM_KERNEL,
	SUM_USER,
	SUM_GUEST_KERNEL,
	SUM_GUEST_USER,
	SUM_WEIGHT,
	SUM_WEIGHT2,
	SUM_WEIGHT3,
	SUM_BRANCHES, /* in branch histories, as are the next */
	SUM_PREDICTED,
	SUM_ABORTED,
	SUM_BRANCH_CYCLES,
	SUM_FIRST_PART, /* the period of the memory accesses of one kind */
	SUM_LAST_PART = SUM_FIRST_PART + 28,
	SUM_COUNT,
};

/* Which sums a query keeps, packed in order. Those up to SUM_DEPTH are always there. */
struct sum_layout {
	uint64_t wanted; /* BIT(SUM_...) */
	uint8_t word[SUM_COUNT], words;
	uint64_t latency_scale; /* so that periods can be divided before they are added */
};

struct sum_layout sum_layout_new(uint64_t wanted);

/* Scales latency as finely as the profile's periods allow. */
void sum_layout_fit(struct sum_layout *layout, const struct profile *profile);

/* Adds what a bucket contributes to the row of its own frame. */
void sums_add_bucket(const struct sum_layout *layout, const struct profile *profile, size_t bucket,
                     uint64_t *sums);

enum measure_kind {
	MEASURE_SHARE, /* a percentage of `whole` in the event's totals */
	MEASURE_COUNT,
	MEASURE_AVERAGE, /* over `whole` in the same row */
	MEASURE_RATE,    /* a percentage of `whole` in the same row */
};

struct measure {
	const char *name, *header;
	enum measure_kind kind;
	enum sum sum, whole;
	uint32_t width;
	uint64_t dimensions;
	bool like_key;      /* laid out as a key is: to the left, for the first event only */
	const char *family; /* the heading over it and its neighbours of the same name; or NULL */
};

static inline bool measure_needs_children(const struct measure *measure)
{
	return measure->sum == SUM_CHILDREN || measure->sum == SUM_LATENCY_CHILDREN;
}

/* The measure with this name, or else the first that starts with it; or NULL. */
const struct measure *measure_find(const char *name);
void measure_list(struct strbuf *names);

double measure_value(const struct measure *measure, const struct sum_layout *layout,
                     const uint64_t *sums, const uint64_t *totals);

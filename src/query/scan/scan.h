/* The parallel pass over all samples, for this folder only. */
#pragma once

#include "query/scan/profile.h"

/* Key words of a worker's table of locations. */
enum {
	LOCATION_IMAGE_MODE_FLAGS,
	LOCATION_OFFSET, /* with LOCATION_IS_FUNCTION, its symbol */
	LOCATION_WORDS,
	LOCATION_WORDS_WITH_DETAIL = LOCATION_WORDS + sizeof(struct branch_detail) / 8,
};

static inline uint64_t location_word(uint32_t image, uint8_t mode, uint8_t flags)
{
	return (uint64_t)image << 16 | mode << 8 | flags;
}

/* A return address belongs to its call, which may end a function if it never returns. */
const struct symbol *frame_symbol(struct image *image, uint64_t offset, uint8_t mode,
                                  uint8_t flags);

/* While scanning, DIM_COMM is a name of the timeline, or this bit and the tid of an unnamed task.
 */
#define COMM_UNNAMED BIT(32)

/* What one worker counted. Its ids are its own. */
struct worker_counts {
	struct key_table buckets, locations;
	/* Most stacks have one bucket, so the first of each is here, by the stack's id and unhashed. */
	struct key_table first_buckets;
	struct interner stacks, payloads;
	struct interner comms; /* of several recordings: DIM_COMM is then one of these, if named */
};

typedef VEC(struct worker_counts) worker_counts_vec;

/* Reads each recording of the profile's session, by the profile's dimensions and key layout. */
struct error *scan_samples(const struct profile *profile, const struct query *query,
                           worker_counts_vec *workers) MUST_CHECK;

void worker_counts_free(worker_counts_vec *workers);

/* The parallel pass over all samples, for this folder only. */
#pragma once

#include "query/profile.h"

/* Key words of a worker's table of locations. */
enum {
	PLACE_IMAGE_MODE_FLAGS,
	PLACE_OFFSET, /* with LOCATION_IS_FUNCTION, its symbol */
	PLACE_WORDS,
	PLACE_WORDS_WITH_DETAIL = PLACE_WORDS + sizeof(struct branch_detail) / 8,
};

static inline uint64_t place_word(uint32_t image, uint8_t mode, uint8_t flags)
{
	return (uint64_t)image << 16 | mode << 8 | flags;
}

/* A return address belongs to its call, which may end a function if it never returns. */
const struct symbol *place_symbol(struct image *image, uint64_t offset, uint8_t mode,
                                  uint8_t flags);

/* While scanning, DIM_COMM is a name of the timeline, or this bit and the tid of an unnamed task.
 */
#define COMM_UNNAMED BIT(32)

/* What one worker counted. Its ids are its own. */
struct tally {
	struct key_table sites, places;
	struct interner stacks, payloads;
	uint64_t unknown_ids;
	uint32_t part; /* of the session */
};

typedef VEC(struct tally) tally_vec;

/* Uses the profile's session, dimensions and key layout. */
struct error *scan_samples(const struct profile *profile, const struct query *query,
                           tally_vec *tallies) MUST_CHECK;

/* scan_samples for each recording of the session. */
struct error *scan_parts(const struct profile *profile, const struct query *query,
                         tally_vec *tallies) MUST_CHECK;

void tallies_free(tally_vec *tallies);

/*
 * Gives the profile the distinct places of the tallies as locations, in order and with their
 * symbols. Returns, for each tally, an array of the new ids; the caller frees them all.
 */
uint32_t **locations_merge(struct profile *profile, const struct query *query, tally_vec *tallies);

/*
 * One worker's way from run-time addresses to the ids of its locations, at the query's grain. It is
 * all caches: a recording meets the same few thousand functions and callers over and over.
 */
#pragma once

#include "query/scan/scan.h"

/* A location's key before it is made coarse. */
struct spot {
	uint64_t word, offset;
};

static inline struct spot spot_at(const struct mapping *mapping, uint64_t address, uint8_t mode,
                                  uint8_t flags)
{
	return (struct spot){location_word(mapping ? mapping->image : NO_ID, mode, flags),
	                     mapping ? address - mapping->bias : address};
}

struct locator {
	struct key_table locations;
	struct image_set *images;
	enum grain grain;
	bool merges_unnamed;
	struct known_stretch *stretches;
	struct known_caller *callers;
	struct key_table inlined_locations; /* see locate_first */
	/* The last stack, at the end of its array; the next one mostly has the same outer frames. */
	struct known_frame *frames;
	size_t frame_count, frame_capacity;
};

void locator_init(struct locator *locator, struct image_set *images, const struct query *query);

/* Prepares for another recording of the session, whose address spaces have the same ids. */
void locator_forget_spaces(struct locator *locator);

/* Returns the table of locations, which the caller frees. */
struct key_table locator_finish(struct locator *locator);

/* Keeps the address, whatever the grain. */
uint32_t locate_exactly(struct locator *locator, struct spot spot);

/* Starts to fetch what locating the spot will need. */
void locator_expect(const struct locator *locator, struct spot spot);

/* For up to KEY_BATCH spots, whose cache misses overlap. */
void locate_batch(struct locator *locator, const struct spot *spots, size_t count, uint32_t *ids);

/* Fills in an id for each frame and each further caller of the walker's last stack. */
void locate_stack(struct locator *locator, struct stack_walker *walker, uint32_t space,
                  struct stack stack, uint32_t *ids);

/* The same for a branch history, whose frames have details. */
void locate_history(struct locator *locator, struct stack stack, uint32_t *ids);

/* The bits of enum branch_geometry that a branch's run-time addresses give. */
static inline uint64_t branch_geometry(uint64_t from, uint64_t to)
{
	uint64_t crossing = (from ^ to) >> 21   ? BIT(BRANCH_CROSSES_2M)
	                    : (from ^ to) >> 12 ? BIT(BRANCH_CROSSES_4K)
	                                        : 0;
	return crossing | (to > from ? BIT(BRANCH_FORWARD) : 0);
}

/* Turns address ranges that may overlap into a sorted table with one owner for each address. */
#pragma once

#include "base/sort.h"
#include "base/vec.h"

struct address_range {
	uint64_t start, end;
	uint32_t owner;
};

typedef VEC(struct address_range) address_range_vec;

enum range_priority {
	FIRST_RANGE_WINS,
	LAST_RANGE_WINS,
};

/* Replaces the ranges by sorted ones that do not overlap. */
void ranges_flatten(address_range_vec *ranges, enum range_priority priority);

/* Returns NO_ID if none of the flattened ranges holds the address. */
static inline uint32_t ranges_owner_at(const address_range_vec *ranges, uint64_t address)
{
	size_t after =
	    count_at_most(ranges->items, ranges->count, sizeof(struct address_range), address);
	return after && address < ranges->items[after - 1].end ? ranges->items[after - 1].owner : NO_ID;
}

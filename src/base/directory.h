/* Narrows a binary search over sorted addresses to a few neighbours, to spare cache misses. */
#pragma once

#include "base/basics.h"

/* A zeroed one narrows nothing. */
struct directory {
	uint64_t base;
	unsigned shift;
	size_t buckets;
	uint32_t *firsts; /* how many keys lie below each bucket */
};

void directory_build(struct directory *directory, size_t count,
                     uint64_t (*key_of)(const void *items, size_t index), const void *items);
void directory_free(struct directory *directory);

/* Keys before *low are at most the address, and those from *high on are above it. */
static inline void directory_narrow(const struct directory *directory, uint64_t address,
                                    size_t *low, size_t *high)
{
	uint64_t bucket = (address - directory->base) >> directory->shift;
	if (address >= directory->base && bucket < directory->buckets) {
		*low = directory->firsts[bucket];
		*high = directory->firsts[bucket + 1];
	}
}

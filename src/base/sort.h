/* Sorting by integer keys, for arrays too long for qsort. */
#pragma once

#include "base/basics.h"

struct sort_pair {
	uint64_t key, value;
};

/* Sorts by ascending key. Equal keys keep their order. */
void sort_pairs(struct sort_pair *pairs, size_t count);

/* These are comparisons for qsort. */
int compare_u32(const void *a, const void *b);
int compare_u64(const void *a, const void *b);
int compare_strings(const void *a, const void *b);

/*
 * Counts the sorted items whose key is at most `value`. Items are `stride` bytes long and begin
 * with their uint64_t key, so the one that may cover `value` is at the result minus one.
 */
static inline size_t count_at_most(const void *items, size_t count, size_t stride, uint64_t value)
{
	size_t low = 0;
	while (count) {
		size_t half = count / 2;
		bool reached = *(const uint64_t *)((const char *)items + (low + half) * stride) <= value;
		low = reached ? low + half + 1 : low;
		count = reached ? count - half - 1 : half;
	}
	return low;
}

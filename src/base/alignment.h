/* Pairs the items of two lists, keeping the order of both. */
#pragma once

#include "base/vec.h"

/* A pair holds indexes in the two lists, or NO_ID for an item that has no partner. */
struct aligned_pair {
	uint32_t at[2];
};

typedef VEC(struct aligned_pair) aligned_pair_vec;

/* Returns how well two items go together; 0 if they must not be paired. */
typedef float likeness_function(const void *context, uint32_t left, uint32_t right);

/*
 * Appends every item once, so that the likeness of the pairs is greatest. Lists of more than some
 * thousands of items are cut into stretches, each aligned by itself.
 */
void align_lists(uint32_t left_count, uint32_t right_count, likeness_function *likeness,
                 const void *context, aligned_pair_vec *pairs);

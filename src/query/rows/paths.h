/* Paths of frames, and an order in which those that begin alike lie together. */
#pragma once

#include "base/basics.h"

struct path {
	const uint32_t *ids;
	size_t count;
};

/* How many frames two paths begin with, given that they share `known`. */
static inline uint32_t paths_shared(struct path a, struct path b, uint32_t known)
{
	size_t limit = MIN(a.count, b.count);
	while (known < limit && a.ids[known] == b.ids[known])
		known++;
	return known;
}

struct sorted_path {
	struct path path;
	uint32_t id;
	uint32_t shared; /* frames in common with the path before it */
};

/* Sorts as a dictionary does, and fills in `shared`. */
void paths_sort(struct sorted_path *paths, size_t count, unsigned threads);

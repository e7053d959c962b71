/*
 * Hopping over record headers from many places at once. Each hop waits for memory, and a record
 * does not say where the one before it began; so a lane guesses where its first record is, and the
 * index believes it only if the records before it end exactly there.
 */
#pragma once

#include "perfdata/recording.h"

struct side_record {
	uint64_t offset;
	uint32_t type;
};

struct lane {
	size_t start, end; /* of the whole, uncompressed records that it hopped over */
	size_t goal;       /* records from here on are the next lane's */
	uint64_t samples;
	VEC(struct side_record) others;
};

typedef VEC(struct lane) lane_vec;

/* Cuts the bytes from `first` on, where a record starts, into lanes of `width` bytes. */
lane_vec lanes_hop(struct bytes records, size_t first, size_t width, bool swap,
                   struct runtime *runtime);
void lanes_free(lane_vec *lanes);

/* Turns address ranges that may overlap into a sorted table with one owner for each address. */
#pragma once

#include "base/sort.h"
#include "base/vec.h"

struct span {
	uint64_t start, end;
	uint32_t owner;
};

typedef VEC(struct span) span_vec;

enum span_priority {
	FIRST_SPAN_WINS,
	LAST_SPAN_WINS,
};

/* Replaces the spans by sorted ones that do not overlap. */
void spans_flatten(span_vec *spans, enum span_priority priority);

/* NO_ID if none of the flattened spans holds the address. */
static inline uint32_t spans_owner_at(const span_vec *spans, uint64_t address)
{
	size_t after = count_at_most(spans->items, spans->count, sizeof(struct span), address);
	return after && address < spans->items[after - 1].end ? spans->items[after - 1].owner : NO_ID;
}

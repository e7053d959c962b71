/*
 * Stacks reduced to how they pass through one function. Most of a stack lies elsewhere, so few
 * patterns are left of many stacks.
 */
#pragma once

#include "listing/listing.h"

/* A frame of the function. One that repeats in a stack may be left out. */
struct call_step {
	uint32_t instruction;
	uint32_t callee; /* the location of the frame under it; NO_ID for the sample's own */
};

struct call_pattern {
	const struct call_step *steps;
	size_t step_count, column;
	struct counts counts;
};

/* A zeroed one may be freed. */
struct call_patterns {
	VEC(struct call_pattern) all; /* in no order; two may be alike */
	VEC(struct interner) storage;
};

/* The listing's evidence must have its stacks. Lent ones are gone through on all threads. */
void call_patterns_find(struct call_patterns *patterns, const struct listing *listing);
void call_patterns_free(struct call_patterns *patterns);

/* Chooses how much of the stack `--call-graph auto` has the kernel copy for the recorder. */
#pragma once

#include "record/events/sampling.h"

enum {
	LARGEST_STACK_COPY = 65528,
	/* This much finds the caller of a leaf; frame pointers must give the rest. */
	SHORT_STACK_COPY = 512,
};

/*
 * Adds registers and a copy to the events that are marked `is_unwound`, or unmarks those that must
 * make do with frame pointers. Sets the plan's `ring_size`.
 */
struct error *stack_copies_plan(struct sampling_plan *plan) MUST_CHECK;

/* Shortens the planned copies for smaller rings. The events must then be opened anew. */
void stack_copies_refit(struct sampling_plan *plan, uint64_t ring_size);

/* The largest size of a ring that this user may lock, if no other recorder takes a share. */
uint64_t largest_ring(const struct sampling_plan *plan);

/* The bytes for each CPU that --off-cpu takes. Under a low lock limit it leaves half to samples. */
uint64_t switch_ring_space(const struct sampling_plan *plan);

/*
 * Does for a recording of switches what `record --off-cpu` does while it records. Where a thread
 * waits at one place many times in a moment, the first sample stands for all of those waits.
 */
#pragma once

#include "timeline/thread_states.h"
#include "timeline/timeline.h"

typedef VEC(struct chunk) chunk_vec;

/* A zeroed one is empty. */
struct switch_waits {
	VEC(struct wait) waits; /* in order of `stack`, which is the position of a sample plus one */
	VEC(chunk_vec) pieces;  /* by chunk: its parts without the samples that others stand for */
};

/* `event` is the one that samples switches, or NO_ID. */
void switch_waits_derive(struct switch_waits *result, cpu_span_vec *spans,
                         const struct recording *recording, const struct timeline *timeline,
                         uint32_t event, struct runtime *runtime);

/* Returns the waits that the sample at a position stands for, as one, or NULL. */
const struct wait *switch_waits_find(const struct switch_waits *waits, uint64_t position);

void switch_waits_free(struct switch_waits *waits);

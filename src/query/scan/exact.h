/* How often each instruction of an instruction trace ran, and where each branch went. */
#pragma once

#include "query/scan/profile.h"

/* Addresses are the binary's. A conditional branch was not taken `executions - taken` times. */
struct exact_instruction {
	uint64_t address;
	uint64_t executions, taken;
};

/* A branch that was taken, direct or not. Interrupts are not among them. */
struct exact_edge {
	uint64_t from, to; /* with no target image, `to` is a run-time address or 0 */
	uint64_t count;
	struct image *to_image; /* NULL if nothing was mapped, or its binary is missing */
	uint32_t kind;          /* enum branch_kind */
};

struct exact_image {
	struct image *image;
	VEC(struct exact_instruction) instructions; /* by address; only those that ran */
	VEC(struct exact_edge) edges;               /* by source, then by target */
};

struct exact_counts {
	VEC(struct exact_image) images; /* by image id; those where nothing ran are empty */
	uint64_t instructions;
	struct profile executions; /* the same instructions by DIM_LOCATION, without the branches */
};

/*
 * Runs a query of UNIT_EXACT. The selection may be NULL. Its filters on code do not apply, since
 * calls come from anywhere. Free the counts even after an error.
 */
struct error *exact_counts_build(struct exact_counts *counts, struct session *session,
                                 const struct selection *selection) MUST_CHECK;
void exact_counts_free(struct exact_counts *counts);

/* NULL if the image is not one of the session's. */
const struct exact_image *exact_counts_of(const struct exact_counts *counts,
                                          const struct image *image);

/* Zeros for an instruction that never ran. */
struct exact_instruction exact_instruction_at(const struct exact_image *image, uint64_t address);

/* The edges that leave an instruction; returns their count. */
size_t exact_edges_from(const struct exact_image *image, uint64_t address,
                        const struct exact_edge **edges);

/* What the rules judge: a loop without its inner loops, or a function without its loops. */
#pragma once

#include "listing/causes/finding.h"
#include "listing/causes/registers.h"
#include "listing/listing.h"

/* The rules turn cycles into time at 3.3 GHz. */
#define CYCLE_NANOSECONDS 0.3

struct evidence {
	struct listing *listing;
	const struct operands *operands; /* by instruction; NULL if they cannot be read */
	const uint64_t *samples;         /* by instruction */
	const placed_sample_vec *registers;
	bool is_late;            /* a sample lies after the instruction that held it up */
	bool has_wide_cpu;       /* the recorded processor has vectors of 32 bytes */
	const char *unoptimized; /* what shows that the function is; or NULL */

	uint32_t loop;                  /* NO_ID for a function */
	u32_vec members;                /* its instructions */
	uint64_t total;                 /* their samples */
	const struct loop_model *model; /* NULL if there is none */
	struct loop_timing timing;
};

/* Sets the finding's rule, with its evidence. */
void rules_judge(const struct evidence *evidence, struct finding *finding);

/* ANALYZE_CAUSES */
void analyze_causes(struct listing *listing);

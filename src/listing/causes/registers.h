/* The user registers of a recording's samples, and what they measure of a loop. */
#pragma once

#include "listing/causes/loop_model.h"
#include "query/selection.h"

struct register_sample {
	struct image *image;
	uint64_t offset, time;
	uint64_t thread;
	uint32_t next; /* the thread's sample one interval later, or NO_ID */
	uint64_t values[GENERAL_REGISTERS];
};

/* Of a long recording, only evenly spread stretches are kept. */
struct register_samples {
	VEC(struct register_sample) all; /* by thread and time */
};

/* Whether an event's samples have the general registers. */
bool session_has_registers(const struct session *session);

struct error *register_samples_scan(struct register_samples *samples, struct session *session,
                                    const struct selection *selection) MUST_CHECK;

/* NULL is ignored. */
void register_samples_delete(struct register_samples *samples);

/* The samples that fell in one function. */
struct placed_sample {
	const struct register_sample *sample;
	const struct register_sample *next;     /* NULL if there is none */
	uint32_t instruction, next_instruction; /* the latter is NO_ID outside the function */
};

typedef VEC(struct placed_sample) placed_sample_vec;

void register_samples_place(const struct register_samples *samples, const struct function *function,
                            placed_sample_vec *placed);

/* Gives each register's median in a loop. Returns false if the loop has no samples. */
bool measure_usual_values(const placed_sample_vec *placed, const struct loops *loops, uint32_t loop,
                          uint64_t values[GENERAL_REGISTERS]);

struct loop_timing {
	double nanoseconds; /* of an iteration; 0 if it is unknown, as for the next */
	double trips;
	bool is_inferred; /* from the trips and an outer loop's counter */
};

struct loop_timing measure_loop(const placed_sample_vec *placed, const struct loop_model *model);

/*
 * Estimates the bytes of the pages over which an access ranges; 0 if that is unknown. With `after`,
 * the registers still give such an address at the next instruction.
 */
uint64_t measure_footprint(const placed_sample_vec *placed, uint32_t instruction,
                           const struct linear_sum *address, bool after);

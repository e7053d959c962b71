/*
 * What a loop's instructions alone say of one iteration: its counters, how its addresses move, and
 * simple bounds on its time. No processor is modelled, so the cycles are estimates.
 */
#pragma once

#include "arch/operands.h"
#include "code/loops.h"

enum {
	MODELLED_LOOP_LIMIT = 2048 /* in instructions */
};

/* How an address or a branch's condition changes from one iteration to the next. */
enum change {
	CHANGE_NONE,
	CHANGE_STEP,    /* by `step` */
	CHANGE_CREEP,   /* by a little, in some iterations */
	CHANGE_COUNTED, /* it follows from the counters, in some other way */
	CHANGE_DATA,
};

struct course {
	enum change change;
	int64_t step;
};

struct instruction_model {
	struct course address, input; /* `input` is of the registers that it reads */
	bool has_fixed_divisor;
	bool is_chained; /* it is on the longest chain */
	bool is_chased;  /* that chain passes through the address of its load */
};

struct loop_model {
	/* Set these, and zero the rest. */
	const struct function *function;
	const struct operands *operands; /* by instruction, as is the next */
	const uint64_t *samples;
	const struct loops *loops;
	uint32_t loop;
	const uint64_t *values; /* what the general registers usually hold; may be NULL */

	struct instruction_model *instructions; /* from the loop's first to its last; NULL if unknown */
	u32_vec path;                           /* of one iteration, along the most samples */
	uint64_t written;                       /* the registers that the loop may change */
	int64_t steps[GENERAL_REGISTERS];       /* what an iteration adds; 0 unless it is a counter */
	uint64_t creeping; /* the registers that gain a little, but not alike on every path */
	uint32_t exits;
	/* With one exit: a sum of counters and constants that is 0 at the end, and its step; else 0. */
	struct linear_sum distance;
	int64_t distance_step;
	bool has_calls, has_inner_loops, has_unknown_work, is_chained_through_memory;
	double issue_cycles, chain_cycles, divider_cycles;
};

void loop_model_build(struct loop_model *model);
void loop_model_free(struct loop_model *model);

static inline struct instruction_model *loop_model_at(const struct loop_model *model,
                                                      uint32_t index)
{
	return &model->instructions[index - model->loops->all.items[model->loop].first];
}

static inline double loop_model_cycles(const struct loop_model *model)
{
	return MAX(model->issue_cycles, MAX(model->chain_cycles, model->divider_cycles));
}

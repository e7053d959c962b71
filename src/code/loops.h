/*
 * A function's loops. A loop is a largest set of instructions that can all reach each other; the
 * loops inside it are those that are left without the edges to its entries. No order of search is
 * involved, so flow that has no single head is never given one.
 */
#pragma once

#include "code/jump_tables.h"

enum {
	LOOP_DEPTH_LIMIT = 32, /* deeper loops count as part of the one around them */
	BRACKET_LEVEL_LIMIT = 6,
};

enum loop_kind {
	LOOP_NATURAL,     /* entered only at its head */
	LOOP_DISPATCH,    /* entered by an indirect jump that it repeats: a threaded interpreter */
	LOOP_IRREDUCIBLE, /* entered at several places */
};

/* Instructions are given by their index. Not all from `first` to `last` need belong to it. */
struct loop {
	uint32_t head; /* `first`, unless the loop is natural */
	uint32_t first, last;
	uint32_t size;   /* in instructions, with those of inner loops */
	uint32_t parent; /* NO_ID for an outermost loop */
	uint32_t depth;  /* 0 for an outermost loop */
	enum loop_kind kind;
	bool is_guessed; /* it assumes that an unknown jump leads to the code that no other reaches */
};

enum bracket {
	BRACKET_NONE,
	BRACKET_OPEN,
	BRACKET_INSIDE,
	BRACKET_CLOSE,
	BRACKET_SINGLE, /* a loop of one instruction */
	BRACKET_GAP,    /* between the parts of a loop, but not one of them */
};

/* A zeroed one may be freed. */
struct loops {
	VEC(struct loop) all; /* by first instruction; each after the one around it */
	uint32_t *innermost;  /* by instruction: an index in `all`, or NO_ID */
	uint32_t levels;      /* of brackets; 0 if there are no loops */
	uint8_t *brackets;
};

void loops_find(struct loops *loops, const struct function *function,
                const struct jump_tables *tables);
void loops_free(struct loops *loops);

/* Returns what the gutter shows beside an instruction, for a level below `levels`. */
static inline enum bracket loop_bracket(const struct loops *loops, uint32_t instruction,
                                        uint32_t level)
{
	return loops->brackets[(size_t)instruction * loops->levels + level];
}

static inline bool loop_holds(const struct loops *loops, uint32_t loop, uint32_t instruction)
{
	uint32_t inner = loops->innermost[instruction];
	while (inner != NO_ID && inner > loop)
		inner = loops->all.items[inner].parent;
	return inner == loop;
}

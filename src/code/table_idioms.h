/* The ways in which compilers jump through a table, for the files of jump_tables.h. */
#pragma once

#include "code/function.h"

enum {
	IDIOM_LENGTH = 12, /* how far before a jump its parts are looked for */
	BIAS_DISTANCE = 4, /* the same, from the comparison to the subtraction of the first case */
};

/* An entry leads to base + (entry << shift). */
struct table_shape {
	uint64_t address, base;
	uint8_t stride, shift;
	bool is_signed;
	uint64_t count; /* 0 if no range check tells */
	int64_t first_value;
	uint32_t default_case;
};

/* Walks a function backwards. */
struct tracer {
	const struct function *function;
	uint32_t *seen_in, search;
	u32_vec queue;
	bool has_guessed;  /* an address was taken from code that may not lead to its use */
	size_t steps_left; /* of all searches together, so that they take linear time */
};

/* The instruction that runs before this one, preferring the one above it; or NO_ID. */
uint32_t tracer_previous(const struct tracer *tracer, uint32_t index);

/* The register that the instruction sets to the address in decoded.target, or -1. */
typedef int address_setter(const struct function *function, const struct instruction *instruction);

/* The address that the nearest setter before the instruction puts in the register. */
bool tracer_find_address(struct tracer *tracer, uint32_t index, address_setter *setter, int number,
                         uint64_t *address);

/* The nearest conditional jump before an instruction. */
struct guard {
	uint32_t jump, other_way;
	bool is_taken; /* on the way to the instruction */
};

bool tracer_find_guard(const struct tracer *tracer, uint32_t index, struct guard *guard);

/* Each is given an indirect jump, and a shape that is zeroed but for no default case. */
bool match_x86_table(struct tracer *tracer, uint32_t jump, struct table_shape *shape);
bool match_aarch64_table(struct tracer *tracer, uint32_t jump, struct table_shape *shape);
bool match_thumb_table(struct tracer *tracer, uint32_t jump, struct table_shape *shape);

/* NOLINTBEGIN(bugprone-macro-parentheses): `at` is the name being declared */
#define each_before(at, tracer, index, limit)                               \
	for (uint32_t at = tracer_previous(tracer, index), at##_left = (limit); \
	     at != NO_ID && at##_left; at = tracer_previous(tracer, at), at##_left--)
/* NOLINTEND(bugprone-macro-parentheses) */

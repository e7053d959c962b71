/*
 * A data flow says what an instruction does with memory and the general registers, enough to follow
 * a pointer. Registers have DWARF numbers. An unknown instruction changes them all.
 */
#pragma once

#include "arch/code.h"

enum {
	NO_REGISTER = 0xff
};

enum assignment {
	ASSIGNS_NOTHING, /* that can be followed */
	ASSIGNS_ADDRESS, /* target = the operand's address; a move is one with no displacement */
	ASSIGNS_LOADED,  /* target = the pointer-sized word at the operand */
};

struct data_flow {
	uint32_t changed; /* a bit for each register that may be written */
	uint8_t assignment, target;
	bool accesses; /* memory, at the operand */
	bool is_stack_operation;
	uint8_t size; /* of the access; 0 if unknown */

	/* The operand. An address that the instruction names outright is in its struct decoded. */
	uint8_t base;
	bool indexed; /* an unknown amount is added */
	int64_t displacement;
	int16_t write_back; /* what the access adds to the base register itself */
};

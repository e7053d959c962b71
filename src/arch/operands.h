/*
 * An instruction's operands: the registers and memory that it reads and writes, and the kind of
 * work that it does. General registers have their DWARF numbers.
 */
#pragma once

#include "arch/data_flow.h"
#include "base/error.h"

enum {
	GENERAL_REGISTERS = 31,
	FLAGS_REGISTER = 31,
	FIRST_VECTOR_REGISTER = 32,
	OPERAND_REGISTERS = 64,
	STACK_REGISTER = 64, /* only as a base; no set of registers holds it */
};

enum operation {
	OP_UNKNOWN,
	OP_NOTHING,
	OP_MOVE,
	OP_SIMPLE, /* takes about a cycle */
	OP_MULTIPLY,
	OP_DIVIDE,
	OP_FLOAT_ADD,
	OP_FLOAT_MULTIPLY, /* also with an addition */
	OP_FLOAT_DIVIDE,
	OP_ROOT,
	OP_CONVERT,
	OP_BRANCH,
	OP_CALL,    /* of a function or of the kernel */
	OP_ATOMIC,  /* or a fence */
	OP_COMPLEX, /* its time has no simple estimate, as that of a string instruction has none */
	OP_COUNT,
};

/* base + index * scale + constant. Each register may be NO_REGISTER. */
struct linear_sum {
	uint8_t base, index;
	int64_t scale, constant;
};

struct operands {
	uint64_t reads, writes; /* a bit for each register; `reads` leaves out the address's */
	uint8_t operation;      /* enum operation */
	uint8_t vector_size;    /* in bytes, if it works on several lanes; else 0 */
	bool could_be_wider;    /* its encoding also has a form for wider vectors */
	uint8_t divisor;        /* a register, or NO_REGISTER */

	bool loads, stores;
	uint8_t access_size;
	bool is_address_hidden; /* `address` lacks a part, such as a segment or the program counter */
	struct linear_sum address;

	uint8_t target; /* the general register that gets `sum`; or NO_REGISTER */
	bool compares;  /* the flags are set by the value of `sum` */
	struct linear_sum sum;
};

#define NO_SUM ((struct linear_sum){NO_REGISTER, NO_REGISTER, 0, 0})
#define NO_OPERANDS     \
	((struct operands){ \
	    .divisor = NO_REGISTER, .address = NO_SUM, .target = NO_REGISTER, .sum = NO_SUM})

static inline uint64_t operand_bit(uint8_t number)
{
	return number < OPERAND_REGISTERS ? BIT(number) : 0;
}

static inline uint64_t sum_registers(const struct linear_sum *sum)
{
	return operand_bit(sum->base) | operand_bit(sum->index);
}

/*
 * Fills in the operands of `count` whole instructions. One that is not understood is OP_UNKNOWN and
 * writes every register. The error says which library is missing.
 */
operand_reader x86_64_read_operands, aarch64_read_operands;

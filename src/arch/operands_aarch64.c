/* The operands of AArch64 instructions, by the groups of Arm's encoding index. SVE is unknown. */
#include "arch/operands.h"

/* What a call may change: all but x19 to x29 and v8 to v15. */
#define CALLER_SAVED (~UINT64_C(0x0000ff003ff80000))

enum {
	RD = 0, /* where the fields of registers start */
	RN = 5,
	RA = 10,
	RM = 16,
};

static uint8_t general(uint32_t word, unsigned low)
{
	return bit_field(word, low, 5) == 31 ? NO_REGISTER : bit_field(word, low, 5);
}

static uint64_t x(uint32_t word, unsigned low)
{
	return operand_bit(general(word, low));
}

static uint64_t v(uint32_t word, unsigned low)
{
	return BIT(FIRST_VECTOR_REGISTER + bit_field(word, low, 5));
}

static void set(struct operands *result, enum operation operation, uint64_t writes, uint64_t reads)
{
	result->operation = operation;
	result->writes = writes;
	result->reads = reads;
}

static void add_or_subtract(uint32_t word, uint8_t index, int64_t amount, struct operands *result)
{
	amount = word & BIT(30) ? -amount : amount;
	result->compares = word & BIT(29);
	result->writes |= result->compares ? BIT(FLAGS_REGISTER) : 0;
	result->target = general(word, RD);
	result->sum = index == NO_REGISTER ? (struct linear_sum){general(word, RN), index, 0, amount}
	                                   : (struct linear_sum){general(word, RN), index, amount, 0};
}

static void read_immediate(uint32_t word, struct operands *result)
{
	unsigned group = bit_field(word, 23, 3), opcode = bit_field(word, 29, 2);
	unsigned rotation = bit_field(word, 16, 6), top = bit_field(word, 10, 6);
	unsigned width = word >> 31 ? 64 : 32;
	set(result, OP_SIMPLE, x(word, RD), group < 2 || group == 5 ? 0 : x(word, RN));
	if (group == 2)
		add_or_subtract(word, NO_REGISTER, bit_field(word, 10, 12) << (word & BIT(22) ? 12 : 0),
		                result);
	else if (group == 4 && opcode == 3)
		result->writes |= BIT(FLAGS_REGISTER);
	else if ((group == 5 && opcode == 3) || (group == 6 && opcode == 1))
		result->reads |= x(word, RD);
	else if (group == 7)
		result->reads |= x(word, RM);
	else if (group == 6 && (rotation ? top < rotation && width - rotation < 32 : top == 31)) {
		/* A shift to the left, or a widening. */
		result->target = general(word, RD);
		result->sum = (struct linear_sum){NO_REGISTER, general(word, RN),
		                                  INT64_C(1) << (rotation ? width - rotation : 0), 0};
	}
}

static void read_register(uint32_t word, struct operands *result)
{
	set(result, OP_SIMPLE, x(word, RD), x(word, RN) | x(word, RM));
	unsigned group = bit_field(word, 21, 8), amount = bit_field(word, 10, 6);
	if ((word & 0x7fe0ffe0) == 0x2a0003e0) {
		result->operation = OP_MOVE;
		result->target = general(word, RD);
		result->sum.base = general(word, RM);
	} else if (group >> 3 == 0x0a) {
		result->writes |= bit_field(word, 29, 2) == 3 ? BIT(FLAGS_REGISTER) : 0;
	} else if (group >> 3 == 0x0b) {
		bool is_extended = group & 1;
		int64_t scale = INT64_C(1) << (amount & (is_extended ? 7 : 31));
		add_or_subtract(word, general(word, RM), general(word, RM) == NO_REGISTER ? 0 : scale,
		                result);
		if (!is_extended && (group & 6 || amount > 31)) {
			result->target = NO_REGISTER;
			result->compares = false;
		}
	} else if (group >> 3 == 0x1b) {
		set(result, OP_MULTIPLY, x(word, RD), result->reads | x(word, RA));
	} else if (group == 0xd2) {
		set(result, OP_SIMPLE, BIT(FLAGS_REGISTER),
		    BIT(FLAGS_REGISTER) | x(word, RN) | (word & BIT(11) ? 0 : x(word, RM)));
	} else if (group != 0xd6) {
		result->reads |= BIT(FLAGS_REGISTER);
		result->writes |= word & BIT(29) ? BIT(FLAGS_REGISTER) : 0;
	} else if (word & BIT(30)) {
		result->reads = x(word, RN);
	} else if (amount >> 1 == 1) {
		result->operation = OP_DIVIDE;
		result->divisor = general(word, RM);
	} else if (amount >> 3 == 2) {
		result->operation = OP_MULTIPLY; /* CRC32 */
	}
}

static void read_control(uint32_t word, struct operands *result)
{
	if ((word & 0xfc000000) == 0x94000000 || (word & 0xfee00000) == 0xd6200000 ||
	    word >> 24 == 0xd4)
		set(result, OP_CALL, CALLER_SAVED, word >> 25 == 0x6b ? x(word, RN) : 0);
	else if (word >> 24 == 0x54)
		set(result, OP_BRANCH, 0, BIT(FLAGS_REGISTER));
	else if (bit_field(word, 26, 5) == 0x0d)
		set(result, OP_BRANCH, 0, x(word, RD));
	else if (word >> 24 != 0xd5)
		set(result, OP_BRANCH, 0, word >> 25 == 0x6b ? x(word, RN) : 0);
	else if (word >> 12 == 0xd5032)
		set(result, OP_NOTHING, 0, 0);
	else
		set(result, word >> 12 == 0xd5033 ? OP_ATOMIC : OP_COMPLEX, x(word, RD), 0);
}

static void write_back(uint8_t index, int64_t amount, struct operands *result)
{
	uint8_t base = result->address.base;
	result->writes |= operand_bit(base);
	result->target = base == STACK_REGISTER ? NO_REGISTER : base;
	result->sum = (struct linear_sum){base, index, 1, amount};
}

static void read_memory(uint32_t word, struct operands *result)
{
	bool is_vector = word & BIT(26), loads = word & BIT(22);
	uint64_t data = is_vector ? v(word, RD) : x(word, RD);
	unsigned shift = word >> 30, group = bit_field(word, 28, 2);
	result->operation = OP_MOVE;
	result->address.base = general(word, RN) == NO_REGISTER ? STACK_REGISTER : general(word, RN);
	if (group == 0 && is_vector) {
		static const uint8_t counts[16] = {4, 1, 4, 1, 3, 1, 3, 1, 2, 1, 2, 1, 1, 1, 1, 1};
		unsigned count = word & BIT(24) ? 1 : counts[bit_field(word, 12, 4)];
		for (unsigned i = 1; i < count; i++)
			data |= v(word + i, RD);
		shift = word & BIT(24) ? 2 : 3 + (shift & 1);
		result->access_size = count << shift;
		if (word & BIT(23))
			write_back(general(word, RM), x(word, RM) ? 0 : result->access_size, result);
	} else if (group == 0) {
		result->operation = word & BIT(23) && !(word & BIT(21)) && loads ? OP_MOVE : OP_ATOMIC;
		result->writes |= word & BIT(23) && !(word & BIT(21)) ? 0 : x(word, RM);
	} else if (group == 1) {
		result->is_address_hidden = !(word & BIT(24));
		result->address.base = word & BIT(24) ? result->address.base : NO_REGISTER;
		loads |= !(word & BIT(24));
	} else if (group == 2) {
		data |= is_vector ? v(word, RA) : x(word, RA);
		shift = 2 + (is_vector ? shift : shift >> 1);
		result->access_size = 2 << shift;
		int64_t offset = signed_field(word, 15, 7) * (1 << shift);
		result->address.constant = bit_field(word, 23, 2) == 1 ? 0 : offset;
		if (word & BIT(23))
			write_back(NO_REGISTER, offset, result);
	} else {
		shift += is_vector && word & BIT(23) ? 4 : 0;
		loads |= !is_vector && word & BIT(23);
		data = !is_vector && shift == 3 && word & BIT(23) ? 0 : data; /* a prefetch */
		if (word & BIT(24)) {
			result->address.constant = bit_field(word, 10, 12) << shift;
		} else if (!(word & BIT(21))) {
			result->address.constant = bit_field(word, 10, 2) == 1 ? 0 : signed_field(word, 12, 9);
			if (word & BIT(10))
				write_back(NO_REGISTER, signed_field(word, 12, 9), result);
		} else if (bit_field(word, 10, 2) == 2) {
			result->address.index = general(word, RM);
			result->address.scale = word & BIT(12) ? 1 << shift : 1;
		} else {
			set(result, OP_ATOMIC, 0, x(word, RM));
			loads = result->stores = true;
		}
	}
	result->access_size = result->access_size ?: 1 << shift;
	result->vector_size = is_vector && shift >= 4 ? 16 : 0;
	*(loads ? &result->loads : &result->stores) = true;
	*(loads ? &result->writes : &result->reads) |= data;
}

static void read_float(uint32_t word, struct operands *result)
{
	static const uint8_t by_opcode[16] = {OP_FLOAT_MULTIPLY,
	                                      OP_FLOAT_DIVIDE, [8] = OP_FLOAT_MULTIPLY};
	uint64_t both = v(word, RN) | v(word, RM);
	if (word & BIT(24)) {
		set(result, OP_FLOAT_MULTIPLY, v(word, RD), both | v(word, RA));
	} else if (!(word & BIT(21)) || !bit_field(word, 10, 6)) {
		unsigned opcode = bit_field(word, 16, 3);
		bool from_general = opcode == 2 || opcode == 3 || opcode == 7;
		set(result, OP_CONVERT, from_general ? v(word, RD) : x(word, RD),
		    from_general ? x(word, RN) : v(word, RN));
	} else if (bit_field(word, 10, 2) == 2) {
		set(result, by_opcode[bit_field(word, 12, 4)] ?: OP_FLOAT_ADD, v(word, RD), both);
	} else if (bit_field(word, 10, 2)) {
		set(result, OP_SIMPLE, word & BIT(11) ? v(word, RD) : BIT(FLAGS_REGISTER),
		    both | BIT(FLAGS_REGISTER));
	} else if (word & BIT(12)) {
		set(result, OP_MOVE, v(word, RD), 0);
	} else if (word & BIT(13)) {
		set(result, OP_SIMPLE, BIT(FLAGS_REGISTER), word & BIT(3) ? v(word, RN) : both);
	} else {
		unsigned opcode = bit_field(word, 15, 6);
		set(result,
		    opcode < 3    ? OP_SIMPLE
		    : opcode == 3 ? OP_ROOT
		                  : OP_CONVERT,
		    v(word, RD), v(word, RN));
	}
}

/* Advanced SIMD. Only multiplications, sums, divisions and roots are told from simple work. */
static void read_lanes(uint32_t word, struct operands *result)
{
	unsigned opcode = bit_field(word, 11, 5);
	bool u = word & BIT(29);
	set(result, OP_SIMPLE, v(word, RD), v(word, RN));
	result->vector_size = word & BIT(28) ? 0 : word & BIT(30) ? 16 : 8;
	if (word & BIT(24) && word & BIT(10)) {
		result->reads = bit_field(word, 19, 4) ? result->reads : 0;
	} else if (word & BIT(24)) {
		set(result, OP_FLOAT_MULTIPLY, v(word, RD),
		    v(word, RN) | v(word, RM) | (word & BIT(15) ? 0 : v(word, RD)));
	} else if (!(word & BIT(21))) {
		if (!(word & BIT(10)))
			result->reads |= v(word, RM);
		else if (!u && (opcode == 1 || opcode == 3))
			result->reads = x(word, RN);
		else if (!u && (opcode == 5 || opcode == 7))
			result->writes = x(word, RD);
	} else if (bit_field(word, 10, 2) == 2) {
		result->operation = u && bit_field(word, 12, 5) == 0x1f ? OP_ROOT : OP_SIMPLE;
	} else if (!(word & BIT(10))) {
		result->operation = word & BIT(15) ? OP_MULTIPLY : OP_SIMPLE;
		result->reads |= v(word, RM) | (bit_field(word, 14, 2) == 2 ? v(word, RD) : 0);
	} else {
		result->reads |= v(word, RM) | (opcode == 0x12 || opcode == 0x19 ? v(word, RD) : 0);
		result->operation = opcode == 0x1f && u                ? OP_FLOAT_DIVIDE
		                    : opcode == 0x19 || opcode == 0x1b ? OP_FLOAT_MULTIPLY
		                    : opcode >= 0x18                   ? OP_FLOAT_ADD
		                    : opcode >> 1 == 9                 ? OP_MULTIPLY
		                                                       : OP_SIMPLE;
	}
}

static struct operands read_one(uint32_t word)
{
	struct operands result = NO_OPERANDS;
	unsigned group = bit_field(word, 25, 4);
	if (group >> 1 == 4)
		read_immediate(word, &result);
	else if (group >> 1 == 5)
		read_control(word, &result);
	else if ((group & 5) == 4)
		read_memory(word, &result);
	else if ((group & 7) == 5)
		read_register(word, &result);
	else if (group == 15 && !(word & BIT(30)))
		read_float(word, &result);
	else if ((group & 7) == 7)
		read_lanes(word, &result);
	else
		result.writes = UINT64_MAX;
	if (result.operation == OP_FLOAT_DIVIDE)
		result.divisor = FIRST_VECTOR_REGISTER + bit_field(word, RM, 5);
	return result;
}

struct error *aarch64_read_operands(const struct bytes *code, size_t count,
                                    struct operands *operands)
{
	for (size_t i = 0; i < count; i++)
		operands[i] = read_one(code[i].size == 4 ? load_le32(code[i].data) : 0);
	return NULL;
}

#include "code/table_idioms.h"

enum {
	OPCODE_ADD_TO_OPERAND = 0x01,
	OPCODE_ADD_TO_REGISTER = 0x03,
	OPCODE_MOVSXD = 0x63,
	OPCODE_ARITHMETIC_BYTE = 0x80,
	OPCODE_ARITHMETIC = 0x81,
	OPCODE_ARITHMETIC_SHORT = 0x83,
	OPCODE_STORE = 0x89,
	OPCODE_LOAD = 0x8b,
	OPCODE_LEA = 0x8d,
	ESCAPED = 0x0f00,
	OPERATION_ADD = 0,
	OPERATION_SUB = 5,
	OPERATION_CMP = 7,
	NO_REGISTER = -1,
};

/* An instruction read as if it had a ModRM byte. */
struct operands {
	unsigned opcode, scale; /* the scale is 0 with no index */
	int reg, direct, base;  /* `direct` is the other operand if that is a register */
	int64_t displacement;
	bool is_16_bit;
	struct cursor rest;
};

static void read_memory_operand(struct operands *operands, uint8_t modrm, uint8_t rex)
{
	struct cursor *code = &operands->rest;
	unsigned mode = modrm >> 6, base = modrm & 7;
	if (base == 4) {
		uint8_t sib = cursor_u8(code);
		base = sib & 7;
		if ((sib >> 3 & 7) != 4 || rex & 2)
			operands->scale = 1U << (sib >> 6);
	}
	bool has_base = mode || base != 5;
	if (has_base)
		operands->base = (int)(base | (rex & 1) << 3);
	if (mode == 1)
		operands->displacement = sign_extend(cursor_u8(code), 8);
	else if (mode == 2 || !has_base)
		operands->displacement = (int32_t)cursor_u32(code);
}

static struct operands read_operands(const struct function *function,
                                     const struct instruction *instruction)
{
	struct cursor code = cursor_over(instruction_bytes(function, instruction), HOST_IS_BIG_ENDIAN);
	struct operands operands = {.direct = NO_REGISTER, .base = NO_REGISTER};
	uint8_t byte = cursor_u8(&code), rex = 0;
	for (; byte == 0x2e || byte == 0x3e || byte == 0x66 || byte == 0xf2; byte = cursor_u8(&code))
		operands.is_16_bit |= byte == 0x66;
	if (function->arch->word_size == 8 && byte >> 4 == 4) {
		rex = byte;
		byte = cursor_u8(&code);
	}
	operands.opcode = byte == 0x0f ? ESCAPED | cursor_u8(&code) : byte;
	/* The short forms for the accumulator hold their operation in the opcode. */
	bool is_short = operands.opcode < 0x40 && (byte & 6) == 4;
	uint8_t modrm = is_short ? 0xc0 | (byte & 0x38) : cursor_u8(&code);
	if (is_short)
		operands.opcode = byte & 1 ? OPCODE_ARITHMETIC : OPCODE_ARITHMETIC_BYTE;
	operands.reg = (modrm >> 3 & 7) | (rex & 4) << 1;
	operands.rest = code;
	if (modrm >> 6 == 3)
		operands.direct = (modrm & 7) | (rex & 1) << 3;
	else
		read_memory_operand(&operands, modrm, rex);
	return operands;
}

static struct operands operands_at(const struct tracer *tracer, uint32_t index)
{
	return read_operands(tracer->function, &tracer->function->instructions.items[index]);
}

static bool read_immediate(struct operands operands, int operation, int64_t *value)
{
	if (operands.reg != operation)
		return false;
	if (operands.opcode == OPCODE_ARITHMETIC_BYTE)
		*value = operation == OPERATION_CMP ? cursor_u8(&operands.rest)
		                                    : sign_extend(cursor_u8(&operands.rest), 8);
	else if (operands.opcode == OPCODE_ARITHMETIC_SHORT)
		*value = sign_extend(cursor_u8(&operands.rest), 8);
	else if (operands.opcode == OPCODE_ARITHMETIC)
		*value =
		    operands.is_16_bit ? cursor_u16(&operands.rest) : (int32_t)cursor_u32(&operands.rest);
	else
		return false;
	return true;
}

static int64_t find_first_value(const struct tracer *tracer, uint32_t comparison, int number)
{
	each_before (at, tracer, comparison, number == NO_REGISTER ? 0 : BIAS_DISTANCE) {
		struct operands operands = operands_at(tracer, at);
		int64_t value;
		if (operands.opcode == OPCODE_STORE) {
			number = operands.direct == number ? operands.reg : number;
			continue;
		}
		if (operands.direct == number && read_immediate(operands, OPERATION_SUB, &value))
			return value;
		if (operands.direct == number && read_immediate(operands, OPERATION_ADD, &value))
			return -value;
		if (operands.opcode == OPCODE_LEA && operands.reg == number && !operands.scale)
			return -operands.displacement;
		if (operands.direct == number || operands.reg == number)
			break;
	}
	return 0;
}

static void find_range(const struct tracer *tracer, uint32_t jump, struct table_shape *shape)
{
	enum {
		NOT_BELOW = 3,
		ABOVE = 7
	};
	struct guard guard;
	if (!tracer_find_guard(tracer, jump, &guard))
		return;
	unsigned out_of_range = (operands_at(tracer, guard.jump).opcode & 0xf) ^ guard.is_taken;
	if (out_of_range != ABOVE && out_of_range != NOT_BELOW)
		return;
	each_before (at, tracer, guard.jump, BIAS_DISTANCE) {
		struct operands operands = operands_at(tracer, at);
		int64_t limit;
		bool is_comparison = read_immediate(operands, OPERATION_CMP, &limit);
		/* Unoptimised code compares by subtracting from a copy. */
		if (!is_comparison && !read_immediate(operands, OPERATION_SUB, &limit))
			continue;
		shape->count = limit > 0 ? limit + (out_of_range == ABOVE) : 0;
		shape->default_case = guard.other_way;
		shape->first_value = find_first_value(tracer, at, operands.direct);
		return;
	}
}

static int lea_register(const struct function *function, const struct instruction *instruction)
{
	struct operands operands = read_operands(function, instruction);
	return operands.opcode == OPCODE_LEA ? operands.reg : NO_REGISTER;
}

/* table(,%rax,8), or (%rdx,%rax,8) after lea table(%rip),%rdx */
static bool match_addresses(struct tracer *tracer, uint32_t index, struct operands operands,
                            struct table_shape *shape)
{
	shape->stride = tracer->function->arch->word_size;
	if (operands.scale != shape->stride ||
	    (operands.base != NO_REGISTER &&
	     !tracer_find_address(tracer, index, lea_register, operands.base, &shape->address)))
		return false;
	shape->address += shape->stride == 4 ? (uint32_t)operands.displacement : operands.displacement;
	return true;
}

/* movslq (%rdx,%rax,4),%rax; add %rdx,%rax */
static bool match_offsets(struct tracer *tracer, uint32_t addition, int addend,
                          struct table_shape *shape)
{
	uint32_t user = addition;
	each_before (at, tracer, addition, BIAS_DISTANCE) {
		struct operands load = operands_at(tracer, at);
		if (load.opcode == OPCODE_MOVSXD && load.scale == 4) {
			user = at;
			addend = load.base;
			break;
		}
	}
	shape->stride = 4;
	shape->is_signed = true;
	bool found = tracer_find_address(tracer, user, lea_register, addend, &shape->address);
	shape->base = shape->address;
	return found;
}

bool match_x86_table(struct tracer *tracer, uint32_t jump, struct table_shape *shape)
{
	find_range(tracer, jump, shape);
	struct operands target = operands_at(tracer, jump);
	if (target.direct == NO_REGISTER)
		return match_addresses(tracer, jump, target, shape);
	each_before (at, tracer, jump, IDIOM_LENGTH) {
		struct operands operands = operands_at(tracer, at);
		if (operands.opcode == OPCODE_ADD_TO_OPERAND && operands.direct == target.direct)
			return match_offsets(tracer, at, operands.reg, shape);
		if (operands.opcode == OPCODE_ADD_TO_REGISTER && operands.reg == target.direct)
			return operands.direct != NO_REGISTER &&
			       match_offsets(tracer, at, operands.direct, shape);
		if (operands.opcode == OPCODE_LOAD && operands.reg == target.direct)
			return match_addresses(tracer, at, operands, shape);
	}
	return false;
}

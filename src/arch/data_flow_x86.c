#include "arch/data_flow.h"

enum {
	AX = 1 << 0,
	DX = 1 << 1,
	SP = 1 << 7,
	CALLER_SAVED = 0x0f37,
};

struct parts {
	unsigned map, opcode; /* map 0 is the one-byte opcodes, 1 is 0f, 2 is 0f 38, 3 is 0f 3a */
	unsigned rex;         /* W, R, X and B, from whichever prefix has them */
	unsigned simd_prefix; /* 0x66, 0xf2, 0xf3 or 0 */
	unsigned vector_size;
	bool has_rex, is_vex, is_evex, is_short, is_special_address;
	unsigned extension; /* the middle field of ModRM */
	uint8_t reg, rm;    /* `rm` is NO_REGISTER for a memory operand */
};

static uint8_t dwarf_number(unsigned encoded)
{
	static const uint8_t low[] = {0, 2, 1, 3, 7, 6, 4, 5};
	return encoded < 8 ? low[encoded] : encoded;
}

static void read_vex(struct cursor *cursor, unsigned escape, struct parts *parts)
{
	unsigned first = cursor_u8(cursor), second = escape == 0xc5 ? first & 0x7f : cursor_u8(cursor);
	parts->is_vex = true;
	parts->is_evex = escape == 0x62;
	parts->map = escape == 0xc5 ? 1 : first & 0xf;
	parts->rex = (~first >> 5 & (escape == 0xc5 ? 4 : 7)) | (second >> 4 & 8);
	parts->simd_prefix = (const uint8_t[]){0, 0x66, 0xf3, 0xf2}[second & 3];
	parts->vector_size = 16 << (parts->is_evex ? cursor_u8(cursor) >> 5 & 3 : second >> 2 & 1);
}

static struct parts read_opcode(struct cursor *cursor)
{
	struct parts parts = {.vector_size = 16};
	unsigned byte;
	while ((byte = cursor_u8(cursor)) &&
	       (byte && strchr("\x26\x2e\x36\x3e\x64\x65\x66\x67\xf0\xf2\xf3", byte))) {
		parts.is_short |= byte == 0x66;
		parts.is_special_address |= byte == 0x64 || byte == 0x65 || byte == 0x67;
		if (byte >= 0xf2 || (byte == 0x66 && !parts.simd_prefix))
			parts.simd_prefix = byte;
	}
	if ((parts.has_rex = byte >> 4 == 4)) {
		parts.rex = byte & 0xf;
		byte = cursor_u8(cursor);
	}
	if (byte == 0xc4 || byte == 0xc5 || byte == 0x62) {
		read_vex(cursor, byte, &parts);
		byte = cursor_u8(cursor);
	} else if (byte == 0x0f) {
		byte = cursor_u8(cursor);
		parts.map = byte == 0x38 ? 2 : byte == 0x3a ? 3 : 1;
		byte = parts.map > 1 ? cursor_u8(cursor) : byte;
	}
	parts.opcode = byte;
	return parts;
}

static void read_operand(struct cursor *cursor, struct parts *parts, struct data_flow *flow)
{
	unsigned byte = cursor_u8(cursor), mode = byte >> 6, base = byte & 7;
	parts->extension = byte >> 3 & 7;
	parts->reg = dwarf_number(parts->extension | (parts->rex & 4) << 1);
	parts->rm = mode == 3 ? dwarf_number(base | (parts->rex & 1) << 3) : NO_REGISTER;
	if (mode == 3)
		return;
	if (base == 4) {
		unsigned sib = cursor_u8(cursor);
		flow->indexed = (sib >> 3 & 7) != 4 || parts->rex & 2;
		base = sib & 7;
	}
	bool has_base = mode || base != 5;
	flow->accesses = true;
	flow->displacement = mode == 1                ? (int8_t)cursor_u8(cursor)
	                     : mode == 2 || !has_base ? (int32_t)cursor_u32(cursor)
	                                              : 0;
	/* EVEX scales a one-byte displacement by a size that depends on the instruction. */
	if (has_base && !parts->is_special_address &&
	    !(parts->is_evex && flow->displacement && mode == 1))
		flow->base = dwarf_number(base | (parts->rex & 1) << 3);
}

static unsigned word_size(const struct parts *parts)
{
	return parts->rex & 8 ? 8 : parts->is_short ? 2 : 4;
}

static uint32_t register_bit(uint8_t number)
{
	return number == NO_REGISTER ? 0 : 1U << number;
}

static void assign(struct data_flow *flow, enum assignment assignment, uint8_t target)
{
	flow->assignment = assignment;
	flow->target = target;
}

static void copy(struct data_flow *flow, uint8_t target, uint8_t source, int64_t added)
{
	assign(flow, ASSIGNS_ADDRESS, target);
	flow->base = source;
	flow->displacement = added;
}

static void follow_wide(struct cursor *cursor, const struct parts *parts, struct data_flow *flow)
{
	bool between_registers = parts->rm != NO_REGISTER;
	if (parts->opcode == 0x8d)
		assign(flow, ASSIGNS_ADDRESS, parts->reg);
	else if (parts->opcode == 0x8b && !between_registers)
		assign(flow, ASSIGNS_LOADED, parts->reg);
	else if (parts->opcode == 0x8b)
		copy(flow, parts->reg, parts->rm, 0);
	else if (parts->opcode == 0x89 && between_registers)
		copy(flow, parts->rm, parts->reg, 0);
	else if ((parts->opcode | 2) == 0x83 && between_registers && parts->extension % 5 == 0) {
		int64_t amount =
		    parts->opcode & 2 ? (int8_t)cursor_u8(cursor) : (int32_t)cursor_u32(cursor);
		copy(flow, parts->rm, parts->rm, parts->extension ? -amount : amount);
	} else if (parts->opcode == 0xff && between_registers && parts->extension < 2) {
		copy(flow, parts->rm, parts->rm, parts->extension ? -1 : 1);
	} else if (parts->opcode == 0x01 && between_registers && register_bit(parts->rm) != SP) {
		copy(flow, parts->rm, parts->rm, 0);
		flow->indexed = true;
	}
}

static bool has_plain_operand(unsigned opcode)
{
	return (opcode < 0x40 && !(opcode & 4)) || (opcode >= 0x80 && opcode <= 0x8d) ||
	       (opcode >= 0xd0 && opcode <= 0xd3) || (opcode >= 0xd8 && opcode <= 0xdf) ||
	       (opcode && strchr("\x63\x69\x6b\xc0\xc1\xc6\xc7\xf6\xf7\xfe\xff", opcode));
}

static uint32_t changed_by_plain(const struct parts *parts, struct data_flow *flow)
{
	unsigned opcode = parts->opcode, extension = parts->extension;
	uint32_t reg = register_bit(parts->reg), rm = register_bit(parts->rm);
	if (opcode >> 3 == 7 || (opcode | 1) == 0x85 || (opcode >> 2 == 0x20 && extension == 7))
		return 0; /* comparisons and tests */
	if (opcode < 0x40 || opcode >> 2 == 0x22)
		return opcode & 2 ? reg : rm;
	if (opcode < 0x80 || opcode == 0x8d)
		return reg;
	if ((opcode | 1) == 0x87)
		return reg | rm;
	if ((opcode | 1) == 0xf7)
		return extension < 2 ? 0 : extension < 4 ? rm : AX | DX;
	if (opcode == 0xff && extension >= 2) {
		flow->size = 8;
		return extension < 4 ? CALLER_SAVED : SP;
	}
	return opcode >> 3 == 0x1b || (opcode == 0xc7 && extension) ? AX : rm;
}

static void decode_one_byte(struct cursor *cursor, struct parts *parts, struct data_flow *flow)
{
	unsigned opcode = parts->opcode;
	uint32_t own = register_bit(dwarf_number((opcode & 7) | (parts->rex & 1) << 3));
	if (has_plain_operand(opcode)) {
		read_operand(cursor, parts, flow);
		flow->accesses &= opcode != 0x8d;
		flow->size = opcode >> 3 == 0x1b ? 0
		             : opcode == 0x63    ? 4
		             : opcode & 1        ? word_size(parts)
		                                 : 1;
		flow->changed = changed_by_plain(parts, flow);
		if (parts->rex & 8)
			follow_wide(cursor, parts, flow);
	} else if (opcode >> 4 == 5 || opcode == 0xc3 || opcode == 0xe8) {
		flow->is_stack_operation = true;
		flow->changed = opcode == 0xe8 ? CALLER_SAVED : opcode >> 3 == 0xb ? own | SP : SP;
	} else if (opcode >> 3 == 0x17) {
		flow->changed = own;
	} else if (opcode < 0x40 || (opcode | 1) == 0x99) {
		flow->changed = opcode >> 3 == 7 ? 0 : opcode == 0x99 ? DX : AX;
	} else if (opcode >> 4 == 7 || (opcode | 2) == 0xeb || (opcode | 1) == 0xa9 ||
	           (opcode == 0x90 && !parts->rex)) {
		flow->changed = 0;
	}
}

static unsigned escaped_size(const struct parts *parts)
{
	unsigned opcode = parts->opcode, prefix = parts->simd_prefix;
	if (parts->map != 1)
		return 0;
	if ((opcode | 1) == 0x11 || (opcode | 1) == 0x29)
		return prefix == 0xf3 ? 4 : prefix == 0xf2 ? 8 : parts->vector_size;
	if ((opcode | 0x10) == 0x7f && prefix)
		return parts->vector_size;
	if ((opcode | 9) == 0xbf)
		return opcode & 1 ? 2 : 1;
	if ((opcode | 1) == 0xb1 || (opcode | 1) == 0xc1)
		return opcode & 1 ? word_size(parts) : 1;
	return opcode >> 4 == 4 || opcode == 0xaf ? word_size(parts) : 0;
}

static bool changes_only_vectors(unsigned opcode)
{
	return (opcode >= 0x10 && opcode <= 0x2b && opcode >> 3 != 4) || (opcode | 1) == 0x2f ||
	       (opcode >= 0x51 && opcode <= 0x76) || opcode == 0x7f ||
	       (opcode >= 0xd0 && opcode != 0xd7);
}

static void decode_escaped(struct cursor *cursor, struct parts *parts, struct data_flow *flow)
{
	unsigned opcode = parts->opcode;
	if (parts->map == 1 && (opcode >> 4 == 8 || opcode == 0x77)) {
		flow->changed = 0;
		return;
	}
	if (parts->map == 1 && (opcode < 0x10 || opcode >> 4 == 3 || opcode >> 3 == 0x19 ||
	                        ((opcode | 8) >= 0xa8 && (opcode | 8) <= 0xaa)))
		return;
	read_operand(cursor, parts, flow);
	flow->size = escaped_size(parts);
	if (parts->map != 1)
		return;
	uint32_t reg = register_bit(parts->reg), rm = register_bit(parts->rm);
	flow->accesses &= opcode <= 0x18 || opcode > 0x1f; /* the rest are no-ops */
	if (changes_only_vectors(opcode))
		flow->changed = 0;
	else if (opcode >> 4 == 4 || (opcode | 9) == 0xbf || opcode == 0xaf)
		flow->changed = reg;
	else if (opcode != 0xc7)
		flow->changed = reg | rm | ((opcode | 1) == 0xb1 ? AX : 0);
}

struct data_flow x86_64_data_flow(struct bytes code)
{
	struct data_flow flow = {.changed = UINT32_MAX, .base = NO_REGISTER};
	struct cursor cursor = cursor_over(code, HOST_IS_BIG_ENDIAN);
	struct parts parts = read_opcode(&cursor);
	(parts.map || parts.is_vex ? decode_escaped : decode_one_byte)(&cursor, &parts, &flow);
	/* Without REX, the byte registers 4 to 7 are parts of the first four. */
	bool writes_bytes =
	    parts.map ? parts.opcode >> 4 == 9 || (parts.opcode | 0x70) == 0xf0 : flow.size == 1;
	if (writes_bytes && !parts.has_rex && flow.changed & 0xf0)
		flow.changed |= 0xf;
	return cursor.overrun ? (struct data_flow){.changed = UINT32_MAX, .base = NO_REGISTER} : flow;
}

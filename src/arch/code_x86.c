/* Decodes x86-64 and i386, with VEX, XOP, EVEX and REX2, and finds the data flow of x86-64. */
#include "arch/code.h"
#include "arch/operands.h"

/*
 * What follows each opcode:
 *   .  nothing       m  ModRM             r  ModRM that names registers whatever its mode
 *   b  imm8          B  ModRM, imm8       g  ModRM, and imm8 if it is TEST
 *   z  imm16 or 32   Z  ModRM, the same   G  ModRM, and the same if it is TEST
 *   w  imm16         v  imm16, 32 or 64   o  an address
 *   e  imm16, imm8   f  a far pointer     D  ModRM, imm32
 *   j  rel8          J  rel16 or 32       p  (a prefix)      x  (undefined)
 */
static const char one_byte_forms[] = "mmmmbz..mmmmbz.x"
                                     "mmmmbz..mmmmbz.."
                                     "mmmmbzp.mmmmbzp."
                                     "mmmmbzp.mmmmbzp."
                                     "................"
                                     "................"
                                     "..mmppppzZbB...."
                                     "jjjjjjjjjjjjjjjj"
                                     "BZBBmmmmmmmmmmmm"
                                     "..........f....."
                                     "oooo....bz......"
                                     "bbbbbbbbvvvvvvvv"
                                     "BBw.mmBZe.w..b.."
                                     "mmmmbbx.mmmmmmmm"
                                     "jjjjbbbbJJfj...."
                                     "p.pp..gG......mm";

static const char two_byte_forms[] = "mmmmx.....x.xm.B"
                                     "mmmmmmmmmmmmmmmm"
                                     "rrrrxxxxmmmmmmmm"
                                     "......x.xxxxxxxx"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm"
                                     "BBBBmmm.mmxxmmmm"
                                     "JJJJJJJJJJJJJJJJ"
                                     "mmmmmmmmmmmmmmmm"
                                     "...mBmmm...mBmmm"
                                     "mmmmmmmmmmBmmmmm"
                                     "mmBmBBBm........"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm"
                                     "mmmmmmmmmmmmmmmm";

enum opcode_map {
	MAP_ONE_BYTE,
	MAP_0F,
	MAP_0F38,
	MAP_0F3A,
	MAP_APX,
	MAP_MSR = 7,
	MAP_XOP_IMM8,
	MAP_XOP_IMM32 = 10,
};

struct encoding {
	struct cursor cursor;
	bool long_mode;
	bool operand_prefix, address_prefix, wide, extends_base, is_vector, is_rex2;
	uint8_t repeat_prefix;
	uint8_t map, opcode, modrm;
	bool is_rip_relative, has_displacement;
	int64_t displacement;
};

static int64_t take_signed(struct encoding *encoding, unsigned size)
{
	struct cursor *cursor = &encoding->cursor;
	return size == 1   ? (int8_t)cursor_u8(cursor)
	       : size == 2 ? (int16_t)cursor_u16(cursor)
	                   : (int32_t)cursor_u32(cursor);
}

/* Returns the first byte that is not a prefix. */
static uint8_t take_prefixes(struct encoding *encoding)
{
	for (;;) {
		uint8_t byte = cursor_u8(&encoding->cursor);
		bool is_rex = encoding->long_mode && (byte & 0xf0) == 0x40;
		if (!is_rex && one_byte_forms[byte] != 'p')
			return byte;
		encoding->wide = is_rex && byte & 8;
		encoding->extends_base = is_rex && byte & 1;
		encoding->operand_prefix |= byte == 0x66;
		encoding->address_prefix |= byte == 0x67;
		if (byte == 0xf2 || byte == 0xf3)
			encoding->repeat_prefix = byte;
	}
}

/* Outside long mode these bytes are also LES, LDS and BOUND, which take only memory operands. */
static bool begins_vector_prefix(const struct encoding *encoding, uint8_t byte)
{
	uint8_t next = cursor_left(&encoding->cursor) ? *encoding->cursor.at : 0;
	if (byte == 0x8f)
		return (next & 0x1f) >= MAP_XOP_IMM8;
	return (byte == 0xc4 || byte == 0xc5 || byte == 0x62) && (encoding->long_mode || next >= 0xc0);
}

static void take_opcode(struct encoding *encoding)
{
	struct cursor *cursor = &encoding->cursor;
	uint8_t byte = take_prefixes(encoding);
	if (byte == 0x0f) {
		encoding->map = MAP_0F;
		byte = cursor_u8(cursor);
		if (byte == 0x38 || byte == 0x3a) {
			encoding->map = byte == 0x38 ? MAP_0F38 : MAP_0F3A;
			byte = cursor_u8(cursor);
		}
	} else if (byte == 0xd5 && encoding->long_mode) {
		uint8_t payload = cursor_u8(cursor);
		encoding->is_rex2 = true;
		encoding->map = payload >> 7;
		encoding->wide = payload & 8;
		encoding->extends_base = payload & 0x11;
		byte = cursor_u8(cursor);
	} else if (begins_vector_prefix(encoding, byte)) {
		uint8_t first = cursor_u8(cursor);
		encoding->is_vector = true;
		encoding->map = byte == 0xc5 ? MAP_0F : first & (byte == 0x62 ? 7 : 0x1f);
		uint8_t second = byte == 0xc5 ? first & 0x7f : cursor_u8(cursor);
		encoding->wide = second >> 7;
		encoding->operand_prefix = (second & 3) == 1;
		cursor_take(cursor, byte == 0x62);
		byte = cursor_u8(cursor);
	}
	encoding->opcode = byte;
}

static bool is_gone_in_long_mode(uint8_t opcode)
{
	if (opcode < 0x40)
		return (opcode & 6) == 6;
	return opcode == 0x60 || opcode == 0x61 || opcode == 0x82 || opcode == 0x9a || opcode == 0xce ||
	       opcode == 0xd4 || opcode == 0xea;
}

static char form_of(const struct encoding *encoding)
{
	uint8_t opcode = encoding->opcode;
	switch (encoding->map) {
	case MAP_ONE_BYTE:
		if (encoding->is_vector || (encoding->long_mode && is_gone_in_long_mode(opcode)))
			return 'x';
		return one_byte_forms[opcode];
	case MAP_0F:
		if (!encoding->is_vector || opcode == 0x77)
			return two_byte_forms[opcode];
		return two_byte_forms[opcode] == 'B' ? 'B' : 'm';
	case MAP_APX:
		if (opcode == 0x24 || opcode == 0x2c)
			return 'B';
		return strchr("BZgG", one_byte_forms[opcode]) ? one_byte_forms[opcode] : 'm';
	case MAP_0F3A:
	case MAP_XOP_IMM8:
		return 'B';
	case MAP_MSR:
	case MAP_XOP_IMM32:
		return 'D';
	default:
		return encoding->map < MAP_XOP_IMM32 ? 'm' : 'x';
	}
}

static void take_modrm(struct encoding *encoding)
{
	encoding->modrm = cursor_u8(&encoding->cursor);
	unsigned mode = encoding->modrm >> 6, base = encoding->modrm & 7;
	if (mode == 3)
		return;
	if (!encoding->long_mode && encoding->address_prefix) {
		cursor_take(&encoding->cursor, mode == 0 && base == 6 ? 2 : mode);
		return;
	}
	encoding->is_rip_relative = encoding->long_mode && mode == 0 && base == 5;
	if (base == 4)
		base = cursor_u8(&encoding->cursor) & 7;
	encoding->has_displacement = mode || base == 5;
	if (encoding->has_displacement)
		encoding->displacement = take_signed(encoding, mode == 1 ? 1 : 4);
}

static unsigned immediate_size(const struct encoding *encoding, char form)
{
	unsigned full = encoding->operand_prefix && !encoding->wide ? 2 : 4;
	bool is_test = bit_field(encoding->modrm, 3, 3) < 2;
	switch (form) {
	case 'b':
	case 'B':
		return 1;
	case 'w':
		return 2;
	case 'e':
		return 3;
	case 'D':
		return 4;
	case 'z':
	case 'Z':
		return full;
	case 'v':
		return encoding->wide ? 8 : full;
	case 'o':
		return (encoding->long_mode ? 8 : 4) >> encoding->address_prefix;
	case 'f':
		return full + 2;
	case 'g':
		return is_test;
	case 'G':
		return is_test ? full : 0;
	default: {
		bool is_extrq_or_insertq = encoding->map == MAP_0F && encoding->opcode == 0x78 &&
		                           !encoding->is_vector &&
		                           (encoding->operand_prefix || encoding->repeat_prefix);
		return is_extrq_or_insertq ? 2 : 0;
	}
	}
}

static void set_far(struct decoded *decoded, enum flow flow)
{
	decoded->flow = flow;
	decoded->is_far = true;
}

static void classify_one_byte(const struct encoding *encoding, struct decoded *decoded)
{
	unsigned extension = bit_field(encoding->modrm, 3, 3);
	switch (encoding->opcode) {
	case 0x90:
		decoded->is_padding = !encoding->repeat_prefix && !encoding->extends_base;
		break;
	case 0xc2:
	case 0xc3:
		decoded->flow = FLOW_RETURN;
		break;
	case 0xca:
	case 0xcb:
	case 0xcf:
		set_far(decoded, FLOW_RETURN);
		break;
	case 0xcc:
	case 0xce:
	case 0xf1:
		set_far(decoded, FLOW_TRAP);
		decoded->conditional = encoding->opcode == 0xce;
		break;
	case 0xcd:
		set_far(decoded, FLOW_SYSCALL);
		break;
	case 0x9a:
		set_far(decoded, FLOW_INDIRECT_CALL);
		break;
	case 0xea:
		set_far(decoded, FLOW_INDIRECT_JUMP);
		break;
	case 0xff:
		if (extension >= 2 && extension <= 5) {
			decoded->flow = extension < 4 ? FLOW_INDIRECT_CALL : FLOW_INDIRECT_JUMP;
			decoded->is_far = extension & 1;
		}
		break;
	default:
		break;
	}
}

static void classify_two_byte(const struct encoding *encoding, struct decoded *decoded)
{
	switch (encoding->opcode) {
	case 0x05:
	case 0x34:
		set_far(decoded, FLOW_SYSCALL);
		break;
	case 0x07:
	case 0x35:
		set_far(decoded, FLOW_RETURN);
		break;
	case 0x0b:
	case 0xb9:
	case 0xff:
		decoded->flow = FLOW_TRAP;
		break;
	case 0x1f:
		decoded->is_padding = true;
		break;
	default:
		break;
	}
}

static bool is_xbegin(const struct encoding *encoding)
{
	return encoding->map == MAP_ONE_BYTE && encoding->opcode == 0xc7 && encoding->modrm == 0xf8;
}

static bool decode(bool long_mode, struct bytes code, uint64_t address, struct decoded *decoded)
{
	code.size = MIN(code.size, (size_t)INSTRUCTION_SIZE_LIMIT);
	struct encoding encoding = {.cursor = cursor_over(code, HOST_IS_BIG_ENDIAN),
	                            .long_mode = long_mode};
	take_opcode(&encoding);
	char form = form_of(&encoding);
	if (form == 'r')
		cursor_u8(&encoding.cursor);
	else if (form == 'm' || form == 'B' || form == 'Z' || form == 'D' || form == 'g' || form == 'G')
		take_modrm(&encoding);

	bool is_relative = form == 'j' || form == 'J' || is_xbegin(&encoding);
	if (is_relative) {
		bool is_16_bit = encoding.operand_prefix && (!long_mode || form == 'Z');
		encoding.displacement = take_signed(&encoding, form == 'j' ? 1 : is_16_bit ? 2 : 4);
	} else {
		cursor_take(&encoding.cursor, immediate_size(&encoding, form));
	}
	if (form == 'x' || form == 'p' || encoding.cursor.overrun)
		return false;

	*decoded = (struct decoded){.size = encoding.cursor.at - code.data,
	                            .has_displacement = encoding.has_displacement};
	uint64_t target = address + decoded->size + encoding.displacement;
	bool is_one_byte = encoding.map == MAP_ONE_BYTE;
	if (is_relative) {
		bool always = is_one_byte && encoding.opcode >= 0xe8;
		decoded_branch(decoded, is_one_byte && encoding.opcode == 0xe8 ? FLOW_CALL : FLOW_JUMP,
		               long_mode ? target : (uint32_t)target, !always);
	} else if (is_one_byte && encoding.is_rex2 && encoding.opcode == 0xa1 &&
	           !encoding.address_prefix) { /* JMPABS */
		decoded_branch(decoded, FLOW_JUMP, load_u64(encoding.cursor.at - 8, HOST_IS_BIG_ENDIAN),
		               false);
	} else if (is_one_byte) {
		classify_one_byte(&encoding, decoded);
	} else if (encoding.map == MAP_0F && !encoding.is_vector) {
		classify_two_byte(&encoding, decoded);
	}
	if (encoding.is_rip_relative)
		decoded_refer(decoded, REFERENCE_DATA, encoding.address_prefix ? (uint32_t)target : target);
	return true;
}

static bool decode_x86_64(struct decoder *decoder, struct bytes code, uint64_t address,
                          struct decoded *decoded)
{
	(void)decoder;
	return decode(true, code, address, decoded);
}

static bool decode_i386(struct decoder *decoder, struct bytes code, uint64_t address,
                        struct decoded *decoded)
{
	(void)decoder;
	return decode(false, code, address, decoded);
}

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

/* `code` is one whole instruction. */
static struct data_flow x86_64_data_flow(struct bytes code)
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

const struct arch_code x86_64_code = {
    .decode = decode_x86_64,
    .data_flow = x86_64_data_flow,
    .read_operands = x86_64_read_operands,
    .fuses_compare_and_jump = true,
    .relocation_base = RELOCATION_FROM_NEXT_INSTRUCTION,
    .table_idiom = TABLE_IDIOM_X86,
    .alignment = 1,
    .llvm = {.backend = "X86",
             .triples = {"x86_64-linux-gnu", "x86_64-linux-gnu"},
             .cpu = "",
             .features = ""},
};

const struct arch_code i386_code = {
    .decode = decode_i386,
    .relocation_base = RELOCATION_FROM_NEXT_INSTRUCTION,
    .table_idiom = TABLE_IDIOM_X86,
    .alignment = 1,
    .llvm = {.backend = "X86",
             .triples = {"i386-linux-gnu", "i386-linux-gnu"},
             .cpu = "",
             .features = ""},
};

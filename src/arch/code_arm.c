/* Arm and Thumb encodings. Instructions are little-endian, also in big-endian (BE8) binaries. */
#include "arch/code.h"

enum {
	SP = 13,
	LR = 14,
	PC = 15,
	ALWAYS = 14,
	PRESERVED_BY_CALLS = 0x0ff0, /* r4 to r11 */
};

static void refer_to_literal(struct decoded *decoded, uint64_t base, bool up, uint64_t offset,
                             unsigned size)
{
	decoded_refer(decoded, REFERENCE_DATA, up ? base + offset : base - offset);
	decoded->literal_size = size;
}

/* The same bits mean VLDR from the program counter in both instruction sets. */
static bool decode_vector_literal(uint32_t word, uint64_t base, struct decoded *decoded)
{
	if ((word & 0x0f3f0e00) != 0x0d1f0a00)
		return false;
	refer_to_literal(decoded, base, word & BIT(23), (uint64_t)(word & 0xff) * 4,
	                 word & BIT(8) ? 8 : 4);
	return true;
}

static enum flow jump_through(unsigned source, unsigned returning_source)
{
	return source == returning_source ? FLOW_RETURN : FLOW_INDIRECT_JUMP;
}

static void decode_arm_data_processing(uint32_t word, uint64_t pc, struct decoded *decoded)
{
	unsigned operation = bit_field(word, 21, 4), destination = bit_field(word, 12, 4);
	bool is_immediate = word & BIT(25);
	bool is_other = (operation & 0xc) == 8 || (!is_immediate && (word & 0x90) == 0x90);
	if (is_other)
		return;
	if (destination == PC) {
		decoded->is_far = word & BIT(20);
		bool returns = decoded->is_far || (word & 0x0fffffff) == 0x01a0f00e; /* MOV pc, lr */
		decoded->flow = returns ? FLOW_RETURN : FLOW_INDIRECT_JUMP;
	} else if (is_immediate && bit_field(word, 16, 4) == PC && (operation == 4 || operation == 2)) {
		unsigned rotation = bit_field(word, 8, 4) * 2;
		uint32_t value = (word & 0xff) >> rotation | (word & 0xff) << (-rotation & 31);
		refer_to_literal(decoded, pc, operation == 4, value, 0); /* ADR */
	}
}

static void decode_arm(uint32_t word, uint64_t pc, struct decoded *decoded)
{
	unsigned condition = word >> 28, base = bit_field(word, 16, 4);
	bool up = word & BIT(23);
	if ((word & 0x0e000000) == 0x0a000000) { /* B, BL, BLX */
		decoded->exchanges = condition > ALWAYS;
		uint64_t half = decoded->exchanges ? bit_field(word, 24, 1) * 2 : 0;
		decoded_branch(decoded, decoded->exchanges || word & BIT(24) ? FLOW_CALL : FLOW_JUMP,
		               pc + signed_field(word, 0, 24) * 4 + half, false);
	} else if (condition > ALWAYS) {
		decoded->is_far = (word & 0xfe50ffff) == 0xf8100a00; /* RFE */
		decoded->flow = decoded->is_far ? FLOW_RETURN : FLOW_NEXT;
	} else if ((word & 0x0fffffc0) == 0x012fff00 && word & 0x30) { /* BX, BXJ, BLX */
		decoded->flow = (word & 0x30) == 0x30 ? FLOW_INDIRECT_CALL : jump_through(word & 15, LR);
	} else if ((word & 0x0f000000) == 0x0f000000) {
		decoded->flow = FLOW_SYSCALL;
		decoded->is_far = true;
	} else if ((word & 0x0ff000f0) == 0x07f000f0 || (word & 0x0ff000f0) == 0x01200070) {
		decoded->flow = FLOW_TRAP;                  /* UDF, BKPT */
	} else if ((word & 0x0e108000) == 0x08108000) { /* LDM with pc */
		decoded->flow = base == 11 ? FLOW_RETURN : jump_through(base, SP);
	} else if ((word & 0x0c100000) == 0x04100000 && (word & 0x02000010) != 0x02000010) { /* LDR */
		if (bit_field(word, 12, 4) == PC)
			decoded->flow = jump_through(base, SP);
		if (base == PC && !(word & BIT(25)))
			refer_to_literal(decoded, pc, up, word & 0xfff, word & BIT(22) ? 1 : 4);
	} else if ((word & 0x0f7f00f0) == 0x014f00d0) { /* LDRD */
		refer_to_literal(decoded, pc, up, bit_field(word, 8, 4) << 4 | (word & 15), 8);
	} else if (!decode_vector_literal(word, pc, decoded) && !(word & 0x0c000000)) {
		decode_arm_data_processing(word, pc, decoded);
	}
	decoded->conditional = decoded->flow != FLOW_NEXT && condition < ALWAYS;
	decoded->is_padding = word == 0xe320f000;
}

static void decode_narrow(struct decoder *decoder, uint16_t half, uint64_t pc,
                          struct decoded *decoded)
{
	unsigned source = bit_field(half, 3, 4);
	if (half >> 8 == 0xdf) {
		decoded->flow = FLOW_SYSCALL;
		decoded->is_far = true;
	} else if (half >> 8 == 0xde || half >> 8 == 0xbe) { /* UDF, BKPT */
		decoded->flow = FLOW_TRAP;
	} else if (half >> 12 == 0xd) {
		decoded_branch(decoded, FLOW_JUMP, pc + signed_field(half, 0, 8) * 2, true);
	} else if (half >> 11 == 0x1c) {
		decoded_branch(decoded, FLOW_JUMP, pc + signed_field(half, 0, 11) * 2, false);
	} else if ((half & 0xf500) == 0xb100) { /* CBZ, CBNZ */
		decoded_branch(decoded, FLOW_JUMP,
		               pc + (bit_field(half, 9, 1) << 6 | bit_field(half, 3, 5) << 1), true);
	} else if (half >> 8 == 0x47) { /* BX, BLX */
		decoded->flow = half & 0x80 ? FLOW_INDIRECT_CALL : jump_through(source, LR);
	} else if ((half & 0xfd87) == 0x4487) { /* ADD or MOV to pc */
		decoded->flow = half & 0x200 ? jump_through(source, LR) : FLOW_INDIRECT_JUMP;
	} else if (half >> 8 == 0xbd) { /* POP with pc */
		decoded->flow = FLOW_RETURN;
	} else if (half >> 11 == 0x09 || half >> 11 == 0x14) { /* LDR, ADR */
		refer_to_literal(decoded, pc & ~UINT64_C(3), true, bit_field(half, 0, 8) * 4,
		                 half >> 15 ? 0 : 4);
	} else if (half >> 8 == 0xbf && half & 15) { /* IT */
		decoder->predicated = bit_field(half, 4, 4) >= ALWAYS ? 0 : 4 - __builtin_ctz(half);
	}
	decoded->is_padding = half == 0xbf00;
}

static void decode_wide_branch(uint32_t word, uint64_t pc, struct decoded *decoded)
{
	uint64_t sign = bit_field(word, 26, 1), j1 = bit_field(word, 13, 1),
	         j2 = bit_field(word, 11, 1);
	uint64_t low = bit_field(word, 0, 11) << 1;
	if (word & 0x5000) { /* B, BL, BLX */
		uint64_t offset = sign << 24 | (j1 ^ sign ^ 1) << 23 | (j2 ^ sign ^ 1) << 22 |
		                  bit_field(word, 16, 10) << 12 | low;
		decoded->exchanges = !(word & 0x1000);
		decoded_branch(decoded, word & 0x4000 ? FLOW_CALL : FLOW_JUMP,
		               (decoded->exchanges ? pc & ~UINT64_C(3) : pc) + sign_extend(offset, 25),
		               false);
	} else if (bit_field(word, 22, 4) < ALWAYS) {
		uint64_t offset = sign << 20 | j2 << 19 | j1 << 18 | bit_field(word, 16, 6) << 12 | low;
		decoded_branch(decoded, FLOW_JUMP, pc + sign_extend(offset, 21), true);
	} else if ((word & 0xfff0f000) == 0xf7f0a000) { /* UDF */
		decoded->flow = FLOW_TRAP;
	} else if ((word & 0xffffff00) == 0xf3de8f00) { /* SUBS pc, lr */
		decoded->flow = FLOW_RETURN;
		decoded->is_far = true;
	}
	decoded->is_padding = word == 0xf3af8000;
}

/* `word` has the first halfword in its upper half. */
static void decode_wide(uint32_t word, uint64_t pc, struct decoded *decoded)
{
	unsigned base = bit_field(word, 16, 4);
	uint64_t aligned = pc & ~UINT64_C(3);
	bool up = word & BIT(23), loads_pc = bit_field(word, 12, 4) == PC;
	if ((word & 0xf8008000) == 0xf0008000) {
		decode_wide_branch(word, pc, decoded);
	} else if ((word & 0xfff0ffe0) == 0xe8d0f000) { /* TBB, TBH */
		decoded->flow = FLOW_INDIRECT_JUMP;
		decoded->table_stride = base == PC ? 1 + bit_field(word, 4, 1) : 0;
	} else if ((word & 0xfe508000) == 0xe8108000) { /* LDM with pc, RFE */
		decoded->flow = jump_through(base, SP);
	} else if ((word & 0xfe100000) == 0xf8100000) { /* LDR of any size */
		unsigned size = 1 << bit_field(word, 21, 2);
		if (loads_pc && size == 4)
			decoded->flow = jump_through(base, SP);
		if (base == PC && (size == 4 || !loads_pc))
			refer_to_literal(decoded, aligned, up, word & 0xfff, size);
	} else if ((word & 0xff7f0000) == 0xe95f0000) { /* LDRD */
		refer_to_literal(decoded, aligned, up, bit_field(word, 0, 8) * 4, 8);
	} else if ((word & 0xfbff8000) == 0xf20f0000 || (word & 0xfbff8000) == 0xf2af0000) { /* ADR */
		uint64_t offset =
		    bit_field(word, 26, 1) << 11 | bit_field(word, 12, 3) << 8 | (word & 0xff);
		refer_to_literal(decoded, aligned, !up, offset, 0);
	} else if (word >> 28 == 0xe) {
		decode_vector_literal(word, aligned, decoded);
	}
}

static uint32_t load_wide(const uint8_t *code)
{
	return (uint32_t)load_le16(code) << 16 | load_le16(code + 2);
}

static bool decode(struct decoder *decoder, struct bytes code, uint64_t address,
                   struct decoded *decoded)
{
	bool is_narrow = decoder->thumb && code.size >= 2 && load_le16(code.data) >> 11 < 0x1d;
	if (!is_narrow && code.size < 4)
		return false;
	*decoded = (struct decoded){.size = is_narrow ? 2 : 4};
	bool is_predicated = decoder->predicated;
	decoder->predicated -= is_predicated;
	if (!decoder->thumb)
		decode_arm(load_le32(code.data), address + 8, decoded);
	else if (is_narrow)
		decode_narrow(decoder, load_le16(code.data), address + 4, decoded);
	else
		decode_wide(load_wide(code.data), address + 4, decoded);
	decoded->conditional |= is_predicated && decoded->flow != FLOW_NEXT;
	decoded->target = (uint32_t)decoded->target;
	return true;
}

/* The register that the instruction adds the program counter to, or PC if it does not. */
static unsigned register_added_to_pc(const uint8_t *code, bool thumb, unsigned size)
{
	if (!thumb)
		return (load_le32(code) & 0x0fff0ff0) == 0x008f0000 ? code[0] & 15 : PC;
	uint16_t half = load_le16(code);
	return size == 2 && (half & 0xff78) == 0x4478 ? bit_field(half, 7, 1) << 3 | (half & 7) : PC;
}

/* Position-independent code loads a distance from a literal pool and adds the program counter. */
static void follow(struct address_parts *parts, const struct decoder *decoder, uint64_t address,
                   struct decoded *decoded)
{
	const uint8_t *code = parts_code(parts, address);
	uint32_t word = decoded->size == 2 ? 0 : decoder->thumb ? load_wide(code) : load_le32(code);
	struct bytes literal;
	if (decoded->flow != FLOW_NEXT) {
		parts_pass(parts, decoded, PRESERVED_BY_CALLS);
	} else if (decoded->literal_size == 4 && (word & 0x0f000000) != 0x0d000000) {
		unsigned loaded = decoded->size == 2 ? code[1] & 7 : bit_field(word, 12, 4);
		parts_forget(parts, loaded);
		if (bytes_slice(parts->function, decoded->target - parts->start, 4, &literal))
			parts_set(parts, loaded,
			          load_u32(literal.data, decoder->big_endian != HOST_IS_BIG_ENDIAN));
	} else {
		unsigned added = register_added_to_pc(code, decoder->thumb, decoded->size);
		if (parts_complete(parts, added, (int64_t)address + (decoder->thumb ? 4 : 8), decoded))
			decoded->target = (uint32_t)decoded->target;
		parts_forget(parts, added);
	}
}

const struct arch_code arm_code = {
    .decode = decode,
    .follow = follow,
    .table_idiom = TABLE_IDIOM_THUMB,
    .alignment = 2,
    .llvm = {.backend = "ARM",
             .triples = {"armv8a-linux-gnueabihf", "armv8a-linux-gnueabihf"},
             .cpu = "",
             .features =
                 "+neon,+crypto,+crc,+fp-armv8,+fullfp16,+dotprod,+mp,+virtualization,+trustzone",
             .thumb_triple = "thumbv8a-linux-gnueabihf"},
};

/* PowerPC encodings, 32 and 64 bit, in either byte order. */
#include "arch/code.h"

enum opcode {
	OPCODE_PREFIX = 1,
	OPCODE_TDI = 2,
	OPCODE_TWI = 3,
	OPCODE_ADDI = 14,
	OPCODE_ADDIS = 15,
	OPCODE_BC = 16,
	OPCODE_SC = 17,
	OPCODE_B = 18,
	OPCODE_BRANCH_EXTENDED = 19,
	OPCODE_EXTENDED = 31,
	OPCODE_FIRST_ACCESS = 32, /* loads and stores with an offset */
	OPCODE_LAST_ACCESS = 55,
	OPCODE_LD = 58,
	OPCODE_STD = 62,
};

enum {
	NOP = 0x60000000,
	TRAP_ALWAYS = 31,
	TOC = 2,
	ADDIS_TOC_FROM_ENTRY = 0x3c4c, /* addis r2,r12 */
	ADDI_TOC = 0x3842,             /* addi r2,r2 */
};

static bool is_conditional(uint32_t word)
{
	return (bit_field(word, 21, 5) & 0x14) != 0x14;
}

static void decode_direct(uint32_t word, uint64_t address, struct decoded *decoded)
{
	bool is_short = word >> 26 == OPCODE_BC;
	uint64_t target = (word & 2 ? 0 : address) + sign_extend(word & ~3U, is_short ? 16 : 26);
	decoded_branch(decoded, word & 1 ? FLOW_CALL : FLOW_JUMP, target,
	               is_short && is_conditional(word));
}

static void decode_indirect(uint32_t word, struct decoded *decoded)
{
	unsigned operation = bit_field(word, 1, 10);
	if (operation == 16 || operation == 528 || operation == 560) { /* BCLR, BCCTR, BCTAR */
		decoded->flow = word & 1          ? FLOW_INDIRECT_CALL
		                : operation == 16 ? FLOW_RETURN
		                                  : FLOW_INDIRECT_JUMP;
		decoded->conditional = is_conditional(word);
	} else if (operation == 18 || operation == 50 || operation == 82 || operation == 274) {
		decoded->flow = FLOW_RETURN; /* RFID, RFI, RFSCV, HRFID */
		decoded->is_far = true;
	}
}

static bool decode(struct decoder *decoder, struct bytes code, uint64_t address,
                   struct decoded *decoded)
{
	if (code.size < 4)
		return false;
	bool swap = decoder->big_endian != HOST_IS_BIG_ENDIAN;
	uint32_t word = load_u32(code.data, swap);
	unsigned opcode = word >> 26;
	*decoded = (struct decoded){.size = 4, .is_padding = word == NOP};
	if (opcode == OPCODE_B || opcode == OPCODE_BC) {
		decode_direct(word, address, decoded);
	} else if (opcode == OPCODE_BRANCH_EXTENDED) {
		decode_indirect(word, decoded);
	} else if (opcode == OPCODE_SC) {
		decoded->flow = FLOW_SYSCALL;
		decoded->is_far = true;
	} else if (opcode == OPCODE_TDI || opcode == OPCODE_TWI ||
	           (opcode == OPCODE_EXTENDED && (bit_field(word, 1, 10) & ~64U) == 4)) {
		decoded->flow = FLOW_TRAP;
		decoded->conditional = bit_field(word, 21, 5) != TRAP_ALWAYS;
	} else if (opcode == OPCODE_PREFIX) {
		if (code.size < 8)
			return false;
		decoded->size = 8;
		uint64_t offset = bit_field(word, 0, 18) << 16 | (load_u32(code.data + 4, swap) & 0xffff);
		if ((word & 0x01900000) == 0x00100000) /* a load, store or PADDI with the R bit */
			decoded_refer(decoded, REFERENCE_DATA, address + sign_extend(offset, 34));
	}
	return opcode != 0;
}

static bool decode_ppc32(struct decoder *decoder, struct bytes code, uint64_t address,
                         struct decoded *decoded)
{
	if (!decode(decoder, code, address, decoded))
		return false;
	decoded->target = (uint32_t)decoded->target;
	return true;
}

/*
 * Data is addressed from r2, which a function's first two instructions derive from its own address.
 * The upper half of a distance is trusted only until the next instruction that may write it.
 */
static void follow_toc(struct address_parts *parts, const struct decoder *decoder, uint64_t address,
                       struct decoded *decoded)
{
	uint32_t word = load_u32(parts_code(parts, address), decoder->big_endian != HOST_IS_BIG_ENDIAN);
	unsigned opcode = word >> 26, first = bit_field(word, 21, 5), base = bit_field(word, 16, 5);
	int64_t offset =
	    sign_extend(opcode == OPCODE_LD || opcode == OPCODE_STD ? word & ~3U : word, 16);
	uint32_t toc = parts->known & BIT(TOC);
	if (address == parts->start && word >> 16 == ADDIS_TOC_FROM_ENTRY) {
		parts_set(parts, TOC, address + offset * 0x10000);
	} else if (address == parts->start + 4 && word >> 16 == ADDI_TOC) {
		parts->values[TOC] += offset;
	} else if (opcode == OPCODE_ADDIS && base == TOC && toc && first != TOC) {
		parts_set(parts, first, parts->values[TOC] + offset * 0x10000);
	} else if (decoded->flow != FLOW_NEXT) {
		parts_pass(parts, decoded, 0);
	} else {
		if (opcode == OPCODE_ADDI || opcode == OPCODE_LD || opcode == OPCODE_STD ||
		    (opcode >= OPCODE_FIRST_ACCESS && opcode <= OPCODE_LAST_ACCESS))
			parts_complete(parts, base, offset, decoded);
		parts_forget(parts, first);
		parts_forget(parts, base);
	}
	parts->known |= toc;
}

const struct arch_code ppc64_code = {
    .decode = decode,
    .follow = follow_toc,
    .local_entry_offset = 8, /* two instructions that set up r2 */
    .alignment = 4,
    .llvm = {.backend = "PowerPC",
             .triples = {"powerpc64le-linux-gnu", "powerpc64-linux-gnu"},
             .cpu = "future",
             .features = ""},
};

const struct arch_code ppc32_code = {
    .decode = decode_ppc32,
    .alignment = 4,
    .llvm = {.backend = "PowerPC",
             .triples = {"powerpcle-linux-gnu", "powerpc-linux-gnu"},
             .cpu = "pwr9",
             .features = ""},
};

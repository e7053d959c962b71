/* PowerPC encodings, 32 and 64 bit, in either byte order. */
#include "arch/code.h"

enum opcode {
	OPCODE_PREFIX = 1,
	OPCODE_TDI = 2,
	OPCODE_TWI = 3,
	OPCODE_BC = 16,
	OPCODE_SC = 17,
	OPCODE_B = 18,
	OPCODE_BRANCH_EXTENDED = 19,
	OPCODE_EXTENDED = 31,
};

enum {
	NOP = 0x60000000,
	TRAP_ALWAYS = 31,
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

const struct arch_code ppc64_code = {
    .decode = decode,
    .alignment = 4,
    .llvm = {"PowerPC", {"powerpc64le-linux-gnu", "powerpc64-linux-gnu"}, "future", ""},
};

const struct arch_code ppc32_code = {
    .decode = decode_ppc32,
    .alignment = 4,
    .llvm = {"PowerPC", {"powerpcle-linux-gnu", "powerpc-linux-gnu"}, "pwr9", ""},
};

/* z/Architecture encodings. */
#include "arch/code.h"

enum {
	RETURN_REGISTER = 14,
	MASK_ALWAYS = 15,
};

/* The instruction, left-aligned in 48 bits. */
static uint64_t load_instruction(const uint8_t *code, unsigned size)
{
	uint64_t bits = 0;
	for (unsigned i = 0; i < 6; i++)
		bits = bits << 8 | (i < size ? code[i] : 0);
	return bits;
}

/* A mask of zero never branches. */
static void branch_on_mask(struct decoded *decoded, enum flow flow, unsigned mask)
{
	decoded->flow = mask ? flow : FLOW_NEXT;
	decoded->conditional = mask && mask != MASK_ALWAYS;
	decoded->is_padding = !mask;
}

/* Opcodes A7 and C0, whose low four bits choose alike among the relative branches. */
static void decode_relative(uint64_t bits, uint64_t target, struct decoded *decoded)
{
	unsigned mask = bit_field(bits, 36, 4), operation = bit_field(bits, 32, 4);
	bool is_long = decoded->size == 6;
	if (operation == 4) { /* BRC, BRCL */
		decoded_refer(decoded, mask ? REFERENCE_BRANCH : REFERENCE_DATA, target);
		branch_on_mask(decoded, FLOW_JUMP, mask);
	} else if (operation == 5) { /* BRAS, BRASL */
		decoded_branch(decoded, FLOW_CALL, target, false);
	} else if (!is_long && (operation == 6 || operation == 7)) { /* BRCT, BRCTG */
		decoded_branch(decoded, FLOW_JUMP, target, true);
	} else if (is_long && operation == 0) { /* LARL */
		decoded_refer(decoded, REFERENCE_DATA, target);
	}
}

/* Opcodes whose last byte says more. */
static void decode_extended(uint64_t bits, uint64_t target, struct decoded *decoded)
{
	switch (bit_field(bits, 40, 8) << 8 | (bits & 0xff)) {
	case 0xec44: /* BRXHG, BRXLG */
	case 0xec45:
	case 0xec64: /* compare and branch relative */
	case 0xec65:
	case 0xec76:
	case 0xec77:
	case 0xec7c ... 0xec7f:
		decoded_branch(decoded, FLOW_JUMP, target, true);
		break;
	case 0xece4: /* compare and branch */
	case 0xece5:
	case 0xecf6:
	case 0xecf7:
	case 0xecfc ... 0xecff: {
		bool returns = bit_field(bits, 16, 16) == RETURN_REGISTER << 12;
		branch_on_mask(decoded, returns ? FLOW_RETURN : FLOW_INDIRECT_JUMP, 1);
		break;
	}
	case 0xe346: /* BCTG, BXHG, BXLEG */
	case 0xeb44:
	case 0xeb45:
		branch_on_mask(decoded, FLOW_INDIRECT_JUMP, 1);
		break;
	case 0xe347: /* BIC */
		branch_on_mask(decoded, FLOW_INDIRECT_JUMP, bit_field(bits, 36, 4));
		break;
	default:
		break;
	}
}

static void classify(uint64_t bits, uint64_t address, struct decoded *decoded)
{
	unsigned first = bit_field(bits, 36, 4), second = bit_field(bits, 32, 4);
	uint64_t near = address + signed_field(bits, 16, 16) * 2;
	uint64_t far = address + signed_field(bits, 0, 32) * 2;
	switch (bits >> 40) {
	case 0x05: /* BALR, BASR */
	case 0x0d:
		decoded->flow = second ? FLOW_INDIRECT_CALL : FLOW_NEXT;
		break;
	case 0x45: /* BAL, BAS */
	case 0x4d:
		decoded->flow = FLOW_INDIRECT_CALL;
		break;
	case 0x06: /* BCTR */
		if (second)
			branch_on_mask(decoded, FLOW_INDIRECT_JUMP, 1);
		break;
	case 0x46: /* BCT, BXH, BXLE */
	case 0x86:
	case 0x87:
		branch_on_mask(decoded, FLOW_INDIRECT_JUMP, 1);
		break;
	case 0x07: /* BCR; to register 0 it is a barrier */
		if (second || !first)
			branch_on_mask(decoded, second == RETURN_REGISTER ? FLOW_RETURN : FLOW_INDIRECT_JUMP,
			               first);
		break;
	case 0x47: /* BC */
		branch_on_mask(decoded, FLOW_INDIRECT_JUMP, first);
		break;
	case 0x0a:
		decoded->flow = FLOW_SYSCALL;
		decoded->is_far = true;
		break;
	case 0x84: /* BRXH, BRXLE */
	case 0x85:
		decoded_branch(decoded, FLOW_JUMP, near, true);
		break;
	case 0xa7:
		decode_relative(bits, near, decoded);
		break;
	case 0xc0:
		decode_relative(bits, far, decoded);
		break;
	case 0xc4: /* loads, stores and comparisons relative long; EXRL */
	case 0xc6:
		decoded_refer(decoded, REFERENCE_DATA, far);
		break;
	case 0xcc:
		if (second == 6) /* BRCTH */
			decoded_branch(decoded, FLOW_JUMP, far, true);
		break;
	default:
		decode_extended(bits, near, decoded);
	}
}

static bool decode(struct decoder *decoder, struct bytes code, uint64_t address,
                   struct decoded *decoded)
{
	(void)decoder;
	static const uint8_t sizes[] = {2, 4, 4, 6};
	if (!code.size || code.size < sizes[code.data[0] >> 6])
		return false;
	*decoded = (struct decoded){.size = sizes[code.data[0] >> 6]};
	classify(load_instruction(code.data, decoded->size), address, decoded);
	return code.data[0] != 0;
}

const struct arch_code s390x_code = {
    .decode = decode,
    .relocation_base = RELOCATION_FROM_INSTRUCTION,
    .alignment = 2,
    .llvm = {.backend = "SystemZ",
             .triples = {"s390x-linux-gnu", "s390x-linux-gnu"},
             .cpu = "arch14",
             .features = ""},
};

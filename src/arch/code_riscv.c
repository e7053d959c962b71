/* RISC-V encodings, with the compressed ones. */
#include "arch/code.h"

enum opcode {
	OPCODE_LOAD = 0x03,
	OPCODE_LOAD_FP = 0x07,
	OPCODE_IMMEDIATE = 0x13,
	OPCODE_AUIPC = 0x17,
	OPCODE_STORE = 0x23,
	OPCODE_STORE_FP = 0x27,
	OPCODE_BRANCH = 0x63,
	OPCODE_JALR = 0x67,
	OPCODE_JAL = 0x6f,
};

enum {
	RA = 1,
	T0 = 5,
	PRESERVED_BY_CALLS = 0x0ffc0300, /* s0 to s11 */
};

static enum flow register_flow(unsigned link, unsigned source)
{
	if (link)
		return FLOW_INDIRECT_CALL;
	return source == RA || source == T0 ? FLOW_RETURN : FLOW_INDIRECT_JUMP;
}

static void decode_compressed(bool is_64_bit, uint16_t half, uint64_t address,
                              struct decoded *decoded)
{
	unsigned kind = half & 0xe003, source = bit_field(half, 7, 5);
	if (kind == 0xa001 || (kind == 0x2001 && !is_64_bit)) { /* C.J, C.JAL */
		uint64_t offset = bit_field(half, 12, 1) << 11 | bit_field(half, 8, 1) << 10 |
		                  bit_field(half, 9, 2) << 8 | bit_field(half, 6, 1) << 7 |
		                  bit_field(half, 7, 1) << 6 | bit_field(half, 2, 1) << 5 |
		                  bit_field(half, 11, 1) << 4 | bit_field(half, 3, 3) << 1;
		decoded_branch(decoded, kind == 0xa001 ? FLOW_JUMP : FLOW_CALL,
		               address + sign_extend(offset, 12), false);
	} else if ((half & 0xc003) == 0xc001) { /* C.BEQZ, C.BNEZ */
		uint64_t offset = bit_field(half, 12, 1) << 8 | bit_field(half, 5, 2) << 6 |
		                  bit_field(half, 2, 1) << 5 | bit_field(half, 10, 2) << 3 |
		                  bit_field(half, 3, 2) << 1;
		decoded_branch(decoded, FLOW_JUMP, address + sign_extend(offset, 9), true);
	} else if (half == 0x9002 || half == 0) { /* C.EBREAK, and the illegal instruction */
		decoded->flow = FLOW_TRAP;
	} else if ((half & 0xe07f) == 0x8002 && source) { /* C.JR, C.JALR */
		decoded->flow = register_flow(bit_field(half, 12, 1), source);
	}
	decoded->is_padding = half == 0x0001;
}

static void decode_full(uint32_t word, uint64_t address, struct decoded *decoded)
{
	unsigned opcode = word & 0x7f, link = bit_field(word, 7, 5);
	if (opcode == OPCODE_JAL) {
		uint64_t offset = bit_field(word, 31, 1) << 20 | bit_field(word, 12, 8) << 12 |
		                  bit_field(word, 20, 1) << 11 | bit_field(word, 21, 10) << 1;
		decoded_branch(decoded, link ? FLOW_CALL : FLOW_JUMP, address + sign_extend(offset, 21),
		               false);
	} else if (opcode == OPCODE_BRANCH) {
		uint64_t offset = bit_field(word, 31, 1) << 12 | bit_field(word, 7, 1) << 11 |
		                  bit_field(word, 25, 6) << 5 | bit_field(word, 8, 4) << 1;
		decoded_branch(decoded, FLOW_JUMP, address + sign_extend(offset, 13), true);
	} else if (opcode == OPCODE_JALR) {
		decoded->flow = register_flow(link, bit_field(word, 15, 5));
	} else if (opcode == OPCODE_AUIPC) {
		decoded_refer(decoded, REFERENCE_PAGE, address + (int32_t)(word & 0xfffff000));
	} else if (word == 0x00000073 || word == 0x10200073 || word == 0x30200073) {
		decoded->flow = word >> 20 ? FLOW_RETURN : FLOW_SYSCALL; /* SRET, MRET; ECALL */
		decoded->is_far = true;
	} else if (word == 0x00100073 || word == 0xc0001073) { /* EBREAK, UNIMP */
		decoded->flow = FLOW_TRAP;
	}
	decoded->is_padding = word == OPCODE_IMMEDIATE;
}

static bool decode(bool is_64_bit, struct bytes code, uint64_t address, struct decoded *decoded)
{
	if (code.size < 2)
		return false;
	uint16_t half = load_le16(code.data);
	unsigned size = (half & 3) != 3 ? 2 : (half & 0x1f) != 0x1f ? 4 : half & 0x20 ? 8 : 6;
	if (size > code.size || (half & 0x7f) == 0x7f)
		return false;
	*decoded = (struct decoded){.size = size};
	if (size == 2)
		decode_compressed(is_64_bit, half, address, decoded);
	else if (size == 4)
		decode_full(load_le32(code.data), address, decoded);
	if (!is_64_bit)
		decoded->target = (uint32_t)decoded->target;
	return true;
}

static bool decode_riscv64(struct decoder *decoder, struct bytes code, uint64_t address,
                           struct decoded *decoded)
{
	(void)decoder;
	return decode(true, code, address, decoded);
}

static bool decode_riscv32(struct decoder *decoder, struct bytes code, uint64_t address,
                           struct decoded *decoded)
{
	(void)decoder;
	return decode(false, code, address, decoded);
}

/* Each AUIPC has one partner: the first instruction to use its register. */
static void follow_full(struct address_parts *parts, uint32_t word, struct decoded *decoded)
{
	unsigned opcode = word & 0x7f, destination = bit_field(word, 7, 5);
	unsigned base = bit_field(word, 15, 5);
	int64_t offset = signed_field(word, 20, 12);
	bool is_store = opcode == OPCODE_STORE || opcode == OPCODE_STORE_FP;
	if (is_store)
		offset = (offset & ~INT64_C(31)) | destination;
	bool adds_offset = is_store || opcode == OPCODE_LOAD || opcode == OPCODE_LOAD_FP ||
	                   opcode == OPCODE_JALR || (word & 0x707f) == OPCODE_IMMEDIATE;
	if (adds_offset && parts_complete(parts, base, offset, decoded)) {
		parts_forget(parts, base);
		if (opcode == OPCODE_JALR)
			decoded_branch(decoded, destination ? FLOW_CALL : FLOW_JUMP, decoded->target, false);
	}
	if (opcode == OPCODE_AUIPC && destination)
		parts_set(parts, destination, decoded->target);
	else if (!is_store && opcode != OPCODE_BRANCH && opcode != OPCODE_LOAD_FP)
		parts_forget(parts, destination);
}

static void follow_compressed(struct address_parts *parts, uint16_t half)
{
	unsigned quadrant = half & 3, function = half >> 13;
	if (quadrant == 0 && function <= 4)
		parts_forget(parts, 8 + bit_field(half, 2, 3));
	else if (quadrant == 1 && function == 4)
		parts_forget(parts, 8 + bit_field(half, 7, 3));
	else if (quadrant && function <= 4)
		parts_forget(parts, bit_field(half, 7, 5));
}

static void follow(struct address_parts *parts, const struct decoder *decoder, uint64_t address,
                   struct decoded *decoded)
{
	(void)decoder;
	if (decoded->size == 4)
		follow_full(parts, load_le32(parts_code(parts, address)), decoded);
	else if (decoded->size == 2)
		follow_compressed(parts, load_le16(parts_code(parts, address)));
	parts_pass(parts, decoded, PRESERVED_BY_CALLS);
}

/* Only what every supported LLVM knows: it complains on stderr of any other name. */
#define FEATURES "+m,+a,+f,+d,+c,+v,+zba,+zbb,+zbc,+zbs,+zfh,+zicbom,+zicbop,+zicboz,+zihintpause"

const struct arch_code riscv64_code = {
    .decode = decode_riscv64,
    .follow = follow,
    .alignment = 2,
    .llvm = {.backend = "RISCV",
             .triples = {"riscv64-linux-gnu", "riscv64-linux-gnu"},
             .cpu = "",
             .features = FEATURES},
};

const struct arch_code riscv32_code = {
    .decode = decode_riscv32,
    .follow = follow,
    .alignment = 2,
    .llvm = {.backend = "RISCV",
             .triples = {"riscv32-linux-gnu", "riscv32-linux-gnu"},
             .cpu = "",
             .features = FEATURES},
};

/*
 * Decodes AArch64 and finds its data flow. Instructions are little-endian whatever the data's
 * order.
 */
#include "arch/code.h"
#include "arch/operands.h"

enum {
	PRESERVED_BY_CALLS = 0x3ff80000, /* x19 to x29 */
	NOP = 0xd503201f,
	CALLER_SAVED = 0x4007ffff,
	SP_OR_ZERO = 31,
};

/* BR, BLR, RET, ERET and their forms that authenticate the pointer. */
static void decode_register_branch(uint32_t word, struct decoded *decoded)
{
	unsigned operation = bit_field(word, 21, 3);
	decoded->flow = operation == 0   ? FLOW_INDIRECT_JUMP
	                : operation == 1 ? FLOW_INDIRECT_CALL
	                                 : FLOW_RETURN;
	decoded->is_far = operation >= 4;
}

static void decode_literal_load(uint32_t word, uint64_t address, struct decoded *decoded)
{
	static const uint8_t sizes[2][4] = {{4, 8, 4, 0}, {4, 8, 16, 0}};
	decoded_refer(decoded, REFERENCE_DATA, address + signed_field(word, 5, 19) * 4);
	decoded->literal_size = sizes[bit_field(word, 26, 1)][word >> 30];
}

static void decode_address(uint32_t word, uint64_t address, struct decoded *decoded)
{
	int64_t offset = signed_field(word, 5, 19) * 4 + (int64_t)bit_field(word, 29, 2);
	if (word >> 31)
		decoded_refer(decoded, REFERENCE_PAGE, (address & ~UINT64_C(0xfff)) + offset * 4096);
	else
		decoded_refer(decoded, REFERENCE_DATA, address + offset);
}

static bool decode(struct decoder *decoder, struct bytes code, uint64_t address,
                   struct decoded *decoded)
{
	(void)decoder;
	if (code.size < 4)
		return false;
	uint32_t word = load_le32(code.data);
	*decoded = (struct decoded){.size = 4, .is_padding = word == NOP};
	if ((word & 0x7c000000) == 0x14000000) { /* B, BL */
		decoded_branch(decoded, word >> 31 ? FLOW_CALL : FLOW_JUMP,
		               address + signed_field(word, 0, 26) * 4, false);
	} else if (word >> 24 == 0x54) { /* B.cond, BC.cond */
		decoded_branch(decoded, FLOW_JUMP, address + signed_field(word, 5, 19) * 4,
		               (word & 0xf) < 0xe);
	} else if ((word & 0x7c000000) == 0x34000000) { /* CBZ, CBNZ; TBZ, TBNZ */
		unsigned width = word & BIT(25) ? 14 : 19;
		decoded_branch(decoded, FLOW_JUMP, address + signed_field(word, 5, width) * 4, true);
	} else if ((word & 0x7e000000) == 0x74000000) { /* CB<cc> */
		decoded_branch(decoded, FLOW_JUMP, address + signed_field(word, 5, 9) * 4, true);
	} else if ((word & 0xfe1f0000) == 0xd61f0000) {
		decode_register_branch(word, decoded);
	} else if ((word & 0xffc0001f) == 0x5500001f) { /* RETAASPPC, RETABSPPC */
		decoded->flow = FLOW_RETURN;
	} else if (word >> 24 == 0xd4) { /* SVC, HVC, SMC; BRK, HLT */
		decoded->flow = bit_field(word, 21, 3) ? FLOW_TRAP : FLOW_SYSCALL;
		decoded->is_far = true;
	} else if (word >> 16 == 0) { /* UDF */
		decoded->flow = FLOW_TRAP;
	} else if ((word & 0x1f000000) == 0x10000000) {
		decode_address(word, address, decoded);
	} else if ((word & 0x3b000000) == 0x18000000) {
		decode_literal_load(word, address, decoded);
	}
	return true;
}

static void follow_load_or_store(struct address_parts *parts, uint32_t word,
                                 struct decoded *decoded)
{
	unsigned base = bit_field(word, 5, 5);
	bool is_vector = word & BIT(26), is_pair = (word & 0x38000000) == 0x28000000;
	bool is_single = (word & 0x38000000) == 0x38000000;
	bool is_scaled = is_single && word & BIT(24);
	if (is_scaled) {
		unsigned scale = is_vector && word & BIT(23) ? 4 : word >> 30;
		parts_complete(parts, base, (int64_t)(bit_field(word, 10, 12) << scale), decoded);
	} else {
		parts_forget(parts, base); /* it may be written back */
	}
	if (is_vector || (is_scaled && !bit_field(word, 22, 2)))
		return;
	parts_forget(parts, word & 31);
	if (is_pair)
		parts_forget(parts, bit_field(word, 10, 5));
	else if (!is_single)
		parts_forget(parts, bit_field(word, 16, 5)); /* the status of an exclusive store */
}

static void follow(struct address_parts *parts, const struct decoder *decoder, uint64_t address,
                   struct decoded *decoded)
{
	(void)decoder;
	uint32_t word = load_le32(parts_code(parts, address));
	if (decoded->reference == REFERENCE_PAGE) {
		parts_set(parts, word & 31, decoded->target);
		parts_forget(parts, 31);
	} else if (decoded->flow != FLOW_NEXT) {
		parts_pass(parts, decoded, PRESERVED_BY_CALLS);
	} else if ((word & 0x0a000000) == 0x08000000) {
		follow_load_or_store(parts, word, decoded);
	} else {
		if ((word & 0xffc00000) == 0x91000000) /* ADD Xd, Xn, #imm */
			parts_complete(parts, bit_field(word, 5, 5), (int64_t)bit_field(word, 10, 12), decoded);
		parts_forget(parts, word & 31);
	}
}

static uint32_t general_bit(uint32_t word, unsigned low)
{
	return 1U << bit_field(word, low, 5) & ~(1U << SP_OR_ZERO);
}

static void write_back(struct data_flow *flow, bool after_access)
{
	flow->changed |= 1U << flow->base;
	flow->write_back = (int16_t)flow->displacement;
	if (after_access)
		flow->displacement = 0;
}

static void decode_single(uint32_t word, struct data_flow *flow)
{
	bool is_vector = word & BIT(26), is_scaled = word & BIT(24);
	unsigned operation = bit_field(word, 22, 2), form = bit_field(word, 10, 2);
	unsigned scale = is_vector && operation & 2 ? 4 : word >> 30;
	bool is_atomic = !is_scaled && word & BIT(21) && form == 0;
	bool is_prefetch = !is_vector && !is_atomic && scale == 3 && operation == 2;
	flow->size = 1 << scale;
	flow->changed =
	    !is_vector && !is_prefetch && (operation || is_atomic) ? general_bit(word, 0) : 0;
	if (is_scaled) {
		flow->displacement = (int64_t)(bit_field(word, 10, 12) << scale);
	} else if (!(word & BIT(21))) {
		flow->displacement = signed_field(word, 12, 9);
		if (form & 1)
			write_back(flow, form == 1);
	} else if (form == 2) {
		flow->indexed = true;
	} else if (!is_atomic) { /* with pointer authentication */
		*flow = (struct data_flow){.changed = UINT32_MAX, .accesses = true, .base = NO_REGISTER};
		return;
	}
	if (!is_vector && !is_atomic && scale == 3 && operation == 1) {
		flow->assignment = ASSIGNS_LOADED;
		flow->target = word & 31;
	}
}

static void decode_pair(uint32_t word, struct data_flow *flow)
{
	bool is_vector = word & BIT(26);
	unsigned size = 4 << (word >> (is_vector ? 30 : 31));
	flow->size = 2 * size;
	flow->displacement = signed_field(word, 15, 7) * size;
	flow->changed = !is_vector && word & BIT(22) ? general_bit(word, 0) | general_bit(word, 10) : 0;
	if (word & BIT(23))
		write_back(flow, !(word & BIT(24)));
	flow->is_stack_operation = flow->base == SP_OR_ZERO && !is_vector;
}

static void decode_memory(uint32_t word, struct data_flow *flow)
{
	flow->accesses = true;
	flow->base = bit_field(word, 5, 5);
	if ((word & 0x38000000) == 0x38000000) {
		decode_single(word, flow);
	} else if ((word & 0x38000000) == 0x28000000 && (word & 0xc4400000) != 0x40000000) {
		decode_pair(word, flow);
	} else if ((word & 0x3f000000) == 0x08000000) { /* exclusive, ordered, compare and swap */
		bool is_pair = word & BIT(21) && !(word & BIT(23));
		flow->size = is_pair ? 0 : 1 << (word >> 30);
		if (!is_pair)
			flow->changed = general_bit(word, 0) | general_bit(word, 16);
	} else if ((word & 0xbe000000) == 0x0c000000) { /* vector structures */
		flow->changed = word & BIT(23) ? 1U << flow->base : 0;
	} else {
		flow->base = NO_REGISTER;
	}
}

static void copy(uint32_t word, unsigned source, int64_t added, struct data_flow *flow)
{
	flow->assignment = ASSIGNS_ADDRESS;
	flow->target = word & 31;
	flow->base = source;
	flow->displacement = added;
}

/* `low` is the place in the word of the register that is added to. */
static void add_index(uint32_t word, unsigned low, struct data_flow *flow)
{
	if (!general_bit(word, low) || !general_bit(word, 0))
		return;
	copy(word, bit_field(word, low, 5), 0, flow);
	flow->indexed = true;
}

static struct data_flow aarch64_data_flow(struct bytes code)
{
	struct data_flow flow = {.changed = UINT32_MAX, .base = NO_REGISTER};
	uint32_t word = code.size == 4 ? load_le32(code.data) : 0;
	if ((word & 0x0a000000) == 0x08000000) {
		decode_memory(word, &flow);
	} else if ((word & 0x1c000000) == 0x10000000) { /* with an immediate */
		flow.changed = 1U << (word & 31);
		int64_t amount = (int64_t)(bit_field(word, 10, 12) << (word & BIT(22) ? 12 : 0));
		if ((word & 0xbf800000) == 0x91000000)
			copy(word, bit_field(word, 5, 5), word & BIT(30) ? -amount : amount, &flow);
		else if ((word & 0x1f000000) == 0x10000000) /* adr, adrp */
			copy(word, NO_REGISTER, 0, &flow);
	} else if ((word & 0x0a000000) == 0x0a000000) { /* between registers, vector ones too */
		flow.changed = 1U << (word & 31);
		if ((word & 0xffe0ffe0) == 0xaa0003e0 && general_bit(word, 16) && general_bit(word, 0))
			copy(word, bit_field(word, 16, 5), 0, &flow);
		else if ((word & 0xff000000) == 0x8b000000) /* add */
			add_index(word, 5, &flow);
		else if ((word & 0xff608000) == 0x9b200000 || (word & 0xffe08000) == 0x9b000000) /* madd */
			add_index(word, 10, &flow);
	} else if ((word & 0xfc000000) == 0x94000000 || (word & 0xfeff0000) == 0xd63f0000) {
		flow.changed = CALLER_SAVED;
	} else if ((word & 0x5c000000) == 0x14000000 || (word & 0xff000000) == 0x54000000) {
		flow.changed = 0;
	} else if ((word & 0xffc00000) == 0xd5000000) { /* hints, barriers, system registers */
		flow.changed = general_bit(word, 0) | BIT(17) | BIT(30);
	}
	return flow;
}

const struct arch_code aarch64_code = {
    .decode = decode,
    .follow = follow,
    .data_flow = aarch64_data_flow,
    .read_operands = aarch64_read_operands,
    .table_idiom = TABLE_IDIOM_AARCH64,
    .alignment = 4,
    .llvm = {.backend = "AArch64",
             .triples = {"aarch64-linux-gnu", "aarch64-linux-gnu"},
             .cpu = "",
             .features = "+all"},
};

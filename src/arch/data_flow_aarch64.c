#include "arch/data_flow.h"

enum {
	CALLER_SAVED = 0x4007ffff,
	SP_OR_ZERO = 31,
};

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

struct data_flow aarch64_data_flow(struct bytes code)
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

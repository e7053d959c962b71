#include "code/table_idioms.h"

enum {
	CONDITION_HIGHER_OR_SAME = 2,
	CONDITION_HIGHER = 8,
};

/* Returns 0, which is no instruction, for a piece of data. */
static uint32_t word_of(const struct function *function, const struct instruction *instruction)
{
	return instruction->is_data ? 0 : load_le32(instruction_bytes(function, instruction).data);
}

static uint32_t word_at(const struct tracer *tracer, uint32_t index)
{
	return word_of(tracer->function, &tracer->function->instructions.items[index]);
}

static int destination(uint32_t word)
{
	return (int)bit_field(word, 0, 5);
}

static int first_source(uint32_t word)
{
	return (int)bit_field(word, 5, 5);
}

static int address_register(const struct function *function, const struct instruction *instruction)
{
	uint32_t word = word_of(function, instruction);
	bool is_adr = (word & 0x9f000000) == 0x10000000, is_add = (word & 0xff800000) == 0x91000000;
	return is_adr || is_add ? destination(word) : -1;
}

static int64_t find_first_value(const struct tracer *tracer, uint32_t comparison, int number)
{
	each_before (at, tracer, comparison, IDIOM_LENGTH) {
		uint32_t word = word_at(tracer, at);
		if (destination(word) != number ||
		    tracer->function->instructions.items[at].decoded.flow != FLOW_NEXT)
			continue;
		/* A narrow value is cut to its width after the subtraction. */
		bool is_mask = (word & 0xffff0000) == 0x12000000;
		if (is_mask) {
			number = first_source(word);
			continue;
		}
		int64_t value = (word & 0x1fc00000) == 0x11000000 ? (int64_t)bit_field(word, 10, 12) : 0;
		return word & BIT(30) ? value : -value;
	}
	return 0;
}

static void find_range(const struct tracer *tracer, uint32_t jump, struct table_shape *shape)
{
	struct guard guard;
	if (!tracer_find_guard(tracer, jump, &guard))
		return;
	uint32_t branch = word_at(tracer, guard.jump), out_of_range = (branch & 0xf) ^ guard.is_taken;
	if (branch >> 24 != 0x54 ||
	    (out_of_range != CONDITION_HIGHER && out_of_range != CONDITION_HIGHER_OR_SAME))
		return;
	each_before (at, tracer, guard.jump, BIAS_DISTANCE) {
		uint32_t word = word_at(tracer, at);
		if ((word & 0x7fc00000) != 0x71000000) /* subs with a constant, as cmp is */
			continue;
		shape->count = bit_field(word, 10, 12) + (out_of_range == CONDITION_HIGHER);
		shape->default_case = guard.other_way;
		shape->first_value = find_first_value(tracer, at, first_source(word));
		return;
	}
}

/* ldrb w1, [x8, w1, uxtw], and the same in other widths */
static bool match_load(struct tracer *tracer, uint32_t user, int number, struct table_shape *shape)
{
	each_before (at, tracer, user, IDIOM_LENGTH) {
		uint32_t word = word_at(tracer, at);
		if ((word & 0x3f200c00) != 0x38200800 || !bit_field(word, 22, 2) ||
		    destination(word) != number)
			continue;
		shape->stride = 1 << (word >> 30);
		shape->is_signed |= word >> 23 & 1;
		return tracer_find_address(tracer, at, address_register, first_source(word),
		                           &shape->address);
	}
	return false;
}

bool match_aarch64_table(struct tracer *tracer, uint32_t jump, struct table_shape *shape)
{
	find_range(tracer, jump, shape);
	int target = first_source(word_at(tracer, jump));
	each_before (at, tracer, jump, IDIOM_LENGTH) {
		uint32_t word = word_at(tracer, at);
		if ((word & 0xffc00000) != 0x8b000000 || destination(word) != target)
			continue;
		/* add x1, x9, w1, sxtb #2, or with lsl #2 */
		bool is_extended = word & BIT(21);
		shape->shift = bit_field(word, 10, 3);
		shape->is_signed = is_extended && word & BIT(15);
		return tracer_find_address(tracer, at, address_register, first_source(word),
		                           &shape->base) &&
		       match_load(tracer, at, (int)bit_field(word, 16, 5), shape);
	}
	return match_load(tracer, jump, target, shape) && shape->stride == 8;
}

/* Returns 0 for an instruction that is not one halfword long. */
static uint16_t short_at(const struct tracer *tracer, uint32_t index)
{
	const struct function *function = tracer->function;
	struct bytes code = instruction_bytes(function, &function->instructions.items[index]);
	return code.size == 2 ? load_le16(code.data) : 0;
}

static int64_t find_first_thumb_value(const struct tracer *tracer, uint32_t comparison,
                                      unsigned number)
{
	each_before (at, tracer, comparison, BIAS_DISTANCE) {
		const struct function *function = tracer->function;
		const uint8_t *code = instruction_bytes(function, &function->instructions.items[at]).data;
		uint16_t half = short_at(tracer, at);
		if (half >> 8 == (0x38 | number)) /* subs rN, #imm8 */
			return half & 0xff;
		if (half >> 9 == 0x0f && (half & 7) == number) /* subs rN, rM, #imm3 */
			return half >> 6 & 7;
		if (function->instructions.items[at].decoded.size == 4 &&
		    (load_le16(code) & 0xffe0) == 0xf1a0 && code[3] == number) /* sub.w rN, rM, #imm8 */
			return code[2];
	}
	return 0;
}

/* tbb and tbh, whose table follows them */
bool match_thumb_table(struct tracer *tracer, uint32_t jump, struct table_shape *shape)
{
	const struct instruction *instruction = &tracer->function->instructions.items[jump];
	shape->address = shape->base = instruction->address + instruction->decoded.size;
	shape->stride = instruction->decoded.table_stride;
	shape->shift = 1;
	struct guard guard;
	if (tracer_find_guard(tracer, jump, &guard)) {
		each_before (at, tracer, guard.jump, 1) {
			uint16_t half = short_at(tracer, at);
			if (half >> 11 != 5) /* cmp rN, #imm8 */
				continue;
			shape->count = (half & 0xff) + 1;
			shape->default_case = guard.other_way;
			shape->first_value = find_first_thumb_value(tracer, at, half >> 8 & 7);
		}
	}
	return shape->stride == 1 || shape->stride == 2;
}

/* DWARF expressions, as far as call-frame rules may use them. */
#include "stack/machine.h"

#include <dwarf.h>

enum {
	DEPTH_LIMIT = 32,
	STEP_LIMIT = 256, /* expressions can jump backward */
};

/* Any fault fails the cursor, which ends the run. */
struct evaluation {
	struct machine *machine;
	struct bytes expression;
	struct cursor code;
	size_t depth;
	uint64_t stack[DEPTH_LIMIT];
};

static uint64_t fail(struct evaluation *run)
{
	cursor_fail(&run->code);
	return 0;
}

static void push(struct evaluation *run, uint64_t value)
{
	if (run->depth == DEPTH_LIMIT)
		fail(run);
	else
		run->stack[run->depth++] = machine_word(run->machine, value);
}

static uint64_t pop(struct evaluation *run)
{
	return run->depth ? run->stack[--run->depth] : fail(run);
}

static uint64_t peek(struct evaluation *run, size_t below)
{
	return below < run->depth ? run->stack[run->depth - 1 - below] : fail(run);
}

static int64_t as_signed(const struct evaluation *run, uint64_t value)
{
	return sign_extend(value, 8 * run->machine->word_size);
}

static uint64_t read_sized(struct evaluation *run, struct cursor *from, unsigned size)
{
	switch (size) {
	case 1:
		return cursor_u8(from);
	case 2:
		return cursor_u16(from);
	case 4:
		return cursor_u32(from);
	case 8:
		return cursor_u64(from);
	default:
		return fail(run);
	}
}

static uint64_t load(struct evaluation *run, uint64_t address, unsigned size)
{
	const uint8_t *at = machine_bytes(run->machine, address, size);
	if (!at)
		return fail(run);
	struct cursor from = cursor_over((struct bytes){at, size}, run->machine->swap);
	return read_sized(run, &from, size);
}

static uint64_t register_plus_offset(struct evaluation *run, uint64_t number)
{
	uint64_t value;
	if (!machine_get(run->machine, arch_register_slot(run->machine->registers, number), &value))
		return fail(run);
	return value + cursor_sleb(&run->code);
}

static void jump_if(struct evaluation *run, bool taken)
{
	int64_t distance = (int16_t)cursor_u16(&run->code);
	uint64_t target = run->code.at - run->expression.data + distance;
	if (taken && target > run->expression.size)
		fail(run);
	else if (taken)
		run->code.at = run->expression.data + target;
}

/* Moves the top item under the `count` below it. */
static void sink(struct evaluation *run, size_t count)
{
	if (run->depth <= count) {
		fail(run);
		return;
	}
	uint64_t *bottom = &run->stack[run->depth - 1 - count], top = bottom[count];
	memmove(bottom + 1, bottom, count * sizeof *bottom);
	*bottom = top;
}

static uint64_t binary(struct evaluation *run, uint8_t opcode)
{
	uint64_t right = pop(run), left = pop(run);
	int64_t signed_left = as_signed(run, left), signed_right = as_signed(run, right);
	switch (opcode) {
	case DW_OP_and:
		return left & right;
	case DW_OP_or:
		return left | right;
	case DW_OP_xor:
		return left ^ right;
	case DW_OP_plus:
		return left + right;
	case DW_OP_minus:
		return left - right;
	case DW_OP_mul:
		return left * right;
	case DW_OP_div:
		if (signed_right == -1)
			return 0 - left;
		return signed_right ? (uint64_t)(signed_left / signed_right) : fail(run);
	case DW_OP_mod:
		return right ? left % right : fail(run);
	case DW_OP_shl:
		return right < 64 ? left << right : 0;
	case DW_OP_shr:
		return right < 64 ? left >> right : 0;
	case DW_OP_shra:
		return signed_left >> MIN(right, 63);
	case DW_OP_eq:
		return left == right;
	case DW_OP_ne:
		return left != right;
	case DW_OP_lt:
		return signed_left < signed_right;
	case DW_OP_le:
		return signed_left <= signed_right;
	case DW_OP_gt:
		return signed_left > signed_right;
	case DW_OP_ge:
		return signed_left >= signed_right;
	default:
		return fail(run);
	}
}

/* The result of an operation that pushes one. */
static uint64_t compute(struct evaluation *run, uint8_t opcode)
{
	if (opcode >= DW_OP_lit0 && opcode <= DW_OP_lit31)
		return opcode - DW_OP_lit0;
	if (opcode >= DW_OP_breg0 && opcode <= DW_OP_breg31)
		return register_plus_offset(run, opcode - DW_OP_breg0);
	if (opcode >= DW_OP_const1u && opcode <= DW_OP_const8s) {
		unsigned size = 1 << (opcode - DW_OP_const1u) / 2;
		uint64_t value = read_sized(run, &run->code, size);
		return (opcode - DW_OP_const1u) % 2 ? (uint64_t)sign_extend(value, 8 * size) : value;
	}
	switch (opcode) {
	case DW_OP_constu:
		return cursor_uleb(&run->code);
	case DW_OP_consts:
		return cursor_sleb(&run->code);
	case DW_OP_bregx:
		return register_plus_offset(run, cursor_uleb(&run->code));
	case DW_OP_dup:
		return peek(run, 0);
	case DW_OP_over:
		return peek(run, 1);
	case DW_OP_pick:
		return peek(run, cursor_u8(&run->code));
	case DW_OP_deref:
		return load(run, pop(run), run->machine->word_size);
	case DW_OP_deref_size:
		return load(run, pop(run), cursor_u8(&run->code));
	case DW_OP_plus_uconst:
		return pop(run) + cursor_uleb(&run->code);
	case DW_OP_abs:
		return as_signed(run, peek(run, 0)) < 0 ? 0 - pop(run) : pop(run);
	case DW_OP_neg:
		return 0 - pop(run);
	case DW_OP_not:
		return ~pop(run);
	default:
		return binary(run, opcode);
	}
}

bool machine_evaluate(struct machine *machine, struct bytes expression, const uint64_t *initial,
                      uint64_t *result)
{
	struct evaluation run = {.machine = machine,
	                         .expression = expression,
	                         .code = cursor_over(expression, machine->swap)};
	if (initial)
		push(&run, *initial);
	for (unsigned steps = 0; cursor_left(&run.code) && !run.code.overrun; steps++) {
		uint8_t opcode = cursor_u8(&run.code);
		if (steps == STEP_LIMIT)
			return false;
		if (opcode == DW_OP_drop)
			pop(&run);
		else if (opcode == DW_OP_swap || opcode == DW_OP_rot)
			sink(&run, opcode == DW_OP_swap ? 1 : 2);
		else if (opcode == DW_OP_skip || opcode == DW_OP_bra)
			jump_if(&run, opcode == DW_OP_skip || pop(&run));
		else if (opcode != DW_OP_nop)
			push(&run, compute(&run, opcode));
	}
	*result = pop(&run);
	return !run.code.overrun;
}

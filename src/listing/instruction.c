#include "listing/instruction.h"

#include "base/text.h"

static void put_name(struct strbuf *text, const struct target_name *target)
{
	strbuf_puts_visible(text, target->name);
	if (!target->offset)
		return;
	strbuf_puts(text, target->offset < 0 ? "-0x" : "+0x");
	strbuf_hex(text, target->offset < 0 ? -(uint64_t)target->offset : (uint64_t)target->offset, 0,
	           ' ');
}

static void put_address_and_name(struct strbuf *text, const struct instruction *instruction)
{
	const struct target_name *target = &instruction->target;
	if (!target->is_unlinked)
		strbuf_hex(text, instruction->decoded.target, 0, ' ');
	if (!target->name)
		return;
	strbuf_puts(text, target->is_unlinked ? "<" : " <");
	put_name(text, target);
	strbuf_putc(text, '>');
}

static bool has_remark(const struct instruction *instruction)
{
	enum reference reference = instruction->decoded.reference;
	return !instruction->text.ends_with_target &&
	       (reference == REFERENCE_BRANCH || reference == REFERENCE_DATA);
}

/* False if nothing follows the mnemonic. */
static bool put_mnemonic(struct strbuf *text, const struct instruction_text *words, int width)
{
	size_t size = strlen(words->mnemonic);
	strbuf_add(text, words->mnemonic, size);
	if (!*words->operands && !words->ends_with_target)
		return false;
	strbuf_repeat(text, ' ', width ? MAX(width - (int)size, 0) + 1 : 8 - (int)size % 8);
	return true;
}

static void put_long_form(struct strbuf *text, const struct function *function,
                          const struct instruction *instruction, int width)
{
	if (!put_mnemonic(text, &instruction->text, width))
		return;
	strbuf_puts(text, instruction->text.operands);
	if (has_remark(instruction))
		strbuf_puts(text, function->arch->dialect->remark);
	if (has_remark(instruction) || instruction->text.ends_with_target)
		put_address_and_name(text, instruction);
}

void render_instruction(struct strbuf *text, const struct function *function,
                        const struct instruction *instruction)
{
	put_long_form(text, function, instruction, function->arch->dialect->mnemonic_width);
}

void render_encoding(struct strbuf *text, const struct function *function,
                     const struct instruction *instruction)
{
	const struct arch_dialect *layout = function->arch->dialect;
	struct bytes code = instruction_bytes(function, instruction);
	size_t unit = instruction->is_thumb && !instruction->is_data ? 2 : layout->encoding_unit;
	while (code.size % unit)
		unit /= 2;
	size_t start = text->size;
	for (const uint8_t *at = code.data; at < code.data + code.size; at += unit) {
		for (size_t i = unit; i--;)
			strbuf_hex(text, at[i], 2, '0');
		strbuf_putc(text, ' ');
	}
	strbuf_repeat(text, ' ', layout->encoding_width - (ptrdiff_t)(text->size - start));
}

enum arrow instruction_arrow(const struct instruction *instruction)
{
	const struct decoded *decoded = &instruction->decoded;
	if (instruction->jump_index != NO_ID)
		return instruction->jumps_up ? ARROW_UP : ARROW_DOWN;
	if (flow_is_jump(decoded->flow) || flow_is_call(decoded->flow))
		return ARROW_OUT;
	return decoded->flow == FLOW_RETURN ? ARROW_RETURN : ARROW_NONE;
}

int mnemonic_width(const struct function *function)
{
	size_t width = 1;
	vec_each (instruction, &function->instructions) {
		size_t size = instruction->text.mnemonic ? strcspn(instruction->text.mnemonic, " ") : 0;
		width = MAX(width, size);
	}
	return (int)width;
}

/* A PowerPC call within one binary skips the two instructions that set up r2. */
static bool is_local_entry(const struct function *function, const struct instruction *instruction)
{
	int64_t skipped = function->arch->code->local_entry_offset;
	return skipped && instruction->decoded.reference == REFERENCE_BRANCH &&
	       instruction->target.symbol && instruction->target.offset == skipped;
}

static void put_short_target(struct strbuf *text, const struct function *function,
                             const struct instruction *instruction)
{
	if (instruction->jump_index != NO_ID) {
		if (instruction->target.symbol == function->cold)
			strbuf_puts(text, COLD_LABEL_PREFIX);
		strbuf_hex(text, instruction->target.offset, 0, ' ');
	} else if (!instruction->target.name) {
		strbuf_hex(text, instruction->decoded.target, 0, ' ');
	} else if (is_local_entry(function, instruction)) {
		strbuf_puts_visible(text, instruction->target.name);
	} else {
		put_name(text, &instruction->target);
	}
}

void render_compact_instruction(struct strbuf *text, const struct function *function,
                                const struct instruction *instruction, int width, bool absolute)
{
	const struct instruction_text *words = &instruction->text;
	if (absolute || (has_remark(instruction) && !instruction->target.name)) {
		put_long_form(text, function, instruction, width);
	} else if (instruction->decoded.is_padding && strstr(words->mnemonic, "nop")) {
		strbuf_puts(text, "nop");
	} else if (!put_mnemonic(text, words, width)) {
		return;
	} else if (words->reference_end && instruction->target.name) {
		strbuf_add(text, words->operands, words->reference_start);
		put_name(text, &instruction->target);
		strbuf_puts(text, words->operands + words->reference_end);
	} else if (has_remark(instruction) && instruction->decoded.reference == REFERENCE_BRANCH) {
		put_short_target(text, function, instruction);
	} else {
		strbuf_puts(text, words->operands);
		if (has_remark(instruction))
			strbuf_puts(text, function->arch->dialect->remark);
		if (has_remark(instruction) || words->ends_with_target)
			put_short_target(text, function, instruction);
	}
}

void render_label(struct strbuf *text, const struct function *function,
                  const struct instruction *instruction)
{
	if (instruction->is_cold)
		strbuf_puts(text, COLD_LABEL_PREFIX);
	strbuf_hex(text, instruction_offset(function, instruction), 0, ' ');
}

/* Turns the unwinding opcodes of Arm's exception-handling ABI into call-frame rules. */
#include "image/unwind/frame_formats.h"

enum {
	ARM_SP = 13,
	ARM_LR = 14,
	ARM_PC = 15,
	INDEX_ENTRY_SIZE = 8,
	CANNOT_UNWIND = 1,
	OPCODE_FINISH = 0xb0,
	OPCODE_LIMIT = 4 * 256,
};

/* While opcodes run, the CFA is the virtual stack pointer and offsets count from its register. */
static void move_stack(struct frame_rules *rules, int64_t bytes)
{
	rules->cfa.offset += bytes;
}

static bool pop(struct frame_rules *rules, unsigned mask)
{
	for (unsigned slot = 0; slot <= ARM_PC; slot++) {
		if (!(mask >> slot & 1))
			continue;
		frame_rules_set(rules, (struct register_rule){.kind = RULE_AT_OFFSET,
		                                              .slot = slot,
		                                              .offset = rules->cfa.offset});
		move_stack(rules, 4);
	}
	return mask != 0;
}

/* Opcodes from 0xb1 on: mostly pops of coprocessor registers, which only move the stack. */
static bool run_rare(struct frame_rules *rules, uint8_t opcode, struct cursor *code)
{
	if (opcode == 0xb1)
		return pop(rules, cursor_u8(code) & 0xf);
	if (opcode == 0xb2)
		move_stack(rules, 0x204 + 4 * (int64_t)(uint32_t)cursor_uleb(code));
	else if (opcode == 0xb3 || opcode == 0xc6 || opcode == 0xc8 || opcode == 0xc9)
		move_stack(rules, 8 * ((cursor_u8(code) & 0xf) + 1) + (opcode == 0xb3 ? 4 : 0));
	else if (opcode == 0xc7)
		move_stack(rules, 4 * (int64_t)__builtin_popcount(cursor_u8(code) & 0xf));
	else if ((opcode >= 0xb8 && opcode <= 0xc5) || (opcode & 0xf8) == 0xd0)
		move_stack(rules, 8 * ((opcode & 7) + 1) + (opcode < 0xc0 ? 4 : 0));
	else
		return false;
	return true;
}

static bool run_opcode(struct frame_rules *rules, uint8_t opcode, struct cursor *code)
{
	if (opcode < 0x80) {
		move_stack(rules, (int64_t)((opcode & 0x3f) + 1) * (opcode & 0x40 ? -4 : 4));
		return true;
	}
	switch (opcode >> 4) {
	case 0x8:
		return pop(rules, (opcode & 0xf) << 12 | cursor_u8(code) << 4);
	case 0x9:
		rules->cfa.base = opcode & 0xf;
		rules->cfa.offset = 0;
		return !rules->count; /* what was popped before would count from another register */
	case 0xa:
		return pop(rules, ((2 << (opcode & 7)) - 1) << 4 | (opcode & 8 ? 1 << ARM_LR : 0));
	default:
		return run_rare(rules, opcode, code);
	}
}

bool exidx_run(struct bytes opcodes, struct frame_rules *rules)
{
	*rules = (struct frame_rules){.origin = RULES_EXIDX,
	                              .cfa = {.kind = RULE_IS_REGISTER, .base = ARM_SP}};
	struct cursor code = cursor_over(opcodes, false);
	while (cursor_left(&code) && *code.at != OPCODE_FINISH)
		if (!run_opcode(rules, cursor_u8(&code), &code))
			return false;
	for (uint32_t i = 0; i < rules->count; i++)
		rules->changed[i].offset -= rules->cfa.offset;
	bool pops_pc = frame_rules_find(rules, ARM_PC);
	rules->return_slot = pops_pc ? ARM_PC : ARM_LR;
	rules->is_signal_frame = pops_pc && frame_rules_find(rules, ARM_SP);
	return !code.overrun;
}

static uint32_t relative_address(uint64_t location, uint32_t word)
{
	return location + sign_extend(word, 31);
}

/* `words` begins with the personality: a compact model's number, or a routine's address. */
static bool run_description(struct cursor words, struct frame_rules *rules)
{
	uint32_t word = cursor_u32(&words);
	unsigned bytes_in_word = 3, more_words = 0;
	if (!(word >> 31)) {
		word = cursor_u32(&words);
		more_words = word >> 24;
	} else if (word >> 24 == 0x81 || word >> 24 == 0x82) {
		more_words = word >> 16 & 0xff;
		bytes_in_word = 2;
	} else if (word >> 24 != 0x80) {
		return false;
	}
	uint8_t opcodes[OPCODE_LIMIT];
	size_t count = 0;
	for (;; word = cursor_u32(&words), bytes_in_word = 4) {
		while (bytes_in_word)
			opcodes[count++] = word >> 8 * --bytes_in_word;
		if (!more_words--)
			break;
	}
	return !words.overrun && exidx_run((struct bytes){opcodes, count}, rules);
}

bool exidx_rules_at(const struct elf_file *file, uint64_t address, struct frame_rules *rules)
{
	const struct elf_segment *segment = elf_segment_of_type(file, PT_ARM_EXIDX);
	struct bytes index;
	if (!segment || !bytes_slice(file->bytes, segment->offset, segment->file_size, &index))
		return false;
	size_t low = 0, high = index.size / INDEX_ENTRY_SIZE;
	while (low < high) {
		size_t middle = (low + high) / 2, at = middle * INDEX_ENTRY_SIZE;
		if (relative_address(segment->address + at, load_u32(index.data + at, file->swap)) <=
		    address)
			low = middle + 1;
		else
			high = middle;
	}
	if (!low)
		return false;
	size_t at = low * INDEX_ENTRY_SIZE - 4;
	struct bytes description = {index.data + at, 4};
	uint32_t word = load_u32(description.data, file->swap);
	if (word == CANNOT_UNWIND)
		return false;
	if (!(word >> 31) &&
	    !elf_bytes_at(file, relative_address(segment->address + at, word), &description))
		return false;
	return run_description(elf_cursor(file, description), rules);
}

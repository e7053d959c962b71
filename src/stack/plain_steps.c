#include "stack/plain_steps.h"

enum {
	STEP_BITS = 12,
	MOST_SAVED = 12,
	WORD = 8,
};

struct plain_step {
	uint64_t address; /* a return address */
	const struct mapping *mapping;
	uint32_t space_plus_one;
	int32_t cfa_offset;
	int16_t saved_at;
	uint16_t saved_size; /* 0 if the frame is not plain */
	bool is_code;
	uint8_t cfa_base, return_word, saved_count;
	uint64_t saved_slots;
	struct {
		uint8_t slot, word;
	} saved[MOST_SAVED];
};

struct plain_step *plain_steps_new(void)
{
	return NEW_ARRAY(struct plain_step, BIT(STEP_BITS));
}

static void describe_step(const struct code_site *site, const struct arch_registers *registers,
                          struct plain_step *step)
{
	const struct frame_rules *rules = site->rules;
	if (!site->saved_size || site->saved_size > WORD * UINT8_MAX || site->is_outermost ||
	    site->arch->registers != registers || rules->count > MOST_SAVED ||
	    rules->cfa.kind != RULE_IS_REGISTER || rules->cfa.base >= SLOT_COUNT ||
	    rules->cfa.offset != (int32_t)rules->cfa.offset)
		return;
	for (uint32_t i = 0; i < rules->count; i++) {
		const struct register_rule *rule = &rules->changed[i];
		int64_t distance = rule->offset - site->saved_at;
		if (distance % WORD || rule->slot == registers->stack_slot)
			return;
		step->saved[i].slot = rule->slot;
		step->saved[i].word = distance / WORD;
		step->saved_slots |= BIT(rule->slot);
		if (rule->slot == rules->return_slot)
			step->return_word = distance / WORD;
	}
	step->saved_count = rules->count;
	step->cfa_base = rules->cfa.base;
	step->cfa_offset = (int32_t)rules->cfa.offset;
	step->saved_at = site->saved_at;
	step->saved_size = site->saved_size;
}

static __attribute__((noinline)) void learn_step(struct stack_walker *walker,
                                                 const struct machine *machine, uint64_t address,
                                                 struct plain_step *step)
{
	const struct mapping *mapping = walker_user_mapping(walker, address);
	*step = (struct plain_step){.address = address,
	                            .mapping = mapping,
	                            .space_plus_one = walker->task->space + 1,
	                            .is_code = address && mapping_is_code(mapping)};
	if (step->is_code)
		describe_step(site_at(&walker->sites, mapping, address, true), machine->registers, step);
}

static inline const struct plain_step *step_at(struct stack_walker *walker,
                                               const struct machine *machine, uint64_t address)
{
	uint32_t space = walker->task->space;
	struct plain_step *step = &walker->plain_steps[hash_top_bits(address + space, STEP_BITS)];
	if (UNLIKELY(step->address != address || step->space_plus_one != space + 1))
		learn_step(walker, machine, address, step);
	return step;
}

const struct code_site *take_plain_steps(struct stack_walker *walker, struct machine *machine,
                                         struct frame *caller)
{
	const struct arch_registers *registers = machine->registers;
	if (machine->word_size != WORD || machine->swap || registers->has_mode_bit)
		return NULL;
	uint64_t *stack_pointer = &machine->values[registers->stack_slot];
	struct frame *first = walker->frames + walker->count, *frame = first;
	struct plain_step step = *step_at(walker, machine, caller->address);
	for (; frame < walker->frames + walker->room && step.saved_size; frame++) {
		uint64_t cfa = machine->values[step.cfa_base] + step.cfa_offset;
		struct bytes area;
		if (!(machine->known >> step.cfa_base & 1) || cfa - registers->cfa_bias <= *stack_pointer ||
		    !bytes_slice(machine->stack, cfa + step.saved_at - machine->stack_address,
		                 step.saved_size, &area))
			break;
		/* Each frame's place depends on the one before, so the processor cannot fetch it early. */
		for (size_t ahead = 1024; ahead < 1024 + 256; ahead += 64)
			__builtin_prefetch(area.data + ahead);
		const unaligned_u64 *words = (const unaligned_u64 *)area.data;
		const struct plain_step *next = step_at(walker, machine, words[step.return_word]);
		if (!next->is_code)
			break;
		for (unsigned i = 0; i < step.saved_count; i++)
			machine->values[step.saved[i].slot] = words[step.saved[i].word];
		machine->known |= step.saved_slots;
		*stack_pointer = cfa - registers->cfa_bias;
		frame_set(frame, step.address - 1, step.mapping, MODE_USER, 0);
		step = *next;
	}
	if (frame == first)
		return NULL;
	walker->count = frame - walker->frames;
	frame_set(caller, step.address, step.mapping, MODE_USER, FRAME_RETURN_ADDRESS);
	return site_at(&walker->sites, frame[-1].mapping, frame[-1].address + 1, true);
}

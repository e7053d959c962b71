/* Unwinds the registers and the copy of the stack that `--call-graph dwarf` records. */
#include "stack/walker.h"

enum {
	STEP_BITS = 12,
	MOST_SAVED = 12,
	WORD = 8,
	STALL_LIMIT = 2, /* callers that may keep their return address in a register */
	PREFETCHED = 1280,
	RED_ZONE = 512, /* the most that any ABI lets a function keep below the stack pointer */
	LARGEST_SIGNAL_FRAME = 64 << 10,
	PLAUSIBLE_FRAME = 8 << 20, /* a read further past the copy than this is not of the stack */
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

static void describe_step(const struct unwind_point *point, const struct arch_registers *registers,
                          struct plain_step *step)
{
	const struct frame_rules *rules = point->rules;
	if (!point->saved_size || point->saved_size > WORD * UINT8_MAX || point->is_outermost ||
	    point->arch->registers != registers || rules->count > MOST_SAVED ||
	    rules->cfa.kind != RULE_IS_REGISTER || rules->cfa.base >= SLOT_COUNT ||
	    rules->cfa.offset != (int32_t)rules->cfa.offset)
		return;
	for (uint32_t i = 0; i < rules->count; i++) {
		const struct register_rule *rule = &rules->changed[i];
		int64_t distance = rule->offset - point->saved_at;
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
	step->saved_at = point->saved_at;
	step->saved_size = point->saved_size;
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
		describe_step(unwind_point_at(&walker->points, mapping, address, true), machine->registers,
		              step);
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

/*
 * Adds frames from `caller` on for as long as they are plain and all is well with them, and leaves
 * `caller` and the machine at the first that is not. Returns the unwind point of the last that it
 * added, or NULL.
 */
static const struct unwind_point *take_plain_steps(struct stack_walker *walker,
                                                   struct machine *machine, struct frame *caller)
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
		walker->places[frame - walker->frames] =
		    (struct frame_place){*stack_pointer, step.saved_at, step.saved_size};
		*stack_pointer = cfa - registers->cfa_bias;
		frame_set(frame, step.address - 1, step.mapping, MODE_USER, 0);
		step = *next;
	}
	if (frame == first)
		return NULL;
	walker->count = frame - walker->frames;
	frame_set(caller, step.address, step.mapping, MODE_USER, FRAME_RETURN_ADDRESS);
	return unwind_point_at(&walker->points, frame[-1].mapping, frame[-1].address + 1, true);
}

struct unwinder {
	struct stack_walker *walker;
	struct machine machine;
	struct frame frame; /* the current one */
	struct unwind_point point;
	unsigned stalls;
	bool is_on_guess; /* some step had no rules, so later callers are checked against the code */
	bool stack_is_guessed;  /* the stack pointer is only a lower bound */
	bool left_signal_stack; /* for the stack that the signal interrupted, which was not copied */
	bool came_by_record, came_from_program, came_from_python;
	enum stack_end end;
};

/* The steps return false when the stack ends. */
static bool stop(struct unwinder *unwinder, enum stack_end end)
{
	unwinder->end = end;
	return false;
}

static bool is_interrupted(const struct unwinder *unwinder)
{
	return !(unwinder->frame.flags & FRAME_RETURN_ADDRESS);
}

static uint64_t stack_pointer(const struct machine *machine)
{
	return machine->values[machine->registers->stack_slot];
}

static bool is_just_past_copy(const struct machine *machine, uint64_t address)
{
	uint64_t offset = address - machine->stack_address;
	return offset + machine->word_size > machine->stack.size &&
	       offset < machine->stack.size + PLAUSIBLE_FRAME;
}

static enum stack_end end_of_read(const struct unwinder *unwinder, uint64_t address)
{
	const struct sample *sample = unwinder->walker->sample;
	if (!sample->user_stack.size)
		return END_NOT_COPIED;
	if (!is_just_past_copy(&unwinder->machine, address))
		return END_OUTSIDE;
	if (sample->user_stack.size >= sample->user_stack_space)
		return END_DUMP_TOO_SMALL;
	/* The kernel stops copying at a page that was never touched. */
	bool had_room = address - unwinder->machine.stack_address < sample->user_stack_space;
	return had_room ? END_OUTSIDE : END_LARGE_FRAME;
}

static enum stack_end end_of_failed_rule(const struct unwinder *unwinder)
{
	const struct machine *machine = &unwinder->machine;
	return machine->missed ? end_of_read(unwinder, machine->missed_address) : END_NO_RULES;
}

/* `cfa` is NULL for the rule that gives the CFA. */
static inline bool apply_rule(struct machine *machine, const struct register_rule *rule,
                              const uint64_t *cfa, uint64_t *value)
{
	struct bytes expression = {rule->expression, rule->expression_size};
	uint64_t base = cfa ? *cfa : 0;
	switch (rule->kind) {
	case RULE_AT_OFFSET:
		return machine_read(machine, base + rule->offset, value);
	case RULE_IS_REGISTER:
		if (!machine_get(machine, rule->base, &base))
			return false;
		__attribute__((fallthrough));
	case RULE_IS_OFFSET:
		*value = machine_word(machine, base + rule->offset);
		return true;
	case RULE_AT_EXPRESSION:
		return machine_evaluate(machine, expression, cfa, &base) &&
		       machine_read(machine, base, value);
	case RULE_IS_EXPRESSION:
		return machine_evaluate(machine, expression, cfa, value);
	default:
		return false;
	}
}

static bool find_cfa(struct unwinder *unwinder, const struct frame_rules *rules, uint64_t *cfa)
{
	struct machine *machine = &unwinder->machine;
	const struct arch_registers *registers = machine->registers;
	if (unwinder->stack_is_guessed) {
		/* The frame pointer points at this function's record, whose place the rules give. */
		const struct register_rule *record = frame_rules_find(rules, registers->frame_slot);
		if (record && record->kind == RULE_AT_OFFSET &&
		    machine_get(machine, registers->frame_slot, cfa)) {
			*cfa -= record->offset;
			return true;
		}
	}
	struct register_rule rule = rules->cfa;
	/* Where it is lost like this, the frame pointer equals the stack pointer but after alloca. */
	if (registers->saves_in_floats && rule.base == registers->frame_slot &&
	    !machine_get(machine, rule.base, cfa))
		rule.base = registers->stack_slot;
	/* Of a blocked thread, only the stack pointer and the program counter can be had. */
	if (rule.base == registers->frame_slot && !machine_get(machine, rule.base, cfa) &&
	    __builtin_popcountll(unwinder->walker->sample->user_registers.mask) == 2)
		recover_frame_pointer(unwinder->walker, machine, &unwinder->frame, &unwinder->point);
	return apply_rule(machine, &rule, NULL, cfa);
}

/* Asks about a register of an interrupted function whose saved copy cannot be read. */
static bool is_still_live(const struct machine *machine, const struct register_rule *rule,
                          uint64_t cfa)
{
	if (rule->kind == RULE_IS_REGISTER)
		return machine->registers->saves_in_floats && rule->slot == machine->registers->link_slot;
	/* An epilogue's rules still point below the stack at what it has popped. */
	return rule->kind == RULE_AT_OFFSET &&
	       machine->stack_address - (cfa + rule->offset) - 1 < RED_ZONE;
}

/* Most frames only save registers side by side, which takes one check of bounds. */
static bool restore_saved_area(struct machine *machine, const struct unwind_point *point,
                               uint64_t cfa)
{
	const struct frame_rules *rules = point->rules;
	const uint8_t *area =
	    point->saved_size ? machine_bytes(machine, cfa + point->saved_at, point->saved_size) : NULL;
	if (!area)
		return false;
	uint64_t known = machine->known;
	bool is_wide = machine->word_size == 8, swap = machine->swap;
	int64_t first = point->saved_at;
	machine_set(machine, machine->registers->stack_slot, cfa - machine->registers->cfa_bias);
	for (const struct register_rule *rule = rules->changed, *end = rule + rules->count; rule < end;
	     rule++) {
		const uint8_t *at = area + (rule->offset - first);
		machine->values[rule->slot] = is_wide ? load_u64(at, swap) : load_u32(at, swap);
		known |= BIT(rule->slot);
	}
	machine->known |= known;
	return true;
}

/* Changes the registers to the caller's. Those that cannot be had become unknown. */
static void restore_registers(struct unwinder *unwinder, const struct frame_rules *rules,
                              uint64_t cfa)
{
	struct machine *machine = &unwinder->machine;
	const struct arch_registers *registers = machine->registers;
	uint64_t values[SLOT_COUNT], restored = 0, lost = 0;
	for (uint32_t i = 0; i < rules->count; i++) {
		const struct register_rule *rule = &rules->changed[i];
		if (apply_rule(machine, rule, &cfa, &values[i]))
			restored |= BIT(i);
		else if (!is_interrupted(unwinder) || !is_still_live(machine, rule, cfa))
			lost |= BIT(rule->slot);
	}
	machine->known &= ~lost;
	machine_set(machine, registers->stack_slot, cfa - registers->cfa_bias);
	for (uint32_t i = 0; i < rules->count; i++)
		if (restored >> i & 1)
			machine_set(machine, rules->changed[i].slot, values[i]);
}

static bool may_be_caller(struct unwinder *unwinder, const struct frame *frame)
{
	return mapping_is_code(frame->mapping) &&
	       !walker_point(unwinder->walker, frame).follows_no_call;
}

static bool enter_caller(struct unwinder *unwinder, uint64_t address, bool is_return_address)
{
	if (!address)
		return stop(unwinder, END_WHOLE);
	struct frame *caller = &unwinder->frame;
	*caller = walker_return_frame(unwinder->walker, unwinder->machine.registers, address);
	if (!mapping_is_code(caller->mapping) ||
	    (is_return_address && unwinder->is_on_guess && !may_be_caller(unwinder, caller)))
		return stop(unwinder, END_NO_RULES);
	caller->flags = is_return_address ? FRAME_RETURN_ADDRESS : 0;
	unwinder->came_from_program = !unwinder->point.is_in_c_library;
	unwinder->came_from_python = unwinder->point.is_in_python;
	return true;
}

static bool step_by_rules(struct unwinder *unwinder, const struct frame_rules *rules)
{
	struct machine *machine = &unwinder->machine;
	if (!unwinder->point.saved_size) {
		const struct register_rule *return_rule = frame_rules_find(rules, rules->return_slot);
		if (return_rule && return_rule->kind == RULE_UNDEFINED)
			return stop(unwinder, END_WHOLE);
		if (!return_rule &&
		    !is_interrupted(unwinder)) /* as in assembly that saves it and does not say */
			return stop(unwinder,
			            machine->registers->link_slot == NO_SLOT ? END_LOOP : END_NO_RULES);
	}
	uint64_t cfa, address, old_stack = stack_pointer(machine);
	machine->missed = false;
	if (!find_cfa(unwinder, rules, &cfa))
		return stop(unwinder, end_of_failed_rule(unwinder));
	if (!restore_saved_area(machine, &unwinder->point, cfa))
		restore_registers(unwinder, rules, cfa);
	if (!machine_get(machine, rules->return_slot, &address))
		return stop(unwinder, end_of_failed_rule(unwinder));
	uint64_t stack = stack_pointer(machine);
	unwinder->left_signal_stack |=
	    rules->is_signal_frame && stack - old_stack > LARGEST_SIGNAL_FRAME;
	bool is_leaf = stack == old_stack && is_interrupted(unwinder) && !rules->is_signal_frame;
	bool went_below = rules->is_signal_frame && stack < machine->stack_address;
	if (stack <= old_stack && !is_leaf && address) {
		bool may_stall = went_below || (stack == old_stack && address != unwinder->frame.address);
		if (!may_stall || ++unwinder->stalls > STALL_LIMIT)
			return stop(unwinder, END_LOOP);
	}
	unwinder->stack_is_guessed = unwinder->came_by_record = false;
	return enter_caller(unwinder, address, !rules->is_signal_frame);
}

/* What a frame record or back chain says of the caller. */
struct caller {
	uint64_t address, stack, pointer;
	uint8_t pointer_slot;
};

static bool is_plausible(struct unwinder *unwinder, const struct caller *caller)
{
	struct frame frame =
	    walker_return_frame(unwinder->walker, unwinder->machine.registers, caller->address);
	return may_be_caller(unwinder, &frame) ||
	       (!caller->address && !caller->pointer && unwinder->came_by_record);
}

static bool read_record(struct unwinder *unwinder, const struct frame_record *record,
                        struct caller *caller)
{
	struct machine *machine = &unwinder->machine;
	int64_t word = machine->word_size;
	uint64_t at;
	if (!machine_get(machine, record->pointer_slot, &at) || at % word)
		return false;
	caller->pointer_slot = record->pointer_slot;
	caller->stack = at + record->caller_stack * word;
	return machine_read(machine, at + record->next * word, &caller->pointer) &&
	       machine_read(machine, at + record->return_address * word, &caller->address) &&
	       is_plausible(unwinder, caller);
}

static bool read_caller(struct unwinder *unwinder, struct caller *caller)
{
	struct machine *machine = &unwinder->machine;
	const struct arch_registers *registers = machine->registers;
	for (uint8_t i = 0; i < registers->record_count; i++)
		if (read_record(unwinder, &registers->records[i], caller))
			return true;
	if (!registers->back_chain_return ||
	    !machine_read(machine, stack_pointer(machine), &caller->stack))
		return false;
	caller->pointer_slot = registers->stack_slot;
	caller->pointer = caller->stack;
	uint64_t at = caller->stack + (uint64_t)registers->back_chain_return * machine->word_size;
	return machine_read(machine, at, &caller->address) && is_plausible(unwinder, caller);
}

/*
 * An interrupted function that has called another has a link register that points into itself, so
 * one that points elsewhere is the caller. `recorded` is NULL if no frame record could be read.
 */
static bool link_is_caller(struct unwinder *unwinder, const struct caller *recorded, uint64_t *link)
{
	struct stack_walker *walker = unwinder->walker;
	const struct arch_registers *registers = unwinder->machine.registers;
	if (!is_interrupted(unwinder) || !machine_get(&unwinder->machine, registers->link_slot, link))
		return false;
	struct frame caller = walker_return_frame(walker, registers, *link);
	if (!may_be_caller(unwinder, &caller) ||
	    (recorded &&
	     walker_return_frame(walker, registers, recorded->address).address == caller.address))
		return false;
	const struct symbol *symbol = unwinder->point.symbol;
	struct unwind_point point = walker_point(walker, &caller);
	return caller.mapping != unwinder->frame.mapping || point.symbol != symbol;
}

/*
 * CPython calls itself through a trampoline that pushes one word on x86-64. Its rules are not to be
 * had from -X perf, nor from a jitdump while they are in the running program's buffer.
 */
static bool leave_python_trampoline(struct unwinder *unwinder, uint64_t *address)
{
	struct machine *machine = &unwinder->machine;
	const struct arch_registers *registers = machine->registers;
	uint64_t stack = stack_pointer(machine), pointer;
	if (!unwinder->point.is_in_jit || !unwinder->came_from_python ||
	    registers->link_slot != NO_SLOT || machine->word_size != WORD ||
	    !machine_read(machine, stack + WORD, address))
		return false;
	struct frame caller = walker_return_frame(unwinder->walker, registers, *address);
	if (!may_be_caller(unwinder, &caller) || !walker_point(unwinder->walker, &caller).is_in_python)
		return false;
	/* In later releases that word is the frame pointer. */
	if (machine_get(machine, registers->frame_slot, &pointer) && pointer == stack &&
	    machine_read(machine, stack, &pointer))
		machine_set(machine, registers->frame_slot, pointer);
	machine_set(machine, registers->stack_slot, stack + (uint64_t)2 * WORD);
	return true;
}

static bool step_without_rules(struct unwinder *unwinder)
{
	struct machine *machine = &unwinder->machine;
	struct caller caller;
	uint64_t link, pointer;
	if (leave_python_trampoline(unwinder, &link))
		return enter_caller(unwinder, link, true);
	machine->missed = false;
	unwinder->is_on_guess = true;
	bool has_record = read_caller(unwinder, &caller);
	if (link_is_caller(unwinder, has_record ? &caller : NULL, &link)) {
		unwinder->stack_is_guessed = machine->registers->record_is_loose;
		return enter_caller(unwinder, link, true);
	}
	if (has_record && caller.stack <= stack_pointer(machine) && unwinder->came_by_record)
		return stop(unwinder, END_LOOP);
	if (has_record && caller.stack > stack_pointer(machine)) {
		machine_set(machine, caller.pointer_slot, caller.pointer);
		machine_set(machine, machine->registers->stack_slot, caller.stack);
		unwinder->stack_is_guessed = machine->registers->record_is_loose;
		unwinder->came_by_record = true;
		return enter_caller(unwinder, caller.address, true);
	}
	if (unwinder->came_by_record &&
	    machine_get(machine, machine->registers->frame_slot, &pointer) && !pointer)
		return stop(unwinder, END_WHOLE);
	if (machine->missed && is_just_past_copy(machine, machine->missed_address) &&
	    end_of_failed_rule(unwinder) == END_DUMP_TOO_SMALL)
		return stop(unwinder, end_of_failed_rule(unwinder));
	/* Where the C library has no rules, as on Arm, stacks end where it called the program. */
	if (unwinder->point.is_in_c_library && unwinder->came_from_program)
		return stop(unwinder, END_WHOLE);
	return stop(unwinder, unwinder->point.binary_is_missing
	                          ? END_NO_BINARY
	                          : end_at_point(&unwinder->point, END_NO_RULES));
}

static bool load_registers(struct unwinder *unwinder, const struct arch *arch)
{
	const struct sample *sample = unwinder->walker->sample;
	const struct arch_registers *registers = arch->registers;
	struct machine *machine = &unwinder->machine;
	machine->registers = registers;
	machine->word_size = arch->word_size;
	machine->swap = unwinder->walker->plan->recording->swap;
	machine->stack = sample->user_stack;
	uint64_t value, mask = sample->user_registers.mask, by_number[64];
	const unaligned_u64 *next = sample->user_registers.values;
	for (uint64_t left = mask; left; left &= left - 1)
		by_number[__builtin_ctzll(left)] = *next++;
	for (uint8_t slot = 0; slot < registers->slot_count; slot++) {
		unsigned number = registers->perf_numbers ? registers->perf_numbers[slot] : slot;
		if (number < 64 && mask >> number & 1)
			machine_set(machine, slot, by_number[number]);
	}
	if (registers->perf_extra &&
	    sample_register(&sample->user_registers, registers->perf_extra, &value))
		machine_set(machine, SLOT_EXTRA, value);
	if (!sample_register(&sample->user_registers, registers->perf_pc, &value))
		return false;
	value = machine_word(machine, value);
	unwinder->frame = (struct frame){.address = value,
	                                 .mapping = walker_user_mapping(unwinder->walker, value),
	                                 .mode = MODE_USER};
	return machine_get(machine, registers->stack_slot, &machine->stack_address);
}

/* Adds the current frame and moves to its caller. */
static bool step(struct unwinder *unwinder)
{
	unwinder->point = walker_point(unwinder->walker, &unwinder->frame);
	const struct frame_rules *rules = unwinder->point.rules;
	if (rules && unwinder->point.arch->registers != unwinder->machine.registers)
		rules = NULL;
	/* As in perf, a caller's address is that of its call's last byte. No call leads to a
	 * trampoline. */
	bool is_call = !is_interrupted(unwinder) && !(rules && rules->is_signal_frame);
	unwinder->walker->places[unwinder->walker->count] = (struct frame_place){
	    stack_pointer(&unwinder->machine), unwinder->point.saved_at, unwinder->point.saved_size};
	walker_add(unwinder->walker, (struct frame){.address = unwinder->frame.address - is_call,
	                                            .mapping = unwinder->frame.mapping,
	                                            .mode = MODE_USER});
	if (!machine_get(&unwinder->machine, unwinder->machine.registers->frame_slot,
	                 &unwinder->walker->last_frame_pointer))
		unwinder->walker->last_frame_pointer = 0;
	if (rules)
		return step_by_rules(unwinder, rules);
	return unwinder->point.is_outermost ? stop(unwinder, END_WHOLE) : step_without_rules(unwinder);
}

static void pass_plain_frames(struct unwinder *unwinder)
{
	if (unwinder->is_on_guess || is_interrupted(unwinder))
		return;
	const struct unwind_point *last =
	    take_plain_steps(unwinder->walker, &unwinder->machine, &unwinder->frame);
	if (last) {
		unwinder->point = *last;
		unwinder->came_from_program = !last->is_in_c_library;
		unwinder->came_from_python = last->is_in_python;
	}
}

enum stack_end walk_dwarf(struct stack_walker *walker)
{
	const struct sample *sample = walker->sample;
	uint32_t user_at = walk_kernel_chain(walker);
	/* simpleperf unwinds while it records, and leaves the result in the chain. */
	if (!sample->user_stack.size && !walker->plan->events[sample->event].has_user_chain &&
	    user_at < sample->chain_count) {
		walk_user_chain(walker, user_at);
		return END_WHOLE;
	}
	if (!sample->user_registers.values) /* a kernel thread */
		return END_WHOLE;
	const struct arch *arch =
	    arch_of_process(walker->plan->recording->arch, sample->user_registers.abi != REGISTERS_32);
	/* take_plain_steps fetches the rest as it goes. */
	for (size_t at = 0; at < MIN(sample->user_stack.size, PREFETCHED); at += 64)
		__builtin_prefetch(sample->user_stack.data + at);
	struct unwinder unwinder = {.walker = walker};
	if (!arch || !load_registers(&unwinder, arch))
		return END_NO_RULES;
	/* In exec and exit the registers are of an address space that is gone. */
	if (!sample->user_stack.size && sample->mode != MODE_USER)
		return END_WHOLE;
	while (!walker_is_full(walker) && step(&unwinder))
		pass_plain_frames(&unwinder);
	if (unwinder.point.is_outermost && unwinder.end != END_DUMP_TOO_SMALL)
		return END_WHOLE;
	return unwinder.left_signal_stack && unwinder.end != END_WHOLE ? END_SIGNAL_STACK
	                                                               : unwinder.end;
}

/* Makes the chains that a recorder writes in place of copies of the stack, and reads them back. */
#include "stack/chain_maker.h"

#include "stack/walker.h"

static const enum stack_end ends[CUT_COUNT] = {
    [CUT_NONE] = END_WHOLE,
    [CUT_NO_RULES] = END_NO_RULES,
    [CUT_TOO_DEEP] = END_TOO_DEEP,
    [CUT_NOT_COPIED] = END_NOT_COPIED,
    [CUT_NO_BINARY] = END_NO_BINARY,
    [CUT_OUTSIDE] = END_OUTSIDE,
    [CUT_LOOP] = END_LOOP,
    [CUT_NO_FRAME_POINTER] = END_NO_FRAME_POINTER,
    [CUT_KERNEL_LIMIT] = END_KERNEL_LIMIT,
    [CUT_SIGNAL_STACK] = END_SIGNAL_STACK,
};

static enum chain_cut cut_of_end(enum stack_end end)
{
	if (end == END_DUMP_TOO_SMALL || end == END_LARGE_FRAME)
		return CUT_TOO_DEEP;
	for (enum chain_cut cut = 0; cut < CUT_COUNT; cut++)
		if (ends[cut] == end)
			return cut;
	return CUT_NO_RULES;
}

static bool slot_value(const struct sample *sample, const struct arch_registers *registers,
                       uint8_t slot, uint64_t *value)
{
	return sample_register(&sample->user_registers,
	                       registers->perf_numbers ? registers->perf_numbers[slot] : slot, value);
}

/* The index of the first user frame in the kernel's chain, or its end. */
static uint32_t find_user_part(const struct sample *sample)
{
	for (uint32_t at = 0; at < sample->chain_count; at++)
		if (sample->chain[at] == CONTEXT_USER)
			return at + 1;
	return sample->chain_count;
}

/*
 * Repeats the kernel's walk as far as the copy goes. Returns the index of the entry that it read
 * from the record of the last unwound frame, or the chain's end if it never came by there.
 */
static uint32_t find_joint(const struct stack_walker *walker, const struct sample *sample,
                           const struct arch *arch, enum stack_end end)
{
	const struct arch_registers *registers = arch->registers;
	struct machine machine = {.word_size = arch->word_size, .stack = sample->user_stack};
	uint64_t pointer;
	if (!slot_value(sample, registers, registers->frame_slot, &pointer) ||
	    !slot_value(sample, registers, registers->stack_slot, &machine.stack_address) ||
	    walker->last_frame_pointer < (end == END_SIGNAL_STACK
	                                      ? walker->places[walker->count - 1].stack_pointer
	                                      : machine.stack_address))
		return sample->chain_count;
	for (uint32_t at = find_user_part(sample) + 1; at < sample->chain_count; at++) {
		if (machine_word(&machine, pointer) == walker->last_frame_pointer)
			return at;
		if (!machine_read(&machine, pointer, &pointer))
			break;
	}
	return sample->chain_count;
}

/* Tells whether the kernel's walk went through the unwound frames until it reached its limit. */
static bool gave_up_within_copy(const struct stack_walker *walker, const struct sample *sample)
{
	if (!sample->chain_count ||
	    !reached_kernel_limit(sample, walker->plan->events[sample->event].chain_limit))
		return false;
	for (size_t i = 1; i < walker->count; i++)
		if (walker->frames[i].address + 1 == sample->chain[sample->chain_count - 1])
			return true;
	return false;
}

/* The kernel read the frame records at the moment of the sample, so they are as sure as a copy. */
static enum stack_end follow_frame_pointers(struct stack_walker *walker,
                                            const struct sample *sample, bool is_trusting,
                                            enum stack_end end)
{
	const struct arch *arch =
	    arch_of_process(walker->plan->recording->arch, sample->user_registers.abi != REGISTERS_32);
	uint32_t at = find_joint(walker, sample, arch, end), limit = sample->chain_count;
	bool is_sure = at < limit;
	if (!is_sure && is_trusting && walker->count == 1)
		at = find_user_part(sample) + 1;
	if (at >= limit && cut_of_end(end) == CUT_TOO_DEEP && gave_up_within_copy(walker, sample))
		return END_KERNEL_LIMIT;
	if (at >= limit)
		return is_trusting ? END_NO_FRAME_POINTER : end;
	struct frame *last = &walker->frames[walker->count - 1];
	bool is_caller = walker->count > 1;
	struct unwind_point point =
	    *unwind_point_at(&walker->points, last->mapping, last->address + is_caller, is_caller);
	size_t unwound = walker->count;
	for (; at < limit && !point.is_outermost; at++) {
		is_sure &= !lacks_frame_record(&point);
		struct frame caller = walker_return_frame(walker, arch->registers, sample->chain[at]);
		if ((!is_sure && !is_trusting) || !mapping_is_code(caller.mapping) ||
		    walker_point(walker, &caller).follows_no_call)
			break;
		point = walker_point(walker, &caller);
		caller.address--;
		walker_add(walker, caller);
	}
	if (at == limit &&
	    reached_kernel_limit(sample, walker->plan->events[sample->event].chain_limit))
		return END_KERNEL_LIMIT;
	/* A C library without frame pointers ends the walk where it called the program. */
	bool has_ended = point.is_outermost || (point.is_in_c_library && walker->count > unwound &&
	                                        is_trusting && limit - at <= 1);
	if (has_ended && (is_sure || point.is_in_c_library))
		return END_WHOLE;
	return is_trusting ? END_NO_FRAME_POINTER : end;
}

/* Returns the index in the kernel's chain of the last unwound frame's caller, or the chain's end.
 */
static uint32_t find_switch(const struct stack_walker *walker, const struct sample *sample)
{
	uint32_t first = find_user_part(sample) + 1;
	for (uint32_t at = first; at < sample->chain_count; at++)
		if (sample->chain[at] == walker->frames[walker->count - 1].address + 1)
			return at + 1;
	/* Code without frame pointers may have left that frame's in its register. */
	const struct arch_registers *registers = walker->plan->recording->arch->registers;
	uint64_t pointer;
	bool is_kept = slot_value(sample, registers, registers->frame_slot, &pointer) &&
	               pointer == walker->last_frame_pointer;
	return is_kept ? first : sample->chain_count;
}

/* The callers of Go's second stack are not in the copy, but the kernel has walked there. */
static void cross_side_stack(struct stack_walker *walker, const struct sample *sample)
{
	const struct frame *last = &walker->frames[walker->count - 1];
	if (!unwind_point_at(&walker->points, last->mapping, last->address + 1, true)
	         ->calls_on_side_stack)
		return;
	size_t unwound = walker->count;
	for (uint32_t at = find_switch(walker, sample); at < sample->chain_count; at++) {
		struct frame caller = walker_return_frame(walker, walker->plan->recording->arch->registers,
		                                          sample->chain[at]);
		struct unwind_point point = walker_point(walker, &caller);
		if (!mapping_is_code(caller.mapping) || point.follows_no_call)
			break;
		caller.address--;
		walker_add(walker, caller);
		if (point.is_outermost && !point.calls_on_side_stack)
			return;
	}
	walker->count = unwound;
}

/* Each frame's place depends on the one before, but most lie where the last stack had them. */
static void prefetch_frames(const struct stack_walker *walker, const struct sample *sample)
{
	const struct arch_registers *registers = walker->plan->recording->arch->registers;
	uint64_t first;
	if (!slot_value(sample, registers, registers->stack_slot, &first))
		return;
	for (size_t i = 0; i < walker->count; i++) {
		uint64_t offset = walker->places[i].stack_pointer - first - 8;
		if (offset < sample->user_stack.size)
			__builtin_prefetch(sample->user_stack.data + offset);
	}
}

/* Frame pointers are sure, so a guess must go on as they do. */
static bool fits_frames(const struct stack_walker *walker, const struct completion *completion)
{
	for (size_t i = completion->joint; i < walker->count; i++)
		if (i - completion->joint == completion->caller_count ||
		    completion->callers[i - completion->joint] != walker->frames[i].address + 1)
			return false;
	return true;
}

struct made_chain stack_make_chain(struct stack_walker *walker, struct timeline_reader *timeline,
                                   const struct task_state *task, const struct sample *sample,
                                   bool trusts_frame_pointers, u64_vec *chain)
{
	struct sample user_part = *sample;
	user_part.chain_count = 0;
	walker->timeline = timeline;
	walker->task = task;
	walker->sample = &user_part;
	prefetch_frames(walker, sample);
	walker->count = walker->caller_count = 0;
	enum stack_end end = walk_dwarf(walker);
	walker->sample = sample;
	struct completion completion = {0};
	if (!trusts_frame_pointers)
		completion = complete_from_previous(walker, end);
	if (end != END_WHOLE && walker->count)
		end = follow_frame_pointers(walker, sample, trusts_frame_pointers, end);
	if (end == END_WHOLE && walker->count > 1)
		cross_side_stack(walker, sample);
	if (completion.caller_count && (end == END_WHOLE || !fits_frames(walker, &completion)))
		completion.caller_count = 0;
	completion.joint += chain->count;
	/* A reader takes each caller for a return address, and looks at the byte before it. */
	vec_reserve(chain, chain->count + walker->count);
	for (size_t i = 0; i < walker->count; i++)
		chain->items[chain->count++] = walker->frames[i].address + (i > 0);
	enum chain_cut cut = cut_of_end(end);
	return (struct made_chain){cut, cut == CUT_NO_RULES || cut == CUT_NO_BINARY, completion};
}

bool walk_kept_stack(struct stack_walker *walker, enum stack_end *end)
{
	const struct sample *sample = walker->sample;
	*end = ends[sample->chain_cut < CUT_COUNT ? sample->chain_cut : CUT_NO_RULES];
	if (*end == END_WHOLE || !sample->user_stack.size)
		return false;
	enum stack_end second = walk_dwarf(walker);
	size_t user_frames = 0;
	for (size_t i = 0; i < walker->count; i++)
		user_frames += walker->frames[i].mode == MODE_USER;
	if (second == END_WHOLE || user_frames > sample->chain_count - find_user_part(sample)) {
		*end = ends[cut_of_end(second)];
		return true;
	}
	walker->count = 0;
	return false;
}

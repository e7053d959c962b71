/* The chains that the kernel made by following frame pointers. */
#include "stack/walker.h"

static enum cpu_mode mode_of_marker(uint64_t marker)
{
	switch (marker) {
	case CONTEXT_USER:
		return MODE_USER;
	case CONTEXT_KERNEL:
		return MODE_KERNEL;
	case CONTEXT_HYPERVISOR:
		return MODE_HYPERVISOR;
	case CONTEXT_GUEST:
	case CONTEXT_GUEST_KERNEL:
		return MODE_GUEST_KERNEL;
	case CONTEXT_GUEST_USER:
		return MODE_GUEST_USER;
	default:
		return MODE_UNKNOWN;
	}
}

uint64_t walker_remove_signature(struct stack_walker *walker, uint64_t address)
{
	/* A recording does not say how wide its addresses are, and the signature takes the rest. */
	static const uint8_t address_widths[] = {52, 48, 47, 42, 39};
	for (size_t i = 0; i < ARRAY_COUNT(address_widths); i++) {
		uint64_t bare = bit_field(address, 0, address_widths[i]);
		if (mapping_is_code(walker_user_mapping(walker, bare)))
			return bare;
	}
	return address;
}

/* Adds the entries from `at` up to the next marker, and returns that marker's index. */
static uint32_t add_run(struct stack_walker *walker, uint32_t at, enum cpu_mode mode)
{
	const unaligned_u64 *chain = walker->sample->chain;
	struct timeline_reader *timeline = walker->timeline;
	uint32_t space = mode == MODE_USER ? walker->task->space : walker->task->kernel_space;
	bool is_host = mode == MODE_USER || mode == MODE_KERNEL;
	uint32_t end = MIN(walker->sample->chain_count - walker->caller_count,
	                   at + (walker->room - walker->count));
	struct frame *frame = walker->frames + walker->count;
	/* Callers mostly lie in the span of their callees. A guest's frames have one without mapping.
	 */
	uint64_t start = 0, size = is_host ? 0 : UINT64_MAX;
	const struct mapping *mapping = NULL;
	for (uint8_t flags = 0; at < end; at++, flags = FRAME_RETURN_ADDRESS) {
		uint64_t address = chain[at];
		if (UNLIKELY(address >= CONTEXT_LOWEST))
			break;
		if (address - start >= size) {
			const struct mapped_range *span = timeline_find_range(timeline, space, address);
			start = span->start;
			size = span->last - start;
			mapping = span->mapping;
		}
		frame_set(frame++, address, mapping, mode, flags);
	}
	walker->count = frame - walker->frames;
	return at;
}

static bool same_function(struct stack_walker *walker, const struct frame *a, const struct frame *b)
{
	const struct symbol *symbol = walker_site(walker, a).symbol;
	return symbol && symbol == walker_site(walker, b).symbol;
}

static bool return_address_is_saved(const struct frame_rules *rules)
{
	const struct register_rule *rule = frame_rules_find(rules, rules->return_slot);
	return rule && rule->kind != RULE_IS_REGISTER;
}

static void drop_frame(struct stack_walker *walker, struct frame *frame)
{
	struct frame *end = walker->frames + --walker->count;
	memmove(frame, frame + 1, (end - frame) * sizeof *frame);
}

/*
 * On PowerPC the leaf is followed by the link register, then by the return address that lies in the
 * next frame of the back chain. Which of them are callers depends on how far the leaf has come.
 */
static void drop_false_caller(struct stack_walker *walker, struct frame *leaf, size_t count)
{
	if (count < 2)
		return;
	struct code_site site = walker_site(walker, leaf);
	bool link_is_stale = same_function(walker, leaf, leaf + 1);
	if (!site.rules || !site.arch) {
		if (link_is_stale || (count > 2 && leaf[1].address == leaf[2].address))
			drop_frame(walker, leaf + 1);
		return;
	}
	const struct register_rule *cfa = &site.rules->cfa;
	bool has_frame = cfa->kind != RULE_IS_REGISTER || cfa->offset ||
	                 cfa->base != site.arch->registers->stack_slot;
	if (return_address_is_saved(site.rules)) {
		if (has_frame || link_is_stale)
			drop_frame(walker, leaf + 1);
	} else if (has_frame && count > 2) {
		drop_frame(walker, leaf + 2);
	}
}

/* On AArch64 a function that has not saved the link register has no frame record of its own. */
static void insert_link_register(struct stack_walker *walker,
                                 const struct arch_registers *registers, struct frame *leaf,
                                 size_t count)
{
	const struct sample_registers *recorded = &walker->sample->user_registers;
	uint64_t link;
	if (recorded->abi != REGISTERS_64 || !sample_register(recorded, registers->link_slot, &link))
		return;
	const struct frame_rules *rules = walker_site(walker, leaf).rules;
	if (!rules || rules->return_slot != registers->link_slot ||
	    frame_rules_find(rules, rules->return_slot))
		return;
	struct frame caller = walker_return_frame(walker, registers, link);
	/* Some compilers give rules only after the whole prologue, when the record is in place. */
	bool is_repeat =
	    count > 1 && leaf[1].address == caller.address && !same_function(walker, leaf, &caller);
	if (!caller.mapping || is_repeat)
		return;
	if (walker_is_full(walker)) {
		if (count == 1)
			return;
		walker->count--;
		count--;
	}
	memmove(leaf + 2, leaf + 1, (count - 1) * sizeof *leaf);
	leaf[1] = caller;
	walker->count++;
}

/* The kernel's mapping ends with its text, but idle tasks were called from start-up code past it.
 */
static void find_init_text(struct stack_walker *walker, struct frame *leaf, size_t count)
{
	for (struct frame *frame = leaf + 1; frame < leaf + count; frame++) {
		const struct mapping *callee = frame[-1].mapping;
		if (frame->mapping || !callee || frame->address < callee->end ||
		    image_identity(image_set_get(walker->plan->images, callee->image))->kind !=
		        IMAGE_KERNEL)
			continue;
		if (site_at(&walker->sites, callee, frame->address, true)->symbol)
			frame->mapping = callee;
	}
}

/* Corrects the frames from `first` on, which are of one mode. */
static void mend_run(struct stack_walker *walker, size_t first)
{
	const struct arch *arch = walker->plan->recording->arch;
	struct frame *leaf = walker->frames + first;
	size_t count = walker->count - first;
	if (!arch || !count || walker->plan->recording->events.items[walker->sample->event].synthesized)
		return;
	const struct arch_registers *registers = arch->registers;
	if (leaf->mode == MODE_KERNEL)
		find_init_text(walker, leaf, count);
	if (leaf->mode == MODE_USER && (registers->signs_return_addresses || registers->has_mode_bit))
		for (struct frame *frame = leaf + 1; frame < leaf + count; frame++)
			if (!frame->mapping || registers->has_mode_bit)
				*frame = walker_return_frame(walker, registers, frame->address);
	if (registers->chain_link == LINK_ALWAYS_PUT)
		drop_false_caller(walker, leaf, count);
	else if (registers->chain_link == LINK_LEFT_OUT && leaf->mode == MODE_USER)
		insert_link_register(walker, registers, leaf, count);
}

/* Adds runs from `at` on; unless `with_user`, stops at a user one. Returns where it stopped. */
static uint32_t add_runs(struct stack_walker *walker, uint32_t at, bool with_user)
{
	const struct sample *sample = walker->sample;
	enum cpu_mode mode = MODE_USER;
	while (at < sample->chain_count && !walker_is_full(walker)) {
		uint64_t entry = sample->chain[at];
		if (entry == CONTEXT_USER_DEFERRED) /* what follows is a cookie */
			break;
		if (entry >= CONTEXT_LOWEST) {
			mode = mode_of_marker(entry);
			at++;
			continue;
		}
		if (mode == MODE_USER && !with_user)
			return at;
		size_t first = walker->count;
		at = add_run(walker, at, mode);
		mend_run(walker, first);
	}
	return sample->chain_count;
}

uint32_t walk_kernel_chain(struct stack_walker *walker)
{
	return add_runs(walker, 0, false);
}

void walk_user_chain(struct stack_walker *walker, uint32_t user_at)
{
	add_runs(walker, user_at, true);
}

/* How many entries at the chain's end are plain callers, which nothing would cut off or change. */
static size_t count_plain_callers(const struct stack_walker *walker, uint32_t user_at)
{
	const struct stack_plan *plan = walker->plan;
	const struct sample *sample = walker->sample;
	const struct arch *arch = plan->recording->arch;
	if (!walker->leaves_callers || !arch ||
	    plan->recording->events.items[sample->event].synthesized)
		return 0;
	/* How many frames mend_run looks at together. */
	size_t mended = arch->registers->link_slot == NO_SLOT ? 1 : 3;
	if (sample->chain_count <= user_at + mended || sample->chain_count >= plan->options.max_depth)
		return 0;
	uint64_t bits = 0;
#pragma GCC unroll 4
	for (uint32_t at = user_at; at < sample->chain_count; at++)
		bits |= sample->chain[at];
	return bits >= CONTEXT_LOWEST ? 0 : sample->chain_count - user_at - mended;
}

/* The outermost frame in code, if it is among the plain callers, goes just past the others. */
static const struct frame *last_frame(struct stack_walker *walker)
{
	struct frame *past = walker->frames + walker->count;
	for (size_t left = 0; left < walker->caller_count; left++) {
		*past = stack_caller_frame(walker,
		                           walker->sample->chain[walker->sample->chain_count - 1 - left]);
		if (mapping_is_code(past->mapping))
			return past;
	}
	return past - 1;
}

/* Only .eh_frame is believed: Go's .debug_frame does not mention the frame pointer that Go keeps.
 */
static bool lacks_frame_record(const struct code_site *site)
{
	const struct frame_rules *rules = site->rules;
	if (!rules || rules->origin != RULES_EH_FRAME || rules->cfa.kind != RULE_IS_REGISTER)
		return false;
	const struct arch_registers *registers = site->arch->registers;
	if (!registers->record_count || rules->cfa.base != registers->stack_slot)
		return false;
	const struct register_rule *pointer = frame_rules_find(rules, registers->frame_slot);
	const struct register_rule *link = frame_rules_find(rules, rules->return_slot);
	return !(registers->record_is_loose && pointer && link && link->offset - 8 == pointer->offset);
}

/*
 * Looks only at the two ends of the user frames. A chain that comes back into the C library counts
 * as whole, since that is where chains end on systems whose libraries have no frame pointers.
 */
static bool misses_callers(struct stack_walker *walker, const struct frame *leaf,
                           const struct frame *last)
{
	struct code_site site = walker_site(walker, leaf);
	/* With more than a return address and one push on the stack, an x86 prologue is over. */
	if (lacks_frame_record(&site) && site.arch->registers->link_slot == NO_SLOT &&
	    site.rules->cfa.offset > 2 * (int64_t)site.arch->word_size && !site.is_outermost)
		return true;
	while (last > leaf && !mapping_is_code(last->mapping))
		last--;
	site = walker_site(walker, last);
	if (site.is_outermost || (site.is_in_c_library && last > leaf))
		return false;
	return lacks_frame_record(&site);
}

static bool reached_kernel_limit(const struct sample *sample, uint32_t limit)
{
	if (sample->chain_count < limit)
		return false;
	uint32_t frames = 0;
	for (uint32_t i = 0; i < sample->chain_count; i++)
		frames += sample->chain[i] < CONTEXT_LOWEST;
	return frames == limit;
}

enum stack_end walk_chain(struct stack_walker *walker)
{
	const struct sample *sample = walker->sample;
	const struct event_sources *event = &walker->plan->events[sample->event];
	uint32_t user_at = walk_kernel_chain(walker);
	size_t first_user = walker->count;
	walker->caller_count = count_plain_callers(walker, user_at);
	if (walker->caller_count) {
		add_run(walker, user_at, MODE_USER);
		mend_run(walker, first_user);
	} else {
		walk_user_chain(walker, user_at);
	}
	if (sample->chain_unjoined)
		return END_UNJOINED;
	if (!event->has_user_chain)
		return END_WHOLE;
	if (reached_kernel_limit(sample, event->chain_limit))
		return END_KERNEL_LIMIT;
	if (walker_is_full(walker))
		return END_WHOLE;
	if (first_user == walker->count)
		return sample->mode == MODE_USER ? END_NO_USER_FRAMES : END_WHOLE;
	bool doubtful = misses_callers(walker, walker->frames + first_user, last_frame(walker));
	return doubtful ? END_NO_FRAME_POINTER : END_WHOLE;
}

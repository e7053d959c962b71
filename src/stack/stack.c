/*
 * Chooses each event's source of stacks, and walks those that a sample holds: the chain that the
 * kernel made from frame pointers, the LBR call stack and the branch history.
 */
#include "arch/code.h"
#include "base/sort.h"
#include "base/text.h"
#include "image/search/files.h"
#include "perfdata/features.h"
#include "perfdata/sample.h"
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
	/* Callers mostly lie in their callees' range. A guest's frames have one without mapping. */
	uint64_t start = 0, size = is_host ? 0 : UINT64_MAX;
	const struct mapping *mapping = NULL;
	for (uint8_t flags = 0; at < end; at++, flags = FRAME_RETURN_ADDRESS) {
		uint64_t address = chain[at];
		if (UNLIKELY(address >= CONTEXT_LOWEST))
			break;
		if (address - start >= size) {
			const struct mapped_range *range = timeline_find_range(timeline, space, address);
			start = range->start;
			size = range->last - start;
			mapping = range->mapping;
		}
		frame_set(frame++, address, mapping, mode, flags);
	}
	walker->count = frame - walker->frames;
	return at;
}

static bool same_function(struct stack_walker *walker, const struct frame *a, const struct frame *b)
{
	const struct symbol *symbol = walker_point(walker, a).symbol;
	return symbol && symbol == walker_point(walker, b).symbol;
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
	struct unwind_point point = walker_point(walker, leaf);
	bool link_is_stale = same_function(walker, leaf, leaf + 1);
	if (!point.rules || !point.arch) {
		if (link_is_stale || (count > 2 && leaf[1].address == leaf[2].address))
			drop_frame(walker, leaf + 1);
		return;
	}
	const struct register_rule *cfa = &point.rules->cfa;
	bool has_frame = cfa->kind != RULE_IS_REGISTER || cfa->offset ||
	                 cfa->base != point.arch->registers->stack_slot;
	if (return_address_is_saved(point.rules)) {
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
	const struct frame_rules *rules = walker_point(walker, leaf).rules;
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

/* The kernel's mapping ends with its text, but start-up code past it called the idle tasks. */
static void find_init_text(struct stack_walker *walker, struct frame *leaf, size_t count)
{
	for (struct frame *frame = leaf + 1; frame < leaf + count; frame++) {
		const struct mapping *callee = frame[-1].mapping;
		if (frame->mapping || !callee || frame->address < callee->end ||
		    image_identity(image_set_get(walker->plan->images, callee->image))->kind !=
		        IMAGE_KERNEL)
			continue;
		if (unwind_point_at(&walker->points, callee, frame->address, true)->symbol)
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
	if (leaf->mode == MODE_USER && walker->plan->events[walker->sample->event].is_unwound)
		return;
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

/* Go's .debug_frame is not believed, as it omits the frame pointer that Go keeps. */
bool lacks_frame_record(const struct unwind_point *point)
{
	const struct frame_rules *rules = point->rules;
	if (!rules || (rules->origin != RULES_EH_FRAME && rules->origin != RULES_SFRAME) ||
	    rules->cfa.kind != RULE_IS_REGISTER)
		return false;
	const struct arch_registers *registers = point->arch->registers;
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
static enum stack_end judge_chain(struct stack_walker *walker, const struct frame *leaf,
                                  const struct frame *last)
{
	struct unwind_point point = walker_point(walker, leaf);
	/* With more than a return address and one push on the stack, an x86 prologue is over. */
	if (lacks_frame_record(&point) && point.arch->registers->link_slot == NO_SLOT &&
	    point.rules->cfa.offset > 2 * (int64_t)point.arch->word_size && !point.is_outermost)
		return end_at_point(&point, END_NO_FRAME_POINTER);
	while (last > leaf && !mapping_is_code(last->mapping))
		last--;
	point = walker_point(walker, last);
	if (point.is_outermost || (point.is_in_c_library && last > leaf))
		return END_WHOLE;
	return end_at_point(&point, lacks_frame_record(&point) ? END_NO_FRAME_POINTER : END_WHOLE);
}

bool reached_kernel_limit(const struct sample *sample, uint32_t limit)
{
	if (sample->chain_count < limit)
		return false;
	uint32_t frames = 0;
	for (uint32_t i = 0; i < sample->chain_count; i++)
		frames += sample->chain[i] < CONTEXT_LOWEST;
	return frames == limit;
}

static enum stack_end walk_chain(struct stack_walker *walker)
{
	const struct sample *sample = walker->sample;
	const struct event_sources *event = &walker->plan->events[sample->event];
	enum stack_end recorded_end = END_WHOLE;
	if (UNLIKELY(sample->chain_cut) && event->is_unwound && walk_kept_stack(walker, &recorded_end))
		return recorded_end;
	uint32_t user_at = walk_kernel_chain(walker);
	size_t first_user = walker->count;
	walker->caller_count = count_plain_callers(walker, user_at);
	if (walker->caller_count) {
		add_run(walker, user_at, MODE_USER);
		mend_run(walker, first_user);
	} else {
		walk_user_chain(walker, user_at);
	}
	bool is_kernels = event->has_user_chain && !event->is_unwound;
	bool lacks_caller = is_kernels && first_user < walker->count && !walker_is_full(walker) &&
	                    !restore_leaf_caller(walker, first_user);
	if (sample->chain_unjoined)
		return END_UNJOINED;
	if (!is_kernels)
		return recorded_end;
	if (reached_kernel_limit(sample, event->chain_limit))
		return END_KERNEL_LIMIT;
	if (lacks_caller)
		return END_NO_FRAME_POINTER;
	if (walker_is_full(walker))
		return END_WHOLE;
	if (first_user == walker->count)
		return sample->mode == MODE_USER ? END_NO_USER_FRAMES : END_WHOLE;
	return judge_chain(walker, walker->frames + first_user, last_frame(walker));
}

enum {
	LBR_DEPTH_LIMIT = 1024,
	HISTORY_LIMIT = 256, /* more entries than any processor records */
	/* One to tell a cut by, and those that mending a chain may drop. */
	SPARE_FRAMES = 3 + SKID_FRAMES,
	KERNEL_CHAIN_LIMIT = 127, /* unless the event says otherwise */
};

struct last_sample {
	VEC(struct branch_entry) branches;
	uint64_t hw_index;
	uint32_t first_call;
};

struct stitcher {
	struct stitches *stitches;
	uint32_t depth;
	struct key_table threads; /* tid; its id is an index in `last` */
	VEC(struct last_sample) last;
};

/* Returns how many entries the recording machine's LBR has; 0 if the recording does not say. */
static uint32_t recording_lbr_depth(const struct recording *recording)
{
	const char *text = recording_pmu_capability(recording, "branches");
	uint64_t depth;
	return text && text_to_u64(text, 10, &depth) && depth <= LBR_DEPTH_LIMIT ? depth : 0;
}

/* The LBR is a ring: if the oldest entry is still in its slot, so were those before it. */
static uint32_t recover(struct stitcher *stitcher, const struct last_sample *last,
                        const struct sample *sample)
{
	if (!sample->branch_count || sample->branch_count > stitcher->depth)
		return NO_ID;
	uint64_t depth = stitcher->depth, oldest = sample->branch_count - 1;
	uint64_t slot = (sample->branch_hw_index % depth + depth - oldest) % depth;
	size_t same = (last->hw_index % depth + depth - slot) % depth;
	if (same >= last->branches.count ||
	    memcmp(&last->branches.items[same], &sample->branches[oldest],
	           sizeof(struct branch_entry)) != 0)
		return NO_ID;
	uint32_t call = last->first_call;
	for (size_t i = last->branches.count - 1; i > same; i--)
		call = key_table_add(&stitcher->stitches->calls,
		                     (uint64_t[]){last->branches.items[i].from, call});
	return call;
}

static void stitch(struct stitcher *stitcher, const struct sample *sample)
{
	uint32_t thread = key_table_add(&stitcher->threads, (uint64_t[]){(uint32_t)sample->tid});
	if (thread == stitcher->last.count)
		vec_push(&stitcher->last, (struct last_sample){.first_call = NO_ID});
	struct last_sample *last = &stitcher->last.items[thread];
	last->first_call = recover(stitcher, last, sample);
	if (last->first_call != NO_ID)
		*key_table_at(&stitcher->stitches->by_position, &sample->position) = last->first_call;
	last->hw_index = sample->branch_hw_index;
	last->branches.count = 0;
	for (uint32_t i = 0; i < MIN(sample->branch_count, stitcher->depth); i++)
		vec_push(&last->branches, sample->branches[i]);
}

static bool parse_lbr_sample(struct sample_reader *reader, const struct record *record)
{
	const struct sample *sample = &reader->sample;
	return sample_parse_quietly(reader, record) && sample->branch_hw_index != UINT64_MAX &&
	       reader->recording->events.items[sample->event].attr.branch_sample_type &
	           BRANCH_SAMPLE_CALL_STACK;
}

static void stitches_find(struct stitches *stitches, const struct recording *recording,
                          uint32_t depth)
{
	*stitches = (struct stitches){.calls = KEY_TABLE(2, 0), .by_position = KEY_TABLE(1, 1)};
	struct sample_reader reader;
	sample_reader_init(&reader, recording);
	AUTO_VEC VEC(struct sort_pair) order = {0};
	vec_each (chunk, &recording->chunks) {
		struct record record;
		for (struct record_walk walk = recording_walk(recording, chunk);
		     record_walk_next(&walk, &record);)
			if (parse_lbr_sample(&reader, &record))
				vec_push(&order, (struct sort_pair){reader.sample.time, record.position});
	}
	sort_pairs(order.items, order.count);

	struct stitcher stitcher = {.stitches = stitches, .depth = depth, .threads = KEY_TABLE(1, 0)};
	vec_each (pair, &order) {
		struct record record = recording_record_at(recording, pair->value);
		if (parse_lbr_sample(&reader, &record))
			stitch(&stitcher, &reader.sample);
	}
	vec_each (last, &stitcher.last)
		vec_free(&last->branches);
	vec_free(&stitcher.last);
	key_table_free(&stitcher.threads);
	sample_reader_free(&reader);
}

static void stitches_free(struct stitches *stitches)
{
	key_table_free(&stitches->calls);
	key_table_free(&stitches->by_position);
}

/* Returns NO_ID if nothing was recovered for the sample, as with a zeroed `stitches`. */
static uint32_t stitches_first_call(const struct stitches *stitches, uint64_t position)
{
	uint32_t id = key_table_find(&stitches->by_position, &position);
	return id == NO_ID ? NO_ID : *key_table_values(&stitches->by_position, id);
}

/* Gives the address of `*call` and moves to its caller. */
static uint64_t stitches_next(const struct stitches *stitches, uint32_t *call)
{
	const uint64_t *row = key_table_key(&stitches->calls, *call);
	*call = row[1];
	return row[0];
}

static void add_user_frame(struct stack_walker *walker, uint64_t address)
{
	walker_add(walker, (struct frame){.address = address,
	                                  .mapping = walker_user_mapping(walker, address),
	                                  .mode = MODE_USER});
}

static enum stack_end walk_lbr(struct stack_walker *walker)
{
	const struct sample *sample = walker->sample;
	const struct stack_plan *plan = walker->plan;
	uint32_t user_at = walk_kernel_chain(walker);
	if (sample->mode == MODE_USER && sample->ip)
		add_user_frame(walker, sample->ip);
	else if (user_at < sample->chain_count)
		add_user_frame(walker, sample->chain[user_at]);
	else if (sample->branch_count &&
	         (!sample->chain_count || !plan->events[sample->event].has_user_chain))
		add_user_frame(walker, sample->branches[0].to);
	else /* a kernel thread, beside what some other task left in the LBR */
		return END_WHOLE;
	for (uint32_t i = 0; i < sample->branch_count; i++)
		add_user_frame(walker, sample->branches[i].from);
	uint32_t call = stitches_first_call(&plan->stitches, sample->position);
	if (call == NO_ID && (!plan->lbr_depth || sample->branch_count < plan->lbr_depth))
		return END_WHOLE;
	bool is_stitched = call != NO_ID;
	while (call != NO_ID && !walker_is_full(walker))
		add_user_frame(walker, stitches_next(&plan->stitches, &call));
	return is_stitched || walker_point(walker, &walker->frames[walker->count - 1]).is_outermost
	           ? END_WHOLE
	           : END_LBR_FULL;
}

struct history_entry {
	const struct branch_entry *branch;
	uint32_t loop_iterations;
	uint64_t loop_cycles;
};

/* If `branches` begin by repeating the last of the kept ones: how many. Else 0. */
static size_t repeat_length(const struct history_entry *kept, size_t kept_count,
                            const struct branch_entry *branches, size_t count)
{
	size_t length = 1;
	while (length <= kept_count && kept[kept_count - length].branch->from != branches->from)
		length++;
	if (length > kept_count || length > count)
		return 0;
	for (size_t i = 0; i < length; i++)
		if (kept[kept_count - length + i].branch->from != branches[i].from)
			return 0;
	return length;
}

/* Keeps one round of each loop, and counts the other rounds on its newest branch. */
static size_t fold_loops(const struct branch_entry *branches, size_t count,
                         struct history_entry *kept)
{
	size_t kept_count = 0;
	for (size_t at = 0; at < count;) {
		size_t length = repeat_length(kept, kept_count, branches + at, count - at);
		if (!length) {
			kept[kept_count++] = (struct history_entry){.branch = &branches[at++]};
			continue;
		}
		struct history_entry *loop = &kept[kept_count - length];
		loop->loop_iterations++;
		for (; length; length--)
			loop->loop_cycles += BRANCH_CYCLES(branches[at++].flags);
	}
	return kept_count;
}

static struct frame branch_frame(struct stack_walker *walker, const struct history_entry *entry,
                                 enum frame_flag end)
{
	struct frame frame = {.flags = end, .branch_flags = entry->branch->flags};
	frame.address = end == FRAME_BRANCH_TO ? entry->branch->to : entry->branch->from;
	enum cpu_mode mode;
	frame.mapping = timeline_mapping_any(walker->timeline, walker->task, frame.address, &mode);
	frame.mode = mode;
	if (end == FRAME_BRANCH_FROM) {
		frame.loop_iterations = entry->loop_iterations;
		frame.loop_cycles = entry->loop_cycles;
	}
	return frame;
}

/* Puts the branch history before the frames that the walker has. */
static void prepend_branch_history(struct stack_walker *walker)
{
	const struct sample *sample = walker->sample;
	struct history_entry kept[HISTORY_LIMIT];
	size_t count = MIN(sample->branch_count, HISTORY_LIMIT), shown_already = 0;
	/* A frame that lies just after a branch is that branch's call. */
	for (size_t i = 0; i < count && shown_already < walker->count; i++)
		if (walker->frames[shown_already].address - sample->branches[i].from - 1 < LONGEST_CALL)
			shown_already++;
	count = fold_loops(sample->branches, count, kept);

	size_t history = MIN(2 * count, walker->room);
	size_t calls = MIN(walker->count - shown_already, walker->room - history);
	memmove(walker->frames + history, walker->frames + shown_already,
	        calls * sizeof *walker->frames);
	for (size_t i = 0; i < history; i++)
		walker->frames[i] =
		    branch_frame(walker, &kept[i / 2], i % 2 ? FRAME_BRANCH_FROM : FRAME_BRANCH_TO);
	walker->count = history + calls;
}

/*
 * PEBS and IBS note a sample's address at the event, but the kernel takes the stack at the
 * interrupt, a few calls or returns later. This takes such a stack back to the sample's moment.
 */

static const struct symbol *symbol_of(struct stack_walker *walker, const struct frame *frame)
{
	return walker_point(walker, frame).symbol;
}

enum {
	FIRST_DIRECT_CALL,
	DIRECT_CALL_COUNT,
	HAS_UNKNOWN_CALLS,
	CALLER_WORDS,
};

static void decode_calls(struct stack_walker *walker, struct image *image,
                         const struct symbol *caller, uint64_t *calls)
{
	calls[FIRST_DIRECT_CALL] = walker->direct_calls.count;
	const struct arch *arch = image_arch(image);
	const struct elf_file *file = image_runtime_file(image);
	struct bytes code;
	if (!arch || !file || !elf_bytes_at(file, caller->start, &code)) {
		calls[HAS_UNKNOWN_CALLS] = true;
		return;
	}
	struct decoder decoder = {.big_endian = file->is_big_endian, .thumb = caller->is_thumb};
	size_t size = MIN(code.size, caller->end - caller->start);
	for (size_t at = 0; at < size;) {
		struct decoded decoded;
		if (!arch->code->decode(&decoder, (struct bytes){code.data + at, size - at},
		                        caller->start + at, &decoded)) {
			at += arch->code->alignment;
			continue;
		}
		at += decoded.size;
		if (decoded.flow == FLOW_CALL)
			vec_push(&walker->direct_calls, (struct direct_call){decoded.target, at});
		else if (flow_is_call(decoded.flow))
			calls[HAS_UNKNOWN_CALLS] = true;
	}
	calls[DIRECT_CALL_COUNT] = walker->direct_calls.count - calls[FIRST_DIRECT_CALL];
	if (calls[DIRECT_CALL_COUNT])
		qsort(walker->direct_calls.items + calls[FIRST_DIRECT_CALL], calls[DIRECT_CALL_COUNT],
		      sizeof(struct direct_call), compare_u64);
}

uint32_t calls_of(struct stack_walker *walker, const struct frame *frame)
{
	const struct symbol *caller = symbol_of(walker, frame);
	if (!caller || frame->mode != MODE_USER)
		return NO_ID;
	size_t known = walker->decoded_callers.count;
	uint32_t id = key_table_add(&walker->decoded_callers, &(uint64_t){(uintptr_t)caller});
	if (id == known)
		decode_calls(walker, image_set_get(walker->plan->images, frame->mapping->image), caller,
		             key_table_values(&walker->decoded_callers, id));
	return id;
}

struct likely_call find_call(const struct stack_walker *walker, uint32_t id,
                             const struct symbol *callee, bool is_same_image)
{
	/* PowerPC enters a function of the same binary two instructions late. */
	enum {
		LOCAL_ENTRY = 8
	};
	if (id == NO_ID)
		return (struct likely_call){CALLS_UNKNOWN, 0};
	const uint64_t *calls = key_table_values(&walker->decoded_callers, id);
	size_t count = calls[DIRECT_CALL_COUNT];
	if (count && is_same_image && callee->start < callee->end) {
		const struct direct_call *direct = walker->direct_calls.items + calls[FIRST_DIRECT_CALL];
		uint64_t last_entry = callee->start + MIN(callee->end - callee->start - 1, LOCAL_ENTRY);
		size_t past = count_at_most(direct, count, sizeof *direct, last_entry);
		bool has_several = past > 1 && direct[past - 2].target >= callee->start;
		if (past && direct[past - 1].target >= callee->start)
			return (struct likely_call){CALLS_IT, has_several ? 0 : direct[past - 1].end};
	}
	if (calls[HAS_UNKNOWN_CALLS] || (count && !is_same_image))
		return (struct likely_call){CALLS_UNKNOWN, 0};
	return (struct likely_call){count ? CALLS_OTHERS : CALLS_NOTHING, 0};
}

/* The sampled function has returned. Gives the index of the frame that most likely called it. */
static size_t find_caller(struct stack_walker *walker, const struct frame *own, size_t first,
                          size_t end)
{
	size_t best = first;
	struct likely_call likeliest = {CALLS_NOTHING, 0};
	for (size_t i = first; i < end && likeliest.likelihood != CALLS_IT; i++) {
		const struct frame *frame = &walker->frames[i];
		struct likely_call call =
		    find_call(walker, calls_of(walker, frame), symbol_of(walker, own),
		              frame->mapping && frame->mapping->image == own->mapping->image);
		if (call.likelihood > likeliest.likelihood) {
			best = i;
			likeliest = call;
		}
	}
	/* The caller has moved on since, perhaps into another inlined function. */
	struct frame *frame = &walker->frames[best];
	uint64_t address;
	if (likeliest.end &&
	    image_offset_to_address(image_set_get(walker->plan->images, frame->mapping->image),
	                            frame->address - frame->mapping->bias, &address)) {
		frame->address += symbol_of(walker, frame)->start + likeliest.end - address;
		frame->flags = FRAME_RETURN_ADDRESS;
	}
	return best;
}

/* Tells whether the walker's first frame is in another function than the sample's, `own`. */
static bool stack_has_skidded(struct stack_walker *walker, struct frame *own)
{
	const struct sample *sample = walker->sample;
	const struct event *event = &walker->plan->recording->events.items[sample->event];
	bool is_user = sample->mode == MODE_USER;
	if (event->synthesized || (!is_user && sample->mode != MODE_KERNEL) ||
	    (!is_user && attr_has(&event->attr, ATTR_EXCLUDE_CALLCHAIN_KERNEL)))
		return false;
	uint32_t space = is_user ? walker->task->space : walker->task->kernel_space;
	frame_set(own, sample->ip, timeline_find(walker->timeline, space, sample->ip), sample->mode, 0);
	const struct symbol *symbol = symbol_of(walker, own);
	return symbol && symbol != symbol_of(walker, walker->frames);
}

/* Makes `own` the first frame, and drops the calls that began after it. */
static void undo_skid(struct stack_walker *walker, const struct frame *own)
{
	struct frame *frames = walker->frames;
	size_t first = 0;
	while (own->mode == MODE_USER && first < walker->count && frames[first].mode != MODE_USER)
		first++;
	size_t end = first;
	while (end < MIN(walker->count, first + SKID_FRAMES) && frames[end].mode == own->mode)
		end++;
	const struct symbol *symbol = symbol_of(walker, own);
	size_t same = first;
	while (same < end && symbol_of(walker, &frames[same]) != symbol)
		same++;
	size_t kept = same < end ? same + 1 : find_caller(walker, own, first, end);
	size_t count = MIN(walker->count - kept, walker->room - 1);
	memmove(frames + 1, frames + kept, count * sizeof *frames);
	frames[0] = *own;
	walker->count = count + 1;
}

static const struct {
	const char *word, *description;
} sources[] = {
    [STACK_FP] = {"fp", "frame-pointer chains"},
    [STACK_DWARF] = {"dwarf", "DWARF stacks"},
    [STACK_LBR] = {"lbr", "LBR call stacks"},
    [STACK_BRANCH] = {"branch", "branch history"},
};

bool stack_source_parse(const char *word, enum stack_source *source)
{
	for (enum stack_source known = STACK_FP; known < ARRAY_COUNT(sources); known++) {
		if (text_equal(word, sources[known].word)) {
			*source = known;
			return true;
		}
	}
	return false;
}

const char *stack_source_word(enum stack_source source)
{
	return sources[source].word;
}

static uint32_t sources_of(const struct event *event)
{
	uint32_t present = 0;
	if (event_samples(event, SAMPLE_REGS_USER) && event_samples(event, SAMPLE_STACK_USER))
		present |= BIT(STACK_DWARF);
	if (event_samples(event, SAMPLE_BRANCH_STACK))
		present |= BIT(event->attr.branch_sample_type & BRANCH_SAMPLE_CALL_STACK ? STACK_LBR
		                                                                         : STACK_BRANCH);
	/* Beside another source, a chain without user frames is only that source's kernel part. */
	bool is_kernel_part =
	    present & STACK_CALL_SOURCES && attr_has(&event->attr, ATTR_EXCLUDE_CALLCHAIN_USER);
	if (event_samples(event, SAMPLE_CALLCHAIN) && !is_kernel_part)
		present |= BIT(STACK_FP);
	return present;
}

uint32_t stack_sources_present(const struct recording *recording)
{
	uint32_t present = 0;
	vec_each (event, &recording->events)
		if (!event_is_dummy(event))
			present |= sources_of(event);
	return present;
}

static enum stack_source best_call_source(uint32_t present)
{
	static const enum stack_source order[] = {STACK_LBR, STACK_DWARF, STACK_FP};
	for (size_t i = 0; i < ARRAY_COUNT(order); i++)
		if (present & BIT(order[i]))
			return order[i];
	return STACK_BEST;
}

static struct event_sources choose(const struct event *event, enum stack_source asked)
{
	uint32_t present = sources_of(event);
	struct event_sources chosen = {
	    .chosen = present & BIT(asked) ? asked : best_call_source(present),
	    .chain_limit =
	        event->attr.sample_max_stack ? event->attr.sample_max_stack : KERNEL_CHAIN_LIMIT,
	    .has_user_chain =
	        !event->synthesized && !attr_has(&event->attr, ATTR_EXCLUDE_CALLCHAIN_USER),
	    .is_unwound = attr_is_unwound(&event->attr),
	};
	chosen.calls = chosen.chosen == STACK_BRANCH ? best_call_source(present) : chosen.chosen;
	return chosen;
}

static void choose_sources(struct stack_plan *plan, struct runtime *runtime)
{
	const struct recording *recording = plan->recording;
	enum stack_source asked = plan->options.source;
	uint32_t present = stack_sources_present(recording);
	bool has_only_history = asked != STACK_BEST && present == BIT(STACK_BRANCH);
	for (uint32_t i = 0; i < recording->events.count; i++) {
		const struct event *event = &recording->events.items[i];
		plan->events[i] = choose(event, has_only_history ? STACK_BRANCH : asked);
		enum stack_source used = plan->events[i].chosen;
		if (asked == STACK_BEST || used == STACK_BEST || used == asked || event_is_dummy(event))
			continue;
		struct strbuf holder = {0};
		strbuf_puts_visible(&holder, present & BIT(asked) ? event->name : "the recording");
		runtime_say_about(runtime, recording->path, SEVERITY_NOTE,
		                  "%s has no %s (%s); using its %s (%s)", strbuf_string(&holder),
		                  sources[asked].description, sources[asked].word,
		                  sources[used].description, sources[used].word);
		strbuf_free(&holder);
	}
}

static void plan_stitching(struct stack_plan *plan, struct runtime *runtime)
{
	bool uses_lbr = false, has_index = false;
	for (uint32_t i = 0; i < plan->recording->events.count; i++) {
		if (plan->events[i].chosen != STACK_LBR)
			continue;
		uses_lbr = true;
		has_index |=
		    plan->recording->events.items[i].attr.branch_sample_type & BRANCH_SAMPLE_HW_INDEX;
	}
	if (!uses_lbr)
		runtime_say_about(runtime, plan->recording->path, SEVERITY_NOTE,
		                  "--stitch-lbr has no effect: no LBR call stacks are in use");
	else if (!has_index || !plan->lbr_depth)
		runtime_say_about(
		    runtime, plan->recording->path, SEVERITY_WARNING,
		    "--stitch-lbr has no effect: the recording lacks the LBR's %s, which perf and "
		    "Linux record from 5.8 on",
		    has_index ? "depth" : "index");
	else
		stitches_find(&plan->stitches, plan->recording, plan->lbr_depth);
}

struct stack_plan *stack_plan_new(const struct recording *recording, struct image_set *images,
                                  const struct stack_options *options, struct runtime *runtime)
{
	struct stack_plan *made = NEW(struct stack_plan);
	made->recording = recording;
	made->images = images;
	made->options = *options;
	made->options.max_depth = MIN(options->max_depth, DEFAULT_MAX_STACK);
	made->events = NEW_ARRAY(struct event_sources, recording->events.count);
	made->lbr_depth = recording_lbr_depth(recording);
	choose_sources(made, runtime);
	if (options->stitch_lbr)
		plan_stitching(made, runtime);
	return made;
}

void stack_plan_free(struct stack_plan *plan)
{
	if (!plan)
		return;
	stitches_free(&plan->stitches);
	free(plan->events);
	free(plan);
}

enum stack_source stack_plan_source(const struct stack_plan *plan, uint32_t event)
{
	return plan->events[event].chosen;
}

struct stack_walker *stack_walker_new(struct stack_plan *plan)
{
	struct stack_walker *walker = NEW(struct stack_walker);
	walker->plan = plan;
	walker->room = plan->options.max_depth + SPARE_FRAMES;
	walker->frames = NEW_ARRAY(struct frame, walker->room);
	walker->places = NEW_ARRAY(struct frame_place, walker->room + 1);
	walker->decoded_callers = KEY_TABLE(1, CALLER_WORDS);
	walker->plain_steps = plain_steps_new();
	unwind_cache_init(&walker->points, plan->images);
	return walker;
}

void stack_walker_free(struct stack_walker *walker)
{
	if (!walker)
		return;
	for (int end = 0; end < END_COUNT; end++)
		walker->plan->ends[end] += walker->ends[end];
	unwind_cache_free(&walker->points);
	key_table_free(&walker->decoded_callers);
	vec_free(&walker->direct_calls);
	key_table_free(&walker->called_before);
	free(walker->plain_steps);
	free(walker->frames);
	free(walker->places);
	completer_free(walker->completer);
	free(walker);
}

static enum stack_end walk_calls(struct stack_walker *walker, enum stack_source source,
                                 bool leaves_callers)
{
	walker->count = walker->caller_count = 0;
	walker->leaves_callers = leaves_callers;
	switch (source) {
	case STACK_FP:
		return walk_chain(walker);
	case STACK_DWARF:
		return walk_dwarf(walker);
	case STACK_LBR:
		return walk_lbr(walker);
	default:
		return END_WHOLE;
	}
}

struct stack stack_walk(struct stack_walker *walker, struct timeline_reader *timeline,
                        const struct task_state *task, const struct sample *sample)
{
	const struct event_sources *event = &walker->plan->events[sample->event];
	uint32_t max_depth = walker->plan->options.max_depth;
	if (event->chosen == STACK_BEST)
		return (struct stack){.frames = walker->frames};
	walker->timeline = timeline;
	walker->task = task;
	walker->sample = sample;
	enum stack_end end = walk_calls(walker, event->calls, walker->plan->options.leaves_callers);
	struct frame own;
	if (walker->count && walker->frames->address != sample->ip && stack_has_skidded(walker, &own)) {
		if (walker->caller_count)
			walk_calls(walker, event->calls, false);
		undo_skid(walker, &own);
	}
	if (event->chosen == STACK_BRANCH)
		prepend_branch_history(walker);
	if (event->is_unwound && (end == END_NO_RULES || end == END_NO_FRAME_POINTER) &&
	    walker->count) {
		struct unwind_point last = walker_point(walker, last_frame(walker));
		end = end_at_point(&last, end);
	}
	if (sample->chain_overran)
		end = END_OVERRAN;
	else if (walker->count > max_depth && end != END_KERNEL_LIMIT) /* a low limit was asked for */
		end = max_depth < DEFAULT_MAX_STACK ? END_WHOLE : END_MAX_STACK;
	walker->ends[end]++;
	struct stack stack = {walker->frames, MIN(walker->count, max_depth), NULL,
	                      walker->caller_count};
	if (stack.caller_count)
		stack.callers = sample->chain + (sample->chain_count - stack.caller_count);
	return stack;
}

struct frame stack_caller_frame(struct stack_walker *walker, uint64_t address)
{
	return walker_return_frame(walker, walker->plan->recording->arch->registers, address);
}

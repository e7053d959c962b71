/* Stacks from the processor's branch records: the LBR call stack and the branch history. */
#include "stack/walker.h"

enum {
	HISTORY_LIMIT = 256, /* more entries than any processor records */
};

static void add_user_frame(struct stack_walker *walker, uint64_t address)
{
	walker_add(walker, (struct frame){.address = address,
	                                  .mapping = walker_user_mapping(walker, address),
	                                  .mode = MODE_USER});
}

enum stack_end walk_lbr(struct stack_walker *walker)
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
	return is_stitched || walker_site(walker, &walker->frames[walker->count - 1]).is_outermost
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

void prepend_branch_history(struct stack_walker *walker)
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

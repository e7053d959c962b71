/* Stacks from the processor's branch records: the LBR call stack and the branch history. */
#include "base/sort.h"
#include "base/text.h"
#include "perfdata/features.h"
#include "perfdata/sample.h"
#include "stack/walker.h"

enum {
	LBR_DEPTH_LIMIT = 1024,
	HISTORY_LIMIT = 256, /* more entries than any processor records */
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

uint32_t recording_lbr_depth(const struct recording *recording)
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

void stitches_find(struct stitches *stitches, const struct recording *recording, uint32_t depth)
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

void stitches_free(struct stitches *stitches)
{
	key_table_free(&stitches->calls);
	key_table_free(&stitches->by_position);
}

/* NO_ID if nothing was recovered for the sample. A zeroed `stitches` has nothing. */
static uint32_t stitches_first_call(const struct stitches *stitches, uint64_t position)
{
	uint32_t id = key_table_find(&stitches->by_position, &position);
	return id == NO_ID ? NO_ID : *key_table_values(&stitches->by_position, id);
}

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

#include "query/rows/row_set.h"

enum {
	PREFETCH_DISTANCE = 16
};

/* Classes that agree in their first words form a group. */
static uint32_t *group_classes(const struct classes *classes, uint32_t words)
{
	AUTO(key_table_free) struct key_table prefixes = KEY_TABLE(words, 0);
	uint32_t *groups = NEW_ARRAY(uint32_t, classes->table.count);
	for (uint32_t id = 0; id < classes->table.count; id++)
		groups[id] = words == classes->table.key_words
		                 ? id
		                 : key_table_add(&prefixes, key_table_key(&classes->table, id));
	return groups;
}

static uint64_t row_key(const struct row_set *set, uint32_t bucket_class, uint32_t frame_class)
{
	return (uint64_t)set->bucket_groups[bucket_class] << 32 | set->frame_groups[frame_class];
}

/* The last row that a class of frames led to, which the next stack group nearly always shares. */
struct recent_row {
	uint32_t bucket_class_plus_one, row;
};

/* A frame of the paths being walked. Only the outermost frame of a row counts for it. */
struct open_frame {
	uint32_t row; /* NO_ID if it does not count */
	uint32_t end; /* of the stack groups that have it */
	uint32_t longest;
	uint64_t period, latency; /* so far */
};

/*
 * Stack groups are sorted by path, so going through them walks the tree of all paths, and a frame
 * that many share is met once. The walk goes backwards, so that lists come out in rising order.
 */
struct walk {
	struct row_set *set;
	const struct event_member *members;
	struct recent_row *recent;
	VEC(struct open_frame) frames;
};

static uint32_t find_or_add_row(struct walk *walk, const struct stack_group *stack_group,
                                uint32_t frame_class)
{
	struct row_set *set = walk->set;
	const struct stack_group_plan *plan = set->stack_groups->plan;
	uint32_t id = key_table_add(&set->row_ids,
	                            &(uint64_t){row_key(set, stack_group->bucket_class, frame_class)});
	if (id == set->rows.count) {
		size_t words = (size_t)walk->members[stack_group->event].member_count * plan->sums.words;
		vec_push(&set->rows, (struct row){plan->table_of_event[stack_group->event],
		                                  stack_group->bucket_class, frame_class, NO_ID, NO_ID,
		                                  false, ARENA_ARRAY(&set->storage, uint64_t, words)});
	}
	return id;
}

/* NO_ID for a hidden frame. */
static inline uint32_t row_of(struct walk *walk, const struct stack_group *stack_group,
                              uint32_t frame_class)
{
	if (frame_class == NO_ID)
		return NO_ID;
	struct recent_row *recent = &walk->recent[frame_class];
	if (UNLIKELY(recent->bucket_class_plus_one != stack_group->bucket_class + 1))
		*recent = (struct recent_row){stack_group->bucket_class + 1,
		                              find_or_add_row(walk, stack_group, frame_class)};
	return recent->row;
}

static uint64_t *member_sums(const struct walk *walk, const struct row *row,
                             const struct stack_group *stack_group)
{
	return row->sums + (size_t)walk->members[stack_group->event].member *
	                       walk->set->stack_groups->plan->sums.words;
}

static void add_children(const struct sum_layout *layout, uint64_t *sums,
                         const struct open_frame *under, size_t depth)
{
	sums[SUM_CHILDREN] += under->period;
	sums[SUM_DEPTH] = MAX(sums[SUM_DEPTH], under->longest - depth);
	if (layout->wanted & BIT(SUM_LATENCY_CHILDREN))
		sums[layout->word[SUM_LATENCY_CHILDREN]] += under->latency;
}

static void pass_up(struct walk *walk, const struct open_frame *inner)
{
	if (!walk->frames.count)
		return;
	struct open_frame *outer = vec_last(&walk->frames);
	outer->period += inner->period;
	outer->latency += inner->latency;
	outer->longest = MAX(outer->longest, inner->longest);
}

static void open_frames(struct walk *walk, uint32_t id)
{
	const struct stack_groups *stack_groups = walk->set->stack_groups;
	const struct stack_group *stack_group = &stack_groups->items.items[id];
	while (walk->frames.count < stack_group->path.count) {
		uint32_t row =
		    row_of(walk, stack_group,
		           stack_groups->class_of_frame[stack_group->path.ids[walk->frames.count]]);
		if (row != NO_ID && walk->set->rows.items[row].entered)
			row = NO_ID;
		if (row != NO_ID)
			walk->set->rows.items[row].entered = true;
		vec_push(&walk->frames, (struct open_frame){.row = row, .end = id + 1});
	}
}

/* Closes those that the stack group before this one does not have. */
static void close_frames(struct walk *walk, uint32_t id)
{
	struct row_set *set = walk->set;
	const struct stack_group *stack_group = &set->stack_groups->items.items[id];
	while (walk->frames.count > stack_group->shared) {
		const struct open_frame *frame = &walk->frames.items[--walk->frames.count];
		pass_up(walk, frame);
		if (frame->row == NO_ID)
			continue;
		struct row *row = &set->rows.items[frame->row];
		row->entered = false;
		add_children(&set->stack_groups->plan->sums, member_sums(walk, row, stack_group), frame,
		             walk->frames.count);
		vec_push(&set->passages,
		         (struct passage){id, frame->end, walk->frames.count, row->first_passage});
		row->first_passage = set->passages.count - 1;
	}
}

static void add_stack_group(struct walk *walk, uint32_t id)
{
	struct row_set *set = walk->set;
	const struct stack_group *stack_group = &set->stack_groups->items.items[id];
	const struct sum_layout *layout = &set->stack_groups->plan->sums;
	const uint64_t *own = stack_group_sums(set->stack_groups, stack_group);
	struct open_frame weight = {.longest = stack_group->path.count,
	                            .period = own[SUM_PERIOD],
	                            .latency = own[layout->word[SUM_LATENCY]]};
	pass_up(walk, &weight);
	uint32_t own_row = row_of(walk, stack_group, stack_group->own_class);
	if (own_row == NO_ID)
		return;
	struct row *row = &set->rows.items[own_row];
	uint64_t *sums = member_sums(walk, row, stack_group);
	for (size_t word = 0; word < layout->words; word++)
		sums[word] += own[word];
	/* If the row is in the path, closing that frame adds this. */
	if (row->entered)
		weight.period = weight.latency = 0;
	add_children(layout, sums, &weight, 0);
	set->next_own[id] = row->first_own;
	row->first_own = id;
}

static size_t count_frame_keys(const struct stack_group_plan *plan, size_t key_count)
{
	size_t count = 0;
	for (size_t i = 0; i < key_count; i++)
		count += !!(plan->keys.items[i]->traits & KEY_OF_FRAMES);
	return count;
}

void row_set_build(struct row_set *set, const struct stack_groups *stack_groups, size_t key_count,
                   const struct event_member *members, bool children)
{
	size_t frame_keys = count_frame_keys(stack_groups->plan, key_count);
	*set = (struct row_set){
	    .stack_groups = stack_groups,

	    .bucket_groups =
	        group_classes(&stack_groups->bucket_classes, 1 + 2 * (key_count - frame_keys)),
	    .frame_groups = group_classes(&stack_groups->frame_classes, 2 * frame_keys),
	    .row_ids = KEY_TABLE(1, 0),
	    .next_own = xcalloc_filled_soon(stack_groups->items.count, sizeof(uint32_t))};
	struct walk walk = {.set = set,
	                    .members = members,
	                    .recent = xcalloc_filled_soon(stack_groups->frame_classes.table.count,
	                                                  sizeof(struct recent_row))};
	if (frame_keys == count_frame_keys(stack_groups->plan, stack_groups->plan->keys.count)) {
		size_t frame_classes = stack_groups->frame_classes.table.count;
		size_t likely = stack_groups->plan->paths || key_count < stack_groups->plan->keys.count
		                    ? frame_classes * 9 / 8
		                    : frame_classes * stack_groups->bucket_classes.table.count;
		likely = MIN(likely, stack_groups->items.count);
		key_table_expect(&set->row_ids, likely);
		vec_expect(&set->rows, likely);
	}
	for (uint32_t id = stack_groups->items.count; id--;) {
		const struct stack_group *soon =
		    &stack_groups->items.items[id - MIN(id, PREFETCH_DISTANCE)];
		__builtin_prefetch(stack_group_sums(stack_groups, soon));
		if (!soon->path.count && soon->own_class != NO_ID && set->row_ids.count) {
			uint64_t key = row_key(set, soon->bucket_class, soon->own_class);
			__builtin_prefetch(
			    &set->row_ids.index.slots[hash_words(&key, 1) & set->row_ids.index.mask]);
		}
		if (children && soon->path.count)
			__builtin_prefetch(soon->path.ids + soon->path.count - 1);
		if (children)
			open_frames(&walk, id);
		add_stack_group(&walk, id);
		close_frames(&walk, id);
	}
	free(walk.recent);
	vec_free(&walk.frames);
}

void row_set_free(struct row_set *set)
{
	vec_free(&set->rows);
	vec_free(&set->passages);
	free(set->next_own);
	free(set->bucket_groups);
	free(set->frame_groups);
	key_table_free(&set->row_ids);
	arena_free(&set->storage);
}

uint32_t row_set_row_of(const struct row_set *set, const struct row *finer)
{
	return key_table_find(&set->row_ids,
	                      &(uint64_t){row_key(set, finer->bucket_class, finer->frame_class)});
}

struct subject row_subject(const struct row_set *set, const struct row *row)
{
	const struct stack_groups *stack_groups = set->stack_groups;
	return (struct subject){stack_groups->bucket_classes.examples.items[row->bucket_class],
	                        stack_groups->frame_classes.examples.items[row->frame_class],
	                        row->sums[SUM_SAMPLES]};
}

struct key_value row_key_value(const struct row_set *set, const struct row *row, size_t index)
{
	const struct stack_groups *stack_groups = set->stack_groups;
	size_t frame_keys = count_frame_keys(stack_groups->plan, index);
	const uint64_t *words =
	    stack_groups->plan->keys.items[index]->traits & KEY_OF_FRAMES
	        ? key_table_key(&stack_groups->frame_classes.table, row->frame_class) + 2 * frame_keys
	        : key_table_key(&stack_groups->bucket_classes.table, row->bucket_class) + 1 +
	              2 * (index - frame_keys);
	return (struct key_value){words[0], words[1]};
}

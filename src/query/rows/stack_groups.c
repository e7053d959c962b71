#include "query/rows/stack_groups.h"

#include "base/parallel.h"
#include "base/sort.h"

enum {
	STACK_BATCH = 2048,
	GROUP_KEY_WORDS = 3,
	PREFETCH_DISTANCE = 16,
	NEAR_GROUPS = 4,
};

struct grouper {
	struct stack_groups *stack_groups;
	const struct stack_group_plan *plan;
	struct key_context *context;
	sort_key_vec bucket_keys, frame_keys;
	uint64_t *words;
	size_t most_frames;  /* of one location */
	uint32_t *stand_ins; /* by frame */
	struct path *paths;  /* by stack */
};

static uint32_t classify(struct grouper *grouper, struct classes *classes, const sort_key_vec *keys,
                         size_t first_word, struct subject subject, uint32_t example)
{
	for (size_t i = 0; i < keys->count; i++) {
		struct key_value value = sort_key_value(grouper->context, keys->items[i], subject);
		grouper->words[first_word + 2 * i] = value.high;
		grouper->words[first_word + 2 * i + 1] = value.low;
	}
	if (classes->table.count && key_table_has_key(&classes->table, classes->last, grouper->words))
		return classes->last;
	classes->last = key_table_add(&classes->table, grouper->words);
	if (classes->last == classes->examples.count)
		vec_push(&classes->examples, example);
	return classes->last;
}

static void classify_frames(struct grouper *grouper)
{
	struct stack_groups *stack_groups = grouper->stack_groups;
	const bool *hidden = grouper->plan->frame_hidden;
	size_t count = grouper->context->logical_frames->count;
	stack_groups->class_of_frame = xmalloc_filled_soon(count, sizeof(uint32_t));
	if (grouper->plan->spends_stacks && grouper->frame_keys.count && !hidden)
		key_table_expect(&stack_groups->frame_classes.table, count);
	for (uint32_t frame_id = 0; frame_id < count; frame_id++)
		stack_groups->class_of_frame[frame_id] =
		    hidden && hidden[frame_id]
		        ? NO_ID
		        : classify(grouper, &stack_groups->frame_classes, &grouper->frame_keys, 0,
		                   (struct subject){.frame_id = frame_id}, frame_id);
	if (!grouper->frame_keys.count)
		classify(grouper, &stack_groups->frame_classes, &grouper->frame_keys, 0,
		         (struct subject){0}, NO_ID);
}

static uint32_t find_node(struct grouper *grouper, struct key_table *nodes, uint32_t frame_id)
{
	static const struct sort_key of_frames = {.traits = KEY_OF_FRAMES};
	struct key_context *context = grouper->context;
	struct subject subject = {.frame_id = frame_id};
	struct key_value code = function_value(context, &of_frames, subject), line = {0};
	if (grouper->plan->node_kind == NODE_ADDRESS)
		code = address_value(context, &of_frames, subject);
	if (grouper->plan->node_kind != NODE_FUNCTION &&
	    logical_frame(context->logical_frames, frame_id).position.file)
		line = line_value(context, &of_frames, subject);
	return key_table_add(nodes, (uint64_t[]){code.high, code.low, line.high, line.low});
}

/* Gives each frame its node, and a frame that stands for all of the same node and class. */
static void choose_stand_ins(struct grouper *grouper)
{
	struct stack_groups *stack_groups = grouper->stack_groups;
	const struct logical_frames *logical_frames = grouper->context->logical_frames;
	AUTO(key_table_free) struct key_table nodes = KEY_TABLE(4, 0), kinds = KEY_TABLE(1, 1);
	stack_groups->node_of_frame = NEW_ARRAY(uint32_t, logical_frames->count);
	grouper->stand_ins = NEW_ARRAY(uint32_t, logical_frames->count);
	for (uint32_t location = 0; location < logical_frames->profile->locations.count; location++)
		grouper->most_frames =
		    MAX(grouper->most_frames, location_frames(logical_frames, location).count);
	for (uint32_t frame_id = 0; frame_id < logical_frames->count; frame_id++) {
		uint64_t node = stack_groups->node_of_frame[frame_id] =
		    find_node(grouper, &nodes, frame_id);
		uint64_t *first =
		    key_table_at(&kinds, &(uint64_t){node << 32 | stack_groups->class_of_frame[frame_id]});
		if (!*first)
			*first = frame_id + 1;
		/* Frames of a branch history differ in details that call trees add up. */
		grouper->stand_ins[frame_id] =
		    logical_frames->profile->branch_details ? frame_id : *first - 1;
		if (grouper->plan->hide_unresolved && !frame_location(logical_frames, frame_id)->symbol)
			grouper->stand_ins[frame_id] = NO_ID;
	}
}

/* `room` must hold the longest path that so many locations can make. */
static struct path spell_out(const struct grouper *grouper, struct location_list stack,
                             uint32_t *room)
{
	const struct id_range *frames = grouper->context->logical_frames->frames;
	const uint32_t *stand_ins = grouper->stand_ins;
	bool backwards = grouper->plan->caller_first;
	ptrdiff_t step = backwards ? -1 : 1,
	          first = backwards ? (ptrdiff_t)(stack.count * grouper->most_frames) - 1 : 0;
	ptrdiff_t at = first;
	for (size_t i = 0; i < stack.count; i++) {
		struct id_range range = frames ? frames[stack.ids[i]] : (struct id_range){stack.ids[i], 1};
		for (uint32_t frame_id = range.first; frame_id < range.first + range.count; frame_id++) {
			room[at] = stand_ins[frame_id];
			at += stand_ins[frame_id] == NO_ID ? 0 : step;
		}
	}
	return backwards ? (struct path){room + (at + 1), first - at} : (struct path){room, at};
}

static void make_paths(void *context, unsigned worker, size_t batch)
{
	struct grouper *grouper = context;
	const struct profile *profile = grouper->context->profile;
	struct interner *storage = &grouper->stack_groups->path_storage.items[worker];
	AUTO_VEC u32_vec room = {0};
	for (size_t id = batch * STACK_BATCH;
	     id < MIN((batch + 1) * STACK_BATCH, profile->stacks.count); id++) {
		struct location_list stack = profile_stack(profile, id);
		vec_reserve(&room, stack.count * grouper->most_frames);
		struct path path = spell_out(grouper, stack, room.items);
		if (grouper->plan->spends_stacks && path.count <= stack.count) {
			path.ids = memcpy((uint32_t *)stack.ids, path.ids, path.count * sizeof *path.ids);
			grouper->paths[id] = path;
			continue;
		}
		uint32_t stored = interner_add(storage, path.ids, path.count * sizeof *path.ids);
		grouper->paths[id] =
		    (struct path){(const uint32_t *)storage->entries.items[stored].data, path.count};
	}
}

static struct stack_group stack_group_of_bucket(struct grouper *grouper, uint32_t bucket)
{
	struct stack_groups *stack_groups = grouper->stack_groups;
	const struct profile *profile = grouper->context->profile;
	struct stack_group stack_group = {.event = bucket_get(profile, bucket, DIM_EVENT)};
	grouper->words[0] = grouper->plan->table_of_event[stack_group.event];
	stack_group.bucket_class =
	    classify(grouper, &stack_groups->bucket_classes, &grouper->bucket_keys, 1,
	             (struct subject){.bucket = bucket}, bucket);
	if (profile->dimensions & BIT(DIM_LOCATION))
		stack_group.own_class =
		    stack_groups->class_of_frame[bucket_get(profile, bucket, DIM_LOCATION)];
	if (grouper->paths)
		stack_group.path = grouper->paths[bucket_get(profile, bucket, DIM_STACK)];
	return stack_group;
}

/* Without a key, only the last few stack groups are looked at. Returns a new one's id, too. */
static uint32_t find_near_group(struct stack_groups *stack_groups, const struct stack_group *wanted)
{
	size_t count = stack_groups->items.count;
	for (size_t id = count; !stack_groups->plan->paths && id && count - id < NEAR_GROUPS; id--) {
		const struct stack_group *near = &stack_groups->items.items[id - 1];
		if (near->own_class == wanted->own_class && near->bucket_class == wanted->bucket_class &&
		    near->event == wanted->event)
			return id - 1;
	}
	key_table_append(&stack_groups->sums, NULL);
	return count;
}

static void stack_group_buckets(struct grouper *grouper, const uint32_t *buckets, size_t count)
{
	struct stack_groups *stack_groups = grouper->stack_groups;
	const struct profile *profile = grouper->context->profile;
	struct stack_group batch[KEY_BATCH];
	uint64_t keys[KEY_BATCH][GROUP_KEY_WORDS] = {0};
	uint32_t ids[KEY_BATCH];
	for (size_t i = 0; i < count; i++)
		__builtin_prefetch(profile->buckets + buckets[i] * profile->bucket_words);
	for (size_t i = 0; i < count; i++) {
		struct stack_group stack_group = batch[i] = stack_group_of_bucket(grouper, buckets[i]);
		keys[i][0] = (uint64_t)stack_group.bucket_class << 32 | stack_group.own_class;
		keys[i][1] = (uintptr_t)stack_group.path.ids;
		keys[i][2] = stack_group.event;
	}
	if (stack_groups->sums.key_words)
		key_table_add_batch(&stack_groups->sums, keys[0], GROUP_KEY_WORDS, count, ids);
	for (size_t i = 0; i < count; i++) {
		if (!stack_groups->sums.key_words)
			ids[i] = find_near_group(stack_groups, &batch[i]);
		batch[i].sums = ids[i];
		if (ids[i] == stack_groups->items.count)
			vec_push(&stack_groups->items, batch[i]);
		sums_add_bucket(&grouper->plan->sums, profile, buckets[i],
		                key_table_values(&stack_groups->sums, ids[i]));
	}
}

/* The caller frees the result. */
static struct sort_pair *order_by_location(const struct profile *profile)
{
	struct sort_pair *order = xmalloc_filled_soon(profile->bucket_count, sizeof *order);
	for (size_t bucket = 0; bucket < profile->bucket_count; bucket++)
		order[bucket] = (struct sort_pair){bucket_get(profile, bucket, DIM_LOCATION), bucket};
	sort_pairs(order, profile->bucket_count);
	return order;
}

/* Without paths they go by location, so that the rows, and all that is done for each, follow the
 * order of the symbols in memory. */
static void stack_group_all_buckets(struct grouper *grouper)
{
	const struct profile *profile = grouper->context->profile;
	const bool *hidden = grouper->plan->bucket_hidden;
	bool by_location = !grouper->paths && profile->dimensions & BIT(DIM_LOCATION);
	AUTO_FREE struct sort_pair *order = by_location ? order_by_location(profile) : NULL;
	size_t count = profile->bucket_count;
	struct stack_groups *stack_groups = grouper->stack_groups;
	if (!stack_groups->sums.key_words) {
		size_t likely = grouper->paths ? count : MIN(count, profile->locations.count * 5 / 4);
		key_table_expect(&stack_groups->sums, likely);
		vec_expect(&stack_groups->items, likely);
	}
	for (size_t next = 0; next < count;) {
		uint32_t batch[KEY_BATCH];
		size_t taken = 0;
		for (; next < count && taken < KEY_BATCH; next++) {
			batch[taken] = order ? order[next].value : next;
			taken += !hidden || !hidden[batch[taken]];
		}
		stack_group_buckets(grouper, batch, taken);
	}
}

/* Stack groups of one event and class form a run. Returns its counter. */
static uint64_t *run_of(struct key_table *runs, const struct stack_group *stack_group)
{
	return key_table_at(
	    runs, &(uint64_t){(uint64_t)stack_group->event << 32 | stack_group->bucket_class});
}

static void sort_paths(const struct stack_groups *stack_groups, struct sorted_path *paths,
                       unsigned threads)
{
	AUTO(key_table_free) struct key_table runs = KEY_TABLE(1, 1);
	vec_each (stack_group, &stack_groups->items)
		++*run_of(&runs, stack_group);
	AUTO_FREE struct sort_pair *order = NEW_ARRAY(struct sort_pair, runs.count);
	for (uint32_t id = 0; id < runs.count; id++)
		order[id] = (struct sort_pair){*key_table_key(&runs, id), id};
	sort_pairs(order, runs.count);
	for (size_t i = 0, first = 0; i < runs.count; i++) {
		uint64_t *next = key_table_values(&runs, order[i].value), size = *next;
		*next = first;
		first += size;
	}
	vec_each (stack_group, &stack_groups->items)
		paths[(*run_of(&runs, stack_group))++] =
		    (struct sorted_path){stack_group->path, stack_group - stack_groups->items.items, 0};
	for (size_t i = 0, first = 0; i < runs.count; i++) {
		size_t end = *key_table_values(&runs, order[i].value);
		paths_sort(paths + first, end - first, threads);
		first = end;
	}
}

struct gatherer {
	struct stack_groups *stack_groups;
	const struct stack_group *unsorted;
	const struct sorted_path *paths;
};

/* Leaves each stack group's own counts in `before`, to be added up. */
static void gather(void *context, unsigned worker, size_t batch)
{
	(void)worker;
	const struct gatherer *gatherer = context;
	struct stack_groups *stack_groups = gatherer->stack_groups;
	const struct sorted_path *paths = gatherer->paths;
	struct stack_group *items = stack_groups->items.items;
	size_t first = batch * STACK_BATCH, end = MIN(first + STACK_BATCH, stack_groups->items.count);
	for (size_t i = first; i < end; i++) {
		__builtin_prefetch(&gatherer->unsorted[paths[MIN(i + PREFETCH_DISTANCE, end - 1)].id]);
		items[i] = gatherer->unsorted[paths[i].id];
		items[i].shared = paths[i].shared;
		__builtin_prefetch(stack_group_sums(stack_groups, &items[i]));
	}
	for (size_t i = first; i < end; i++) {
		const uint64_t *sums = stack_group_sums(stack_groups, &items[i]);
		stack_groups->before[i + 1] = (struct counts){sums[SUM_SAMPLES], sums[SUM_PERIOD]};
	}
}

static void sort_stack_groups(struct stack_groups *stack_groups, unsigned threads)
{
	size_t count = stack_groups->items.count;
	AUTO_FREE struct sorted_path *paths = xmalloc_filled_soon(count, sizeof *paths);
	sort_paths(stack_groups, paths, threads);
	AUTO_FREE struct stack_group *unsorted = stack_groups->items.items;
	stack_groups->items.items = xmalloc_filled_soon(count, sizeof *unsorted);
	stack_groups->items.capacity = count;
	stack_groups->before = xmalloc_filled_soon(count + 1, sizeof(struct counts));
	parallel_each(threads, (count + STACK_BATCH - 1) / STACK_BATCH, gather,
	              &(struct gatherer){stack_groups, unsorted, paths});
	stack_groups->before[0] = (struct counts){0};
	for (size_t i = 0; i < count; i++)
		counts_add(&stack_groups->before[i + 1], stack_groups->before[i]);
}

void stack_groups_build(struct stack_groups *stack_groups, const struct stack_group_plan *plan,
                        struct key_context *context)
{
	const struct profile *profile = context->profile;
	struct runtime *runtime = profile->session->runtime;
	struct grouper grouper = {.stack_groups = stack_groups, .plan = plan, .context = context};
	vec_each (key, &plan->keys) {
		sort_key_vec *kind =
		    (*key)->traits & KEY_OF_FRAMES ? &grouper.frame_keys : &grouper.bucket_keys;
		vec_push(kind, *key);
	}
	grouper.words = NEW_ARRAY(uint64_t, 1 + 2 * plan->keys.count);
	/* Stacks that are by function already seldom leave anything to merge, so no key is kept. */
	uint32_t key_words = plan->spends_stacks ? 0 : GROUP_KEY_WORDS;
	*stack_groups = (struct stack_groups){
	    .plan = plan,
	    .bucket_classes.table = KEY_TABLE(1 + 2 * grouper.bucket_keys.count, 0),
	    .frame_classes.table = KEY_TABLE(2 * grouper.frame_keys.count, 0),
	    .sums = KEY_TABLE(key_words, plan->sums.words)};
	progress_begin(runtime, "Grouping", 0);
	classify_frames(&grouper);
	if (plan->paths) {
		choose_stand_ins(&grouper);
		grouper.paths = xmalloc_filled_soon(profile->stacks.count, sizeof(struct path));
		vec_resize(&stack_groups->path_storage, runtime->threads);
		parallel_each(runtime->threads, (profile->stacks.count + STACK_BATCH - 1) / STACK_BATCH,
		              make_paths, &grouper);
	}
	stack_group_all_buckets(&grouper);
	key_table_seal(&stack_groups->sums);
	key_table_seal(&stack_groups->frame_classes.table);
	free(grouper.paths);
	if (plan->paths)
		sort_stack_groups(stack_groups, runtime->threads);
	vec_free(&grouper.bucket_keys);
	vec_free(&grouper.frame_keys);
	free(grouper.words);
	free(grouper.stand_ins);
}

static void classes_free(struct classes *classes)
{
	key_table_free(&classes->table);
	vec_free(&classes->examples);
}

void stack_groups_free(struct stack_groups *stack_groups)
{
	classes_free(&stack_groups->bucket_classes);
	classes_free(&stack_groups->frame_classes);
	free(stack_groups->class_of_frame);
	free(stack_groups->node_of_frame);
	vec_free(&stack_groups->items);
	free(stack_groups->before);
	key_table_free(&stack_groups->sums);
	vec_each (storage, &stack_groups->path_storage)
		interner_free(storage);
	vec_free(&stack_groups->path_storage);
	*stack_groups = (struct stack_groups){0};
}

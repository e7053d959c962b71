#include "query/rows/stack_groups.h"

#include "base/parallel.h"
#include "base/sort.h"

enum {
	STACK_BATCH = 2048,
	BUNDLE_KEY_WORDS = 3,
	PREFETCH_DISTANCE = 16,
};

struct bundler {
	struct bundles *bundles;
	const struct bundle_plan *plan;
	struct key_context *context;
	sort_key_vec site_keys, place_keys;
	uint64_t *words;
	size_t most_frames;  /* of one location */
	uint32_t *stand_ins; /* by place */
	struct path *paths;  /* by stack */
};

static uint32_t classify(struct bundler *bundler, struct classes *classes, const sort_key_vec *keys,
                         size_t first_word, struct subject subject, uint32_t example)
{
	for (size_t i = 0; i < keys->count; i++) {
		struct key_value value = sort_key_value(bundler->context, keys->items[i], subject);
		bundler->words[first_word + 2 * i] = value.high;
		bundler->words[first_word + 2 * i + 1] = value.low;
	}
	if (classes->table.count && key_table_has_key(&classes->table, classes->last, bundler->words))
		return classes->last;
	classes->last = key_table_add(&classes->table, bundler->words);
	if (classes->last == classes->examples.count)
		vec_push(&classes->examples, example);
	return classes->last;
}

static void classify_places(struct bundler *bundler)
{
	struct bundles *bundles = bundler->bundles;
	const bool *hidden = bundler->plan->place_hidden;
	size_t count = bundler->context->places->count;
	bundles->class_of_place = NEW_ARRAY(uint32_t, count);
	for (uint32_t place = 0; place < count; place++)
		bundles->class_of_place[place] =
		    hidden && hidden[place]
		        ? NO_ID
		        : classify(bundler, &bundles->place_classes, &bundler->place_keys, 0,
		                   (struct subject){.place = place}, place);
	if (!bundler->place_keys.count)
		classify(bundler, &bundles->place_classes, &bundler->place_keys, 0, (struct subject){0},
		         NO_ID);
}

static uint32_t find_node(struct bundler *bundler, struct key_table *nodes, uint32_t place)
{
	static const struct sort_key of_frames = {.traits = KEY_OF_FRAMES};
	struct key_context *context = bundler->context;
	struct subject subject = {.place = place};
	struct key_value code = function_value(context, &of_frames, subject), line = {0};
	if (bundler->plan->node_kind == NODE_ADDRESS)
		code = address_value(context, &of_frames, subject);
	if (bundler->plan->node_kind != NODE_FUNCTION &&
	    place_detail(context->places, place).position.file)
		line = line_value(context, &of_frames, subject);
	return key_table_add(nodes, (uint64_t[]){code.high, code.low, line.high, line.low});
}

/* Gives each place its node, and a place that stands for all of the same node and class. */
static void choose_stand_ins(struct bundler *bundler)
{
	struct bundles *bundles = bundler->bundles;
	const struct places *places = bundler->context->places;
	AUTO(key_table_free) struct key_table nodes = KEY_TABLE(4, 0), kinds = KEY_TABLE(1, 1);
	bundles->node_of_place = NEW_ARRAY(uint32_t, places->count);
	bundler->stand_ins = NEW_ARRAY(uint32_t, places->count);
	for (uint32_t location = 0; location < places->profile->locations.count; location++)
		bundler->most_frames = MAX(bundler->most_frames, location_frames(places, location).count);
	for (uint32_t place = 0; place < places->count; place++) {
		uint64_t node = bundles->node_of_place[place] = find_node(bundler, &nodes, place);
		uint64_t *first =
		    key_table_at(&kinds, &(uint64_t){node << 32 | bundles->class_of_place[place]});
		if (!*first)
			*first = place + 1;
		/* Frames of a branch history differ in details that call trees add up. */
		bundler->stand_ins[place] = places->profile->branch_details ? place : *first - 1;
		if (bundler->plan->hide_unresolved && !place_location(places, place)->symbol)
			bundler->stand_ins[place] = NO_ID;
	}
}

/* `room` must hold the longest path that so many locations can make. */
static struct path spell_out(const struct bundler *bundler, struct location_list stack,
                             uint32_t *room)
{
	const struct id_range *frames = bundler->context->places->frames;
	const uint32_t *stand_ins = bundler->stand_ins;
	bool backwards = bundler->plan->caller_first;
	ptrdiff_t step = backwards ? -1 : 1,
	          first = backwards ? (ptrdiff_t)(stack.count * bundler->most_frames) - 1 : 0;
	ptrdiff_t at = first;
	for (size_t i = 0; i < stack.count; i++) {
		struct id_range range = frames ? frames[stack.ids[i]] : (struct id_range){stack.ids[i], 1};
		for (uint32_t place = range.first; place < range.first + range.count; place++) {
			room[at] = stand_ins[place];
			at += stand_ins[place] == NO_ID ? 0 : step;
		}
	}
	return backwards ? (struct path){room + (at + 1), first - at} : (struct path){room, at};
}

static void make_paths(void *context, unsigned worker, size_t batch)
{
	struct bundler *bundler = context;
	const struct profile *profile = bundler->context->profile;
	struct interner *storage = &bundler->bundles->path_storage.items[worker];
	AUTO_VEC u32_vec room = {0};
	for (size_t id = batch * STACK_BATCH;
	     id < MIN((batch + 1) * STACK_BATCH, profile->stacks.count); id++) {
		struct location_list stack = profile_stack(profile, id);
		vec_reserve(&room, stack.count * bundler->most_frames);
		struct path path = spell_out(bundler, stack, room.items);
		if (bundler->plan->spends_stacks && path.count <= stack.count) {
			path.places =
			    memcpy((uint32_t *)stack.ids, path.places, path.count * sizeof *path.places);
			bundler->paths[id] = path;
			continue;
		}
		uint32_t stored = interner_add(storage, path.places, path.count * sizeof *path.places);
		bundler->paths[id] =
		    (struct path){(const uint32_t *)storage->entries.items[stored].data, path.count};
	}
}

static struct bundle bundle_of_site(struct bundler *bundler, uint32_t site)
{
	struct bundles *bundles = bundler->bundles;
	const struct profile *profile = bundler->context->profile;
	struct bundle bundle = {.event = site_get(profile, site, DIM_EVENT)};
	bundler->words[0] = bundler->plan->table_of_event[bundle.event];
	bundle.site_class = classify(bundler, &bundles->site_classes, &bundler->site_keys, 1,
	                             (struct subject){.site = site}, site);
	if (profile->dimensions & BIT(DIM_LOCATION))
		bundle.own_class = bundles->class_of_place[site_get(profile, site, DIM_LOCATION)];
	if (bundler->paths)
		bundle.path = bundler->paths[site_get(profile, site, DIM_STACK)];
	return bundle;
}

static void bundle_sites(struct bundler *bundler, const struct sort_pair *sites, size_t count)
{
	struct bundles *bundles = bundler->bundles;
	const struct profile *profile = bundler->context->profile;
	struct bundle batch[KEY_BATCH];
	uint64_t keys[KEY_BATCH][BUNDLE_KEY_WORDS];
	uint32_t ids[KEY_BATCH];
	for (size_t i = 0; i < count; i++)
		__builtin_prefetch(profile->sites + sites[i].value * profile->site_words);
	for (size_t i = 0; i < count; i++) {
		struct bundle bundle = batch[i] = bundle_of_site(bundler, sites[i].value);
		keys[i][0] = (uint64_t)bundle.site_class << 32 | bundle.own_class;
		keys[i][1] = (uintptr_t)bundle.path.places;
		keys[i][2] = bundle.event;
	}
	if (bundles->sums.key_words)
		key_table_add_batch(&bundles->sums, keys[0], BUNDLE_KEY_WORDS, count, ids);
	for (size_t i = 0; i < count; i++) {
		if (!bundles->sums.key_words) {
			ids[i] = bundles->sums.count;
			key_table_append(&bundles->sums, keys[i]);
		}
		batch[i].sums = ids[i];
		if (ids[i] == bundles->items.count)
			vec_push(&bundles->items, batch[i]);
		sums_add_site(&bundler->plan->sums, profile, sites[i].value,
		              key_table_values(&bundles->sums, ids[i]));
	}
}

/* Without paths they go by location, so that the rows, and all that is done for each, follow the
 * order of the symbols in memory. */
static void bundle_all_sites(struct bundler *bundler)
{
	const struct profile *profile = bundler->context->profile;
	const bool *hidden = bundler->plan->site_hidden;
	bool by_location = !bundler->paths && profile->dimensions & BIT(DIM_LOCATION);
	AUTO_FREE struct sort_pair *sites = xmalloc_filled_soon(profile->site_count, sizeof *sites);
	size_t count = 0;
	for (size_t site = 0; site < profile->site_count; site++)
		if (!hidden || !hidden[site])
			sites[count++] =
			    (struct sort_pair){by_location ? site_get(profile, site, DIM_LOCATION) : 0, site};
	sort_pairs(sites, count);
	for (size_t first = 0; first < count; first += KEY_BATCH)
		bundle_sites(bundler, sites + first, MIN(count - first, KEY_BATCH));
}

static void sort_bundles(struct bundles *bundles, unsigned threads)
{
	size_t count = bundles->items.count;
	AUTO_FREE struct bundle *unsorted = bundles->items.items;
	AUTO_FREE struct sort_pair *order = xmalloc_filled_soon(count, sizeof *order);
	AUTO_FREE struct sorted_path *paths = xmalloc_filled_soon(count, sizeof *paths);
	for (size_t i = 0; i < count; i++)
		order[i] =
		    (struct sort_pair){(uint64_t)unsorted[i].event << 32 | unsorted[i].site_class, i};
	sort_pairs(order, count);
	for (size_t i = 0, first = 0; i < count; i++) {
		paths[i] = (struct sorted_path){unsorted[order[i].value].path, order[i].value, 0};
		if (i + 1 == count || order[i + 1].key != order[i].key) {
			paths_sort(paths + first, i + 1 - first, threads);
			first = i + 1;
		}
	}
	bundles->items.items = xmalloc_filled_soon(count, sizeof *unsorted);
	bundles->items.capacity = count;
	bundles->before = NEW_ARRAY(struct counts, count + 1);
	for (size_t i = 0; i < count; i++) {
		__builtin_prefetch(&unsorted[paths[MIN(i + PREFETCH_DISTANCE, count - 1)].id]);
		bundles->items.items[i] = unsorted[paths[i].id];
		bundles->items.items[i].shared = paths[i].shared;
	}
	for (size_t i = 0; i < count; i++) {
		const struct bundle *items = bundles->items.items;
		__builtin_prefetch(bundle_sums(bundles, &items[MIN(i + PREFETCH_DISTANCE, count - 1)]));
		const uint64_t *sums = bundle_sums(bundles, &items[i]);
		bundles->before[i + 1] = bundles->before[i];
		counts_add(&bundles->before[i + 1], (struct counts){sums[SUM_SAMPLES], sums[SUM_PERIOD]});
	}
}

void bundles_build(struct bundles *bundles, const struct bundle_plan *plan,
                   struct key_context *context)
{
	const struct profile *profile = context->profile;
	struct runtime *runtime = profile->session->runtime;
	struct bundler bundler = {.bundles = bundles, .plan = plan, .context = context};
	vec_each (key, &plan->keys) {
		sort_key_vec *kind =
		    (*key)->traits & KEY_OF_FRAMES ? &bundler.place_keys : &bundler.site_keys;
		vec_push(kind, *key);
	}
	bundler.words = NEW_ARRAY(uint64_t, 1 + 2 * plan->keys.count);
	/* Stacks that are by function already seldom leave anything to merge, so no key is kept. */
	uint32_t key_words = plan->paths && plan->spends_stacks ? 0 : BUNDLE_KEY_WORDS;
	*bundles = (struct bundles){.plan = plan,
	                            .site_classes.table = KEY_TABLE(1 + 2 * bundler.site_keys.count, 0),
	                            .place_classes.table = KEY_TABLE(2 * bundler.place_keys.count, 0),
	                            .sums = KEY_TABLE(key_words, plan->sums.words)};
	progress_begin(runtime, "Grouping", 0);
	classify_places(&bundler);
	if (plan->paths) {
		choose_stand_ins(&bundler);
		bundler.paths = NEW_ARRAY(struct path, profile->stacks.count);
		vec_resize(&bundles->path_storage, runtime->threads);
		parallel_each(runtime->threads, (profile->stacks.count + STACK_BATCH - 1) / STACK_BATCH,
		              make_paths, &bundler);
	}
	bundle_all_sites(&bundler);
	key_table_seal(&bundles->sums);
	key_table_seal(&bundles->place_classes.table);
	if (plan->paths)
		sort_bundles(bundles, runtime->threads);
	vec_free(&bundler.site_keys);
	vec_free(&bundler.place_keys);
	free(bundler.words);
	free(bundler.stand_ins);
	free(bundler.paths);
}

static void classes_free(struct classes *classes)
{
	key_table_free(&classes->table);
	vec_free(&classes->examples);
}

void bundles_free(struct bundles *bundles)
{
	classes_free(&bundles->site_classes);
	classes_free(&bundles->place_classes);
	free(bundles->class_of_place);
	free(bundles->node_of_place);
	vec_free(&bundles->items);
	free(bundles->before);
	key_table_free(&bundles->sums);
	vec_each (storage, &bundles->path_storage)
		interner_free(storage);
	vec_free(&bundles->path_storage);
	*bundles = (struct bundles){0};
}

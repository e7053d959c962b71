#include "query/bundles.h"

#include "base/parallel.h"

enum {
	STACK_BATCH = 2048
};

struct bundler {
	struct bundles *bundles;
	const struct bundle_plan *plan;
	struct key_context *context;
	sort_key_vec site_keys, place_keys;
	uint64_t *words;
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
	uint32_t id = key_table_add(&classes->table, bundler->words);
	if (id == classes->examples.count)
		vec_push(&classes->examples, example);
	return id;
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

static void make_paths(void *context, unsigned worker, size_t batch)
{
	struct bundler *bundler = context;
	const struct profile *profile = bundler->context->profile;
	struct interner *storage = &bundler->bundles->path_storage.items[worker];
	AUTO_VEC u32_vec path = {0};
	for (size_t id = batch * STACK_BATCH;
	     id < MIN((batch + 1) * STACK_BATCH, profile->stacks.count); id++) {
		struct location_list stack = profile_stack(profile, id);
		path.count = 0;
		for (size_t i = 0; i < stack.count; i++) {
			struct id_range frames = location_frames(bundler->context->places, stack.ids[i]);
			for (uint32_t place = frames.first; place < frames.first + frames.count; place++)
				if (LIKELY(bundler->stand_ins[place] != NO_ID))
					vec_push(&path, bundler->stand_ins[place]);
		}
		for (size_t i = 0; bundler->plan->caller_first && i < path.count / 2; i++) {
			uint32_t inner = path.items[i];
			path.items[i] = path.items[path.count - 1 - i];
			path.items[path.count - 1 - i] = inner;
		}
		uint32_t stored = interner_add(storage, path.items, path.count * sizeof *path.items);
		bundler->paths[id] =
		    (struct path){(const uint32_t *)storage->entries.items[stored].data, path.count};
	}
}

static void bundle_site(struct bundler *bundler, uint32_t site)
{
	struct bundles *bundles = bundler->bundles;
	const struct profile *profile = bundler->context->profile;
	struct bundle bundle = {.event = site_get(profile, site, DIM_EVENT), .place = NO_ID};
	bundler->words[0] = bundler->plan->table_of_event[bundle.event];
	bundle.site_class = classify(bundler, &bundles->site_classes, &bundler->site_keys, 1,
	                             (struct subject){.site = site}, site);
	if (profile->dimensions & BIT(DIM_LOCATION))
		bundle.place = site_get(profile, site, DIM_LOCATION);
	if (bundler->paths)
		bundle.path = bundler->paths[site_get(profile, site, DIM_STACK)];
	uint64_t key[] = {(uint64_t)bundle.site_class << 32 | bundle_own_class(bundles, &bundle),
	                  bundle.event, (uintptr_t)bundle.path.places};
	uint32_t id = key_table_add(&bundles->sums, key);
	if (id == bundles->items.count)
		vec_push(&bundles->items, bundle);
	sums_add_site(&bundler->plan->sums, profile, site, key_table_values(&bundles->sums, id));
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
	*bundles = (struct bundles){.plan = plan,
	                            .site_classes.table = KEY_TABLE(1 + 2 * bundler.site_keys.count, 0),
	                            .place_classes.table = KEY_TABLE(2 * bundler.place_keys.count, 0),
	                            .sums = KEY_TABLE(3, plan->sums.words)};
	progress_begin(runtime, "Grouping", 0);
	classify_places(&bundler);
	if (plan->paths) {
		choose_stand_ins(&bundler);
		bundler.paths = NEW_ARRAY(struct path, profile->stacks.count);
		vec_resize(&bundles->path_storage, runtime->threads);
		parallel_each(runtime->threads, (profile->stacks.count + STACK_BATCH - 1) / STACK_BATCH,
		              make_paths, &bundler);
	}
	for (size_t site = 0; site < profile->site_count; site++)
		if (!plan->site_hidden || !plan->site_hidden[site])
			bundle_site(&bundler, site);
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
	key_table_free(&bundles->sums);
	vec_each (storage, &bundles->path_storage)
		interner_free(storage);
	vec_free(&bundles->path_storage);
	*bundles = (struct bundles){0};
}

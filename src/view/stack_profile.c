/* From a report's sites to distinct stacks of frames, threads and weights. */
#include "view/stack_profile.h"

#include "base/parallel.h"
#include "base/sort.h"
#include "view/stack_frames.h"

enum {
	CHAIN_BATCH = 2048
};

struct builder {
	struct stack_profile *profile;
	const struct report *report;
	struct key_table chains;  /* a sample's own location << 32 | its recorded stack, or NO_ID */
	struct key_table threads; /* DIM_THREAD, DIM_COMM */
	bool *used;               /* by location */
	uint32_t *frame_of_place;
};

static struct report_options scan_options(const struct report_options *given,
                                          const struct stack_shape *shape)
{
	struct report_options options = *given;
	options.sort = shape->frames >= FRAMES_BY_LINE ? "srcline" : "sym";
	options.fields = NULL;
	options.unit = given->unit == UNIT_BRANCH ? UNIT_SAMPLE : given->unit;
	options.children = options.only_rows = options.own_inlines = true;
	options.latency_first = options.total_cycles = options.show_modes = false;
	options.graph.layout = GRAPH_NONE;
	options.merges_unnamed = shape->merge_unnamed;
	options.time_quantum = shape->time_quantum;
	options.more_dimensions = (shape->time_quantum ? BIT(DIM_TIME) : 0) |
	                          (shape->threads >= THREADS_BY_COMM ? BIT(DIM_COMM) : 0) |
	                          (shape->threads >= THREADS_BY_PID ? BIT(DIM_THREAD) : 0);
	return options;
}

static uint32_t add_thread(struct builder *builder, size_t site)
{
	const struct profile *sites = &builder->report->profile;
	enum thread_detail detail = builder->profile->shape.threads;
	uint64_t key[] = {UINT64_MAX, NO_ID};
	if (detail >= THREADS_BY_PID)
		key[0] = site_get(sites, site, DIM_THREAD) | (detail == THREADS_BY_PID ? UINT32_MAX : 0);
	if (detail >= THREADS_BY_COMM)
		key[1] = site_get(sites, site, DIM_COMM);
	return key_table_add(&builder->threads, key);
}

/* The weights' stacks and threads are ids in the builder's tables, until those are sorted. */
static void take_sites(struct builder *builder)
{
	struct stack_profile *profile = builder->profile;
	const struct profile *sites = &builder->report->profile;
	AUTO_FREE bool *hidden_sites = selection_hidden_keys(builder->report->options.selection, sites);
	AUTO_FREE bool *hidden_places = report_hidden_places(builder->report);
	for (size_t event = 0; event < session_event_count(profile->session); event++)
		profile->totals[event].all = sites->totals[event].all;
	vec_reserve(&profile->weights, sites->site_count);
	for (size_t site = 0; site < sites->site_count; site++) {
		uint64_t own = site_get(sites, site, DIM_LOCATION);
		if ((hidden_sites && hidden_sites[site]) || (hidden_places && hidden_places[own]))
			continue;
		uint64_t chain = own << 32 | site_get_or(sites, site, DIM_STACK, NO_ID);
		struct stack_weight weight = {.event = site_get(sites, site, DIM_EVENT),
		                              .thread = add_thread(builder, site),
		                              .stack = key_table_add(&builder->chains, &chain),
		                              .tag = site_get_or(sites, site, DIM_TAG, 0),
		                              .time = site_get_or(sites, site, DIM_TIME, 0),
		                              .counts = site_counts(sites, site)};
		counts_add(&profile->totals[weight.event].shown, weight.counts);
		vec_push(&profile->weights, weight);
	}
	key_table_seal(&builder->chains);
}

struct chain {
	uint32_t own;
	struct location_list callers;
};

/*
 * A recorded stack mostly starts at the sample's own address. With a precise event it may start a
 * little later, and if only its user part was kept, somewhere else.
 */
static struct chain chain_at(const struct builder *builder, uint32_t id)
{
	const struct profile *sites = &builder->report->profile;
	uint64_t word = *key_table_key(&builder->chains, id);
	struct chain chain = {.own = word >> 32};
	if ((uint32_t)word != NO_ID)
		chain.callers = profile_stack(sites, word);
	if (!chain.callers.count)
		return chain;
	const struct location *own = &sites->locations.items[chain.own];
	const struct location *first = &sites->locations.items[chain.callers.ids[0]];
	if (own->image == first->image && own->symbol == first->symbol)
		chain.callers = (struct location_list){chain.callers.ids + 1, chain.callers.count - 1};
	return chain;
}

static void mark_used_locations(struct builder *builder)
{
	const struct report *report = builder->report;
	bool *used = builder->used = NEW_ARRAY(bool, report->profile.locations.count);
	for (uint32_t id = 0; id < builder->chains.count; id++) {
		struct chain chain = chain_at(builder, id);
		used[chain.own] = true;
		for (size_t i = 0; i < chain.callers.count; i++)
			used[chain.callers.ids[i]] = true;
	}
	for (size_t id = 0;
	     report->options.selection->hide_unresolved && id < report->profile.locations.count; id++)
		used[id] &= report->profile.locations.items[id].symbol != NULL;
}

static inline void add_frames(const struct builder *builder, uint32_t location, u32_vec *frames)
{
	struct id_range range = location_frames(&builder->report->places, location);
	for (uint32_t left = builder->used[location] ? range.count : 0; left; left--)
		vec_push(frames, builder->frame_of_place[range.first + left - 1]);
}

static void spell_out_chains(void *context, unsigned worker, size_t batch)
{
	const struct builder *builder = context;
	struct stack_profile *profile = builder->profile;
	AUTO_VEC u32_vec frames = {0};
	for (size_t id = batch * CHAIN_BATCH;
	     id < MIN((batch + 1) * CHAIN_BATCH, builder->chains.count); id++) {
		struct chain chain = chain_at(builder, id);
		frames.count = 0;
		for (size_t left = chain.callers.count; left; left--)
			add_frames(builder, chain.callers.ids[left - 1], &frames);
		add_frames(builder, chain.own, &frames);
		const uint32_t *copy = arena_copy(&profile->storage.items[worker], frames.items,
		                                  frames.count * sizeof *frames.items);
		profile->stacks.items[id] = (struct sorted_path){{copy, frames.count}, id, 0};
	}
}

static void list_stacks(struct builder *builder)
{
	struct stack_profile *profile = builder->profile;
	unsigned threads = profile->session->runtime->threads;
	size_t count = builder->chains.count;
	vec_resize(&profile->stacks, count);
	parallel_each(threads, (count + CHAIN_BATCH - 1) / CHAIN_BATCH, spell_out_chains, builder);
	paths_sort(profile->stacks.items, count, threads);
	AUTO_FREE uint32_t *stack_of_chain = NEW_ARRAY(uint32_t, count);
	size_t distinct = 0;
	for (size_t i = 0; i < count; i++) {
		struct sorted_path stack = profile->stacks.items[i];
		if (stack.shared < stack.path.count) {
			profile->stacks.items[distinct] =
			    (struct sorted_path){stack.path, distinct, stack.shared};
			distinct++;
		}
		stack_of_chain[stack.id] = distinct - 1;
	}
	profile->stacks.count = distinct;
	vec_each (weight, &profile->weights)
		weight->stack = stack_of_chain[weight->stack];
}

static struct stack_thread thread_at(const struct builder *builder, uint32_t id)
{
	const uint64_t *key = key_table_key(&builder->threads, id);
	return (struct stack_thread){key[0] >> 32, (int32_t)key[0],
	                             key[1] == NO_ID ? ""
	                                             : profile_comm(&builder->report->profile, key[1])};
}

static int compare_threads(const void *left, const void *right, void *builder)
{
	struct stack_thread a = thread_at(builder, *(const uint32_t *)left);
	struct stack_thread b = thread_at(builder, *(const uint32_t *)right);
	return COMPARE(a.pid, b.pid) ?: COMPARE(a.tid, b.tid) ?: strcmp(a.comm, b.comm);
}

static void list_threads(struct builder *builder)
{
	struct stack_profile *profile = builder->profile;
	AUTO_VEC u32_vec order = {0};
	for (uint32_t id = 0; id < builder->threads.count; id++)
		vec_push(&order, id);
	vec_sort_with(&order, compare_threads, builder);
	AUTO_FREE uint32_t *new_ids = NEW_ARRAY(uint32_t, order.count);
	vec_each (id, &order) {
		struct stack_thread thread = thread_at(builder, *id);
		thread.comm = arena_strdup(profile->storage.items, thread.comm);
		new_ids[*id] = profile->threads.count;
		vec_push(&profile->threads, thread);
	}
	vec_each (weight, &profile->weights)
		weight->thread = new_ids[weight->thread];
}

enum {
	WEIGHT_KEY_WORDS = 3
};

/* The least significant word first. */
static uint64_t weight_key(const struct stack_weight *weight, unsigned word)
{
	return word == 0   ? (uint64_t)weight->tag << 32 | weight->stack
	       : word == 1 ? weight->time
	                   : (uint64_t)weight->event << 32 | weight->thread;
}

static void merge_weights(struct stack_profile *profile)
{
	size_t count = profile->weights.count;
	AUTO_FREE struct stack_weight *unsorted = profile->weights.items;
	AUTO_FREE struct sort_pair *order = xmalloc_filled_soon(count, sizeof *order);
	for (unsigned word = 0; word < WEIGHT_KEY_WORDS; word++) {
		if (word == 1 && !profile->shape.time_quantum)
			continue;
		for (size_t i = 0; i < count; i++) {
			size_t id = word ? order[i].value : i;
			order[i] = (struct sort_pair){weight_key(&unsorted[id], word), id};
		}
		sort_pairs(order, count);
	}
	struct stack_weight *merged = xmalloc_filled_soon(count, sizeof *merged);
	size_t distinct = 0;
	for (size_t i = 0; i < count; i++) {
		const struct stack_weight *weight = &unsorted[order[i].value];
		if (distinct &&
		    !memcmp(&merged[distinct - 1], weight, offsetof(struct stack_weight, counts)))
			counts_add(&merged[distinct - 1].counts, weight->counts);
		else
			merged[distinct++] = *weight;
	}
	profile->weights.items = merged;
	profile->weights.count = distinct;
	profile->weights.capacity = count;
}

struct error *stack_profile_build(struct stack_profile *profile, struct session *session,
                                  const struct report_options *options,
                                  const struct stack_shape *shape)
{
	*profile = (struct stack_profile){.session = session, .shape = *shape};
	profile->totals = NEW_ARRAY(struct event_totals, session_event_count(session));
	vec_resize(&profile->storage, session->runtime->threads);
	struct report_options own = scan_options(options, shape);
	AUTO(report_free) struct report report = {0};
	TRY(report_scan(&report, session, &own));
	progress_begin(session->runtime, "Grouping", 0);
	struct builder builder = {.profile = profile,
	                          .report = &report,
	                          .chains = KEY_TABLE(1, 0),
	                          .threads = KEY_TABLE(2, 0)};
	take_sites(&builder);
	mark_used_locations(&builder);
	builder.frame_of_place = stack_frames_build(profile, &report.places, builder.used);
	list_stacks(&builder);
	list_threads(&builder);
	key_table_free(&builder.chains);
	key_table_free(&builder.threads);
	free(builder.used);
	free(builder.frame_of_place);
	report_free(&report);
	merge_weights(profile);
	return NULL;
}

void stack_profile_free(struct stack_profile *profile)
{
	vec_free(&profile->binaries);
	vec_free(&profile->functions);
	vec_free(&profile->frames);
	vec_free(&profile->threads);
	vec_free(&profile->stacks);
	vec_free(&profile->weights);
	free(profile->totals);
	vec_each (arena, &profile->storage)
		arena_free(arena);
	vec_free(&profile->storage);
	*profile = (struct stack_profile){0};
}

void stack_tree_build(struct stack_tree *tree, const struct stack_profile *profile)
{
	*tree = (struct stack_tree){0};
	AUTO_VEC u32_vec open = {0}; /* the nodes of the last stack */
	vec_each (stack, &profile->stacks) {
		vec_resize(&open, stack->path.count);
		for (size_t depth = stack->shared; depth < stack->path.count; depth++) {
			open.items[depth] = tree->nodes.count;
			vec_push(&tree->nodes, (struct stack_node){depth ? open.items[depth - 1] : NO_ID,
			                                           stack->path.places[depth]});
		}
		vec_push(&tree->node_of_stack, *vec_last(&open));
	}
}

void stack_tree_free(struct stack_tree *tree)
{
	vec_free(&tree->nodes);
	vec_free(&tree->node_of_stack);
}

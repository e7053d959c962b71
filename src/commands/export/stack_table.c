/* Turns a scan's buckets into tables of named frames, distinct stacks, threads and weights. */
#include "commands/export/stack_table.h"

#include "base/parallel.h"
#include "base/text.h"
#include "base/word_sort.h"
#include "image/search/files.h"

#include <inttypes.h>

enum {
	NAMING_BATCH = 256,
	CHAIN_BATCH = 2048,
	WEIGHT_KEY_WORDS = 3,
};

/* A function or a frame of the table before the sorting, with its id until then. */
struct draft {
	struct stack_function function;
	struct stack_frame frame;
	uint64_t start; /* of a function */
	uint32_t frame_id, id;
};

typedef VEC(struct draft) draft_vec;

struct namer {
	struct stack_table *table;
	const struct logical_frames *logical_frames;
	u32_vec used; /* frames */
	uint32_t *binary_of_image, *id_of_frame;
	draft_vec drafts;
};

static int compare_binaries(const void *left, const void *right)
{
	const struct stack_binary *a = left, *b = right;
	int order = strcmp(a->name, b->name);
	order = order ?: memcmp(a->build_id.bytes, b->build_id.bytes, BUILD_ID_MAX);
	return order || a->build_id.size ? order : strcmp(a->path, b->path);
}

static int compare_images(const void *left, const void *right, void *binaries)
{
	uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;
	const struct stack_binary *of_image = binaries;
	return compare_binaries(&of_image[a], &of_image[b]) ?: COMPARE(a, b);
}

/* One binary is several images if it was mapped from several paths or mounts. */
static void list_binaries(struct namer *namer)
{
	struct stack_table *table = namer->table;
	AUTO_FREE struct stack_binary *of_image =
	    NEW_ARRAY(struct stack_binary, image_set_count(table->session->images));
	AUTO_VEC u32_vec images = {0};
	vec_each (frame_id, &namer->used) {
		const struct location *location = frame_location(namer->logical_frames, *frame_id);
		struct image *image = location->image;
		if (!image || of_image[location->image_id].image)
			continue;
		of_image[location->image_id] = (struct stack_binary){
		    image, image_short_name(image), image_long_name(image), image_build_id(image)};
		vec_push(&images, location->image_id);
	}
	vec_sort_with(&images, compare_images, of_image);
	vec_each (image, &images) {
		if (!table->binaries.count ||
		    compare_binaries(vec_last(&table->binaries), &of_image[*image]))
			vec_push(&table->binaries, of_image[*image]);
		namer->binary_of_image[*image] = table->binaries.count - 1;
	}
}

static void draft_functions(struct namer *namer)
{
	const struct logical_frames *logical_frames = namer->logical_frames;
	AUTO(key_table_free) struct key_table known = KEY_TABLE(3, 0);
	AUTO(interner_free) struct interner inner_names = {0};
	vec_each (frame_id, &namer->used) {
		const struct location *location = frame_location(logical_frames, *frame_id);
		struct stack_function function = {
		    .image = location->image,
		    .symbol = location->symbol,
		    .binary = location->image ? namer->binary_of_image[location->image_id] : NO_ID,
		    .call = logical_frame(logical_frames, *frame_id).inlined,
		    .mode = location->mode,
		    .is_inlined = logical_frame(logical_frames, *frame_id).inlined};
		uint64_t start = location->symbol                    ? location->symbol->start
		                 : namer->table->shape.merge_unnamed ? 0
		                                                     : location->offset;
		function.offset = location->symbol ? 0 : start;
		const char *inner = frame_inner_name(logical_frames, *frame_id);
		uint64_t key[] = {(uint64_t)function.binary << 16 | function.mode << 2 |
		                      function.is_inlined << 1 | !function.symbol,
		                  start, inner ? interner_add_string(&inner_names, inner) : NO_ID};
		uint32_t id = namer->id_of_frame[*frame_id] = key_table_add(&known, key);
		if (id == namer->drafts.count)
			vec_push(&namer->drafts,
			         (struct draft){
			             .function = function, .start = start, .frame_id = *frame_id, .id = id});
	}
}

char *unnamed_code_name(struct image *image)
{
	const char *name = !image                                     ? "[unknown]"
	                   : image_identity(image)->kind == IMAGE_JIT ? "[JIT]"
	                                                              : image_short_name(image);
	return name[0] == '[' ? xstrdup(name) : xasprintf("[%s]", name);
}

static const char *unnamed_name(const struct stack_table *table, const struct draft *draft,
                                struct arena *arena)
{
	if (!table->shape.merge_unnamed)
		return arena_printf(arena, "0x%" PRIx64, draft->start);
	AUTO_FREE char *name = unnamed_code_name(draft->function.image);
	return arena_strdup(arena, name);
}

static uint32_t start_line_of(struct function_ref function)
{
	struct source_function real = {0};
	if (function.inlined)
		return inlined_declaration(function.inlined).line;
	if (function.symbol)
		image_function_at(function.image, function.symbol->start, &real);
	return real.declared.line;
}

static void name_functions(void *context, unsigned worker, size_t batch)
{
	struct namer *namer = context;
	for (size_t i = batch * NAMING_BATCH; i < MIN((batch + 1) * NAMING_BATCH, namer->drafts.count);
	     i++) {
		struct draft *draft = &namer->drafts.items[i];
		struct stack_function *function = &draft->function;
		const char *name = frame_function_name(namer->logical_frames, draft->frame_id);
		struct arena *arena = &namer->table->storage.items[worker];
		/* A name that tells namesakes apart goes with the logical frames. */
		bool is_plain =
		    name == logical_frame_name(namer->logical_frames, draft->frame_id, NAME_PLAIN);
		function->name = !name      ? unnamed_name(namer->table, draft, arena)
		                 : is_plain ? name
		                            : arena_strdup(arena, name);
		struct function_ref ref = logical_frame_function(namer->logical_frames, draft->frame_id);
		function->linkage_name = function_linkage_name(ref);
		if (namer->table->shape.start_lines)
			function->start_line = start_line_of(ref);
	}
}

static int compare_functions(const void *left, const void *right)
{
	const struct draft *a = left, *b = right;
	return strcmp(a->function.name, b->function.name)
	           ?: COMPARE(a->function.binary, b->function.binary)
	           ?: COMPARE(a->function.is_inlined, b->function.is_inlined)
	           ?: COMPARE(a->start, b->start)
	           ?: COMPARE(a->function.mode, b->function.mode)
	           ?: COMPARE(!a->function.symbol, !b->function.symbol);
}

static void renumber_frames(struct namer *namer, const uint32_t *new_ids)
{
	vec_each (frame_id, &namer->used)
		namer->id_of_frame[*frame_id] = new_ids[namer->id_of_frame[*frame_id]];
	namer->drafts.count = 0;
}

/* The name of a stripped function is its address, which says nothing across binaries. */
static bool is_namesake(const struct stack_function *a, const struct stack_function *b)
{
	return text_equal(a->name, b->name) && (a->binary == b->binary || !function_is_stripped(b));
}

static void list_functions(struct namer *namer)
{
	struct stack_table *table = namer->table;
	draft_functions(namer);
	parallel_each(table->session->runtime->threads,
	              (namer->drafts.count + NAMING_BATCH - 1) / NAMING_BATCH, name_functions, namer);
	vec_sort(&namer->drafts, compare_functions);
	AUTO_FREE uint32_t *new_ids = NEW_ARRAY(uint32_t, namer->drafts.count);
	vec_each (draft, &namer->drafts) {
		if (table->shape.frames != FRAMES_BY_NAME || !table->functions.count ||
		    !is_namesake(vec_last(&table->functions), &draft->function))
			vec_push(&table->functions, draft->function);
		new_ids[draft->id] = table->functions.count - 1;
	}
	renumber_frames(namer, new_ids);
}

static struct draft draft_frame(const struct namer *namer, uint32_t frame_id)
{
	struct source_position position = logical_frame(namer->logical_frames, frame_id).position;
	struct draft draft = {.frame = {.function = namer->id_of_frame[frame_id],
	                                .line = position.file ? position.line : 0,
	                                .file = position.file ? position.file->path : NULL}};
	if (namer->table->shape.frames == FRAMES_BY_ADDRESS) {
		const struct location *location = frame_location(namer->logical_frames, frame_id);
		bool follows_call = location->flags & FRAME_RETURN_ADDRESS && location->offset;
		draft.frame.address = location->address - follows_call;
		draft.frame.offset = location->offset - follows_call;
		struct id_range frames = location_frames(
		    namer->logical_frames, frame_location_id(namer->logical_frames, frame_id));
		draft.frame.inline_depth = frames.first + frames.count - 1 - frame_id;
	}
	return draft;
}

static int compare_frames(const void *left, const void *right)
{
	const struct draft *a = left, *b = right;
	return COMPARE(a->frame.function, b->frame.function)
	           ?: COMPARE(a->frame.offset, b->frame.offset)
	           ?: COMPARE(a->frame.inline_depth, b->frame.inline_depth)
	           ?: strcmp(a->frame.file ?: "", b->frame.file ?: "")
	           ?: COMPARE(a->frame.line, b->frame.line);
}

static void list_frames(struct namer *namer)
{
	struct stack_table *table = namer->table;
	if (table->shape.frames < FRAMES_BY_LINE) {
		for (uint32_t function = 0; function < table->functions.count; function++)
			vec_push(&table->frames, (struct stack_frame){.function = function});
		return;
	}
	AUTO(key_table_free) struct key_table known = KEY_TABLE(4, 0);
	vec_each (frame_id, &namer->used) {
		struct draft draft = draft_frame(namer, *frame_id);
		uint64_t key[] = {(uint64_t)draft.frame.function << 32 | draft.frame.line,
		                  (uintptr_t)draft.frame.file, draft.frame.offset,
		                  draft.frame.inline_depth};
		draft.id = namer->id_of_frame[*frame_id] = key_table_add(&known, key);
		if (draft.id == namer->drafts.count)
			vec_push(&namer->drafts, draft);
	}
	vec_sort(&namer->drafts, compare_frames);
	AUTO_FREE uint32_t *new_ids = NEW_ARRAY(uint32_t, namer->drafts.count);
	vec_each (draft, &namer->drafts) {
		if (!table->frames.count || compare_frames(draft - 1, draft))
			vec_push(&table->frames, draft->frame);
		new_ids[draft->id] = table->frames.count - 1;
	}
	renumber_frames(namer, new_ids);
}

/*
 * Fills the table's binaries, functions and frames from the locations that are `used`. Returns
 * the table's frame for each of their logical frames, for the caller to free.
 */
static uint32_t *name_frames(struct stack_table *table, const struct logical_frames *logical_frames,
                             const bool *used)
{
	struct namer namer = {.table = table,
	                      .logical_frames = logical_frames,
	                      .binary_of_image =
	                          NEW_ARRAY(uint32_t, image_set_count(table->session->images)),
	                      .id_of_frame = NEW_ARRAY(uint32_t, logical_frames->count)};
	for (uint32_t location = 0; location < logical_frames->profile->locations.count; location++) {
		struct id_range range = location_frames(logical_frames, location);
		for (uint32_t i = 0; used[location] && i < range.count; i++)
			vec_push(&namer.used, range.first + i);
	}
	list_binaries(&namer);
	list_functions(&namer);
	list_frames(&namer);
	vec_free(&namer.used);
	vec_free(&namer.drafts);
	free(namer.binary_of_image);
	return namer.id_of_frame;
}

struct builder {
	struct stack_table *table;
	const struct report *report;
	u64_vec chains; /* a sample's own location << 32 | its recorded stack, or NO_ID */
	/* Their ids. Most stacks have only one chain, which needs no hashing. */
	u32_vec first_chain_of_stack; /* plus one */
	struct key_table other_chains;
	struct key_table threads; /* DIM_THREAD, DIM_COMM */
	bool *used;               /* by location */
	uint32_t *frame_of_id;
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

static uint32_t add_thread(struct builder *builder, size_t bucket)
{
	const struct profile *buckets = &builder->report->profile;
	enum thread_detail detail = builder->table->shape.threads;
	uint64_t key[] = {UINT64_MAX, NO_ID};
	if (detail >= THREADS_BY_PID)
		key[0] =
		    bucket_get(buckets, bucket, DIM_THREAD) | (detail == THREADS_BY_PID ? UINT32_MAX : 0);
	if (detail >= THREADS_BY_COMM)
		key[1] = bucket_get(buckets, bucket, DIM_COMM);
	return key_table_add(&builder->threads, key);
}

static uint32_t add_chain(struct builder *builder, uint64_t own, uint32_t stack)
{
	uint64_t chain = own << 32 | stack, id = builder->chains.count;
	if (stack != NO_ID && stack >= builder->first_chain_of_stack.count)
		vec_resize(&builder->first_chain_of_stack, 2 * (size_t)stack + 1);
	uint32_t *first = stack == NO_ID ? NULL : &builder->first_chain_of_stack.items[stack];
	if (first && !*first) {
		*first = id + 1;
	} else if (first && builder->chains.items[*first - 1] == chain) {
		return *first - 1;
	} else {
		uint64_t *other = key_table_at(&builder->other_chains, &chain);
		if (*other)
			return *other - 1;
		*other = id + 1;
	}
	vec_push(&builder->chains, chain);
	return id;
}

/* The weights' stacks and threads are ids in the builder's tables, until those are sorted. */
static void take_buckets(struct builder *builder)
{
	struct stack_table *table = builder->table;
	const struct profile *buckets = &builder->report->profile;
	AUTO_FREE bool *hidden_buckets =
	    selection_hidden_keys(builder->report->options.selection, buckets);
	AUTO_FREE bool *hidden_frames = report_hidden_frames(builder->report);
	for (size_t event = 0; event < session_event_count(table->session); event++)
		table->totals[event].all = buckets->totals[event].all;
	table->weights.items = xmalloc_filled_soon(buckets->bucket_count, sizeof *table->weights.items);
	table->weights.capacity = buckets->bucket_count;
	for (size_t bucket = 0; bucket < buckets->bucket_count; bucket++) {
		uint64_t own = bucket_get(buckets, bucket, DIM_LOCATION);
		if ((hidden_buckets && hidden_buckets[bucket]) || (hidden_frames && hidden_frames[own]))
			continue;
		uint32_t stack = bucket_get_or(buckets, bucket, DIM_STACK, NO_ID);
		struct stack_weight weight = {.event = bucket_get(buckets, bucket, DIM_EVENT),
		                              .thread = add_thread(builder, bucket),
		                              .stack = add_chain(builder, own, stack),
		                              .tag = bucket_get_or(buckets, bucket, DIM_TAG, 0),
		                              .time = bucket_get_or(buckets, bucket, DIM_TIME, 0),
		                              .counts = bucket_counts(buckets, bucket)};
		counts_add(&table->totals[weight.event].shown, weight.counts);
		vec_push(&table->weights, weight);
	}
	vec_free(&builder->first_chain_of_stack);
	key_table_free(&builder->other_chains);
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
	const struct profile *buckets = &builder->report->profile;
	uint64_t word = builder->chains.items[id];
	struct chain chain = {.own = word >> 32};
	if ((uint32_t)word != NO_ID)
		chain.callers = profile_stack(buckets, word);
	if (!chain.callers.count)
		return chain;
	const struct location *own = &buckets->locations.items[chain.own];
	const struct location *first = &buckets->locations.items[chain.callers.ids[0]];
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
	struct id_range range = location_frames(&builder->report->logical_frames, location);
	for (uint32_t left = builder->used[location] ? range.count : 0; left; left--)
		vec_push(frames, builder->frame_of_id[range.first + left - 1]);
}

static void spell_out_chains(void *context, unsigned worker, size_t batch)
{
	const struct builder *builder = context;
	struct stack_table *table = builder->table;
	AUTO_VEC u32_vec frames = {0};
	for (size_t id = batch * CHAIN_BATCH;
	     id < MIN((batch + 1) * CHAIN_BATCH, builder->chains.count); id++) {
		struct chain chain = chain_at(builder, id);
		frames.count = 0;
		for (size_t left = chain.callers.count; left; left--)
			add_frames(builder, chain.callers.ids[left - 1], &frames);
		add_frames(builder, chain.own, &frames);
		const uint32_t *copy = arena_copy(&table->storage.items[worker], frames.items,
		                                  frames.count * sizeof *frames.items);
		table->stacks.items[id] = (struct sorted_path){{copy, frames.count}, id, 0};
	}
}

static void list_stacks(struct builder *builder)
{
	struct stack_table *table = builder->table;
	unsigned threads = table->session->runtime->threads;
	size_t count = builder->chains.count;
	vec_resize(&table->stacks, count);
	parallel_each(threads, (count + CHAIN_BATCH - 1) / CHAIN_BATCH, spell_out_chains, builder);
	paths_sort(table->stacks.items, count, threads);
	AUTO_FREE uint32_t *stack_of_chain = NEW_ARRAY(uint32_t, count);
	size_t distinct = 0;
	for (size_t i = 0; i < count; i++) {
		struct sorted_path stack = table->stacks.items[i];
		if (stack.shared < stack.path.count) {
			table->stacks.items[distinct] =
			    (struct sorted_path){stack.path, distinct, stack.shared};
			distinct++;
		}
		stack_of_chain[stack.id] = distinct - 1;
	}
	table->stacks.count = distinct;
	vec_each (weight, &table->weights)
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
	struct stack_table *table = builder->table;
	AUTO_VEC u32_vec order = {0};
	for (uint32_t id = 0; id < builder->threads.count; id++)
		vec_push(&order, id);
	vec_sort_with(&order, compare_threads, builder);
	AUTO_FREE uint32_t *new_ids = NEW_ARRAY(uint32_t, order.count);
	vec_each (id, &order) {
		struct stack_thread thread = thread_at(builder, *id);
		thread.comm = arena_strdup(table->storage.items, thread.comm);
		new_ids[*id] = table->threads.count;
		vec_push(&table->threads, thread);
	}
	vec_each (weight, &table->weights)
		weight->thread = new_ids[weight->thread];
}

static uint64_t weight_key(const void *weights, size_t index, unsigned word)
{
	const struct stack_weight *weight = (const struct stack_weight *)weights + index;
	return word == 0   ? (uint64_t)weight->event << 32 | weight->thread
	       : word == 1 ? weight->time
	                   : (uint64_t)weight->tag << 32 | weight->stack;
}

static void merge_weights(struct stack_table *table)
{
	size_t count = table->weights.count;
	AUTO_FREE struct stack_weight *unsorted = table->weights.items;
	AUTO_FREE struct sort_pair *order =
	    order_by_words((struct word_keys){unsorted, WEIGHT_KEY_WORDS, weight_key}, count);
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
	table->weights.items = merged;
	table->weights.count = distinct;
	table->weights.capacity = count;
}

struct error *stack_table_build(struct stack_table *table, struct session *session,
                                const struct report_options *options,
                                const struct stack_shape *shape)
{
	*table = (struct stack_table){.session = session, .shape = *shape};
	table->totals = NEW_ARRAY(struct event_totals, session_event_count(session));
	vec_resize(&table->storage, session->runtime->threads);
	struct report_options own = scan_options(options, shape);
	AUTO(report_free) struct report report = {0};
	TRY(report_scan(&report, session, &own));
	progress_begin(session->runtime, "Grouping", 0);
	struct builder builder = {.table = table,
	                          .report = &report,
	                          .other_chains = KEY_TABLE(1, 1),
	                          .threads = KEY_TABLE(2, 0)};
	take_buckets(&builder);
	mark_used_locations(&builder);
	builder.frame_of_id = name_frames(table, &report.logical_frames, builder.used);
	list_stacks(&builder);
	list_threads(&builder);
	vec_free(&builder.chains);
	key_table_free(&builder.threads);
	free(builder.used);
	free(builder.frame_of_id);
	report_free(&report);
	merge_weights(table);
	if (table->weights.count)
		session_note_trace_period(session);
	else
		report_say_empty(session, options);
	return NULL;
}

void stack_table_free(struct stack_table *table)
{
	vec_free(&table->binaries);
	vec_free(&table->functions);
	vec_free(&table->frames);
	vec_free(&table->threads);
	vec_free(&table->stacks);
	vec_free(&table->weights);
	free(table->totals);
	vec_each (arena, &table->storage)
		arena_free(arena);
	vec_free(&table->storage);
	*table = (struct stack_table){0};
}

void stack_tree_build(struct stack_tree *tree, const struct stack_table *table)
{
	*tree = (struct stack_tree){0};
	AUTO_VEC u32_vec open = {0}; /* the nodes of the last stack */
	vec_each (stack, &table->stacks) {
		vec_resize(&open, stack->path.count);
		for (size_t depth = stack->shared; depth < stack->path.count; depth++) {
			open.items[depth] = tree->nodes.count;
			vec_push(&tree->nodes, (struct stack_node){depth ? open.items[depth - 1] : NO_ID,
			                                           stack->path.ids[depth]});
		}
		vec_push(&tree->node_of_stack, *vec_last(&open));
	}
}

void stack_tree_free(struct stack_tree *tree)
{
	vec_free(&tree->nodes);
	vec_free(&tree->node_of_stack);
}

#include "query/scan.h"

#include "base/parallel.h"
#include "image/lines.h"

enum {
	FRAME_CACHE_SIZE = 1 << 14,
	SYMBOL_CACHE_SIZE = 1 << 10,
};

#define COMMON_DIMENSIONS \
	(BIT(DIM_EVENT) | BIT(DIM_COMM) | BIT(DIM_THREAD) | BIT(DIM_LOCATION) | BIT(DIM_STACK))
#define BRANCH_DIMENSIONS                                                                         \
	(BIT(DIM_BRANCH_FROM) | BIT(DIM_BRANCH_TO) | BIT(DIM_BRANCH_FLAGS) | BIT(DIM_BRANCH_CYCLES) | \
	 BIT(DIM_BLOCK_START))

struct cached_place {
	uint64_t word, offset;
	uint32_t id_plus_one;
};

/* The last stack, at the ends of its arrays; the next one mostly has the same outer frames. */
struct recent_stack {
	size_t count, capacity;
	struct frame_identity {
		uint64_t address;
		const struct mapping *mapping;
		uint16_t mode_and_flags;
	} *frames;
	uint32_t *ids;
};

/* Samples waiting to be counted together. With `places`, their keys still lack DIM_LOCATION. */
struct batch {
	size_t count;
	bool has_places;
	uint64_t *keys;
	uint64_t places[KEY_BATCH][PLACE_WORDS_WITH_DETAIL];
	struct counts counts[KEY_BATCH];
};

struct scanner {
	const struct profile *profile;
	const struct query *query;
	unsigned worker;
	struct tally tally;
	struct sample_reader samples;
	struct timeline_reader timeline;
	struct stack_walker *walker;
	struct cached_place *recent_places; /* spares most frames the two misses of a table lookup */
	struct image_grain {
		bool known;
		struct image *coarse; /* NULL if its addresses are kept */
	} *image_grains;          /* by image; NULL with GRAIN_ADDRESS */
	struct recent_symbol {
		uint64_t inverted_word, offset; /* so that a zeroed entry matches nothing */
		const struct symbol *symbol;    /* NULL to keep the offset */
	} recent_symbols[SYMBOL_CACHE_SIZE];
	struct recent_stack recent_stack;
	struct batch batch;
	struct trace_reader *trace;
	/* A site's key; dimensions that are not wanted are written to a spare word after it. */
	uint64_t key[DIM_COUNT + 1];
	/* Sites are added in batches, so that their cache misses overlap. */
};

struct scan {
	const struct profile *profile;
	const struct query *query;
	struct stack_plan *stacks;
	struct trace_pass *trace;
	struct scanner **scanners;
};

static inline bool wants(const struct scanner *scanner, enum dimension dimension)
{
	return scanner->profile->dimensions & BIT(dimension);
}

static inline void set(struct scanner *scanner, enum dimension dimension, uint64_t value)
{
	scanner->key[scanner->profile->word[dimension]] = value;
}

static inline void place_key(const struct mapping *mapping, uint64_t address, uint8_t mode,
                             uint8_t flags, uint64_t key[PLACE_WORDS])
{
	key[PLACE_IMAGE_MODE_FLAGS] = place_word(mapping ? mapping->image : NO_ID, mode, flags);
	key[PLACE_OFFSET] = mapping ? address - mapping->bias : address;
}

static struct image *image_to_coarsen(struct scanner *scanner, uint32_t id)
{
	struct image_grain *grain = &scanner->image_grains[id];
	if (UNLIKELY(!grain->known)) {
		struct image *image = image_set_get(scanner->profile->session->images, id);
		bool fine = scanner->query->grain == GRAIN_INLINES && image_has_debug_info(image);
		*grain = (struct image_grain){true, fine ? NULL : image};
	}
	return grain->coarse;
}

static inline void coarsen(struct scanner *scanner, const struct mapping *mapping, uint8_t mode,
                           uint64_t key[PLACE_WORDS])
{
	if (!scanner->image_grains || !mapping)
		return;
	uint64_t word = key[PLACE_IMAGE_MODE_FLAGS], offset = key[PLACE_OFFSET];
	struct recent_symbol *recent =
	    &scanner->recent_symbols[(offset ^ offset >> 10) % SYMBOL_CACHE_SIZE];
	if (recent->offset != offset || recent->inverted_word != ~word) {
		struct image *image = image_to_coarsen(scanner, mapping->image);
		*recent = (struct recent_symbol){
		    ~word, offset, image ? place_symbol(image, offset, mode, (uint8_t)word) : NULL};
	}
	if (recent->symbol) {
		key[PLACE_IMAGE_MODE_FLAGS] = place_word(mapping->image, mode, PLACE_IS_FUNCTION);
		key[PLACE_OFFSET] = (uintptr_t)recent->symbol;
	}
}

static inline uint32_t locate(struct scanner *scanner, const struct mapping *mapping,
                              uint64_t address, uint8_t mode)
{
	uint64_t key[PLACE_WORDS_WITH_DETAIL] = {0};
	place_key(mapping, address, mode, 0, key);
	return key_table_add(&scanner->tally.places, key);
}

static uint32_t locate_branch_end(struct scanner *scanner, const struct task_state *task,
                                  uint64_t address)
{
	enum cpu_mode mode;
	const struct mapping *mapping = timeline_mapping_any(&scanner->timeline, task, address, &mode);
	return locate(scanner, mapping, address, mapping ? mode : MODE_UNKNOWN);
}

static inline uint32_t locate_frame(struct scanner *scanner, const struct frame *frame)
{
	uint64_t key[PLACE_WORDS];
	place_key(frame->mapping, frame->address, frame->mode, frame->flags, key);
	struct cached_place *recent =
	    &scanner->recent_places[hash_step(key[0] << 24, key[1]) >> 40 & (FRAME_CACHE_SIZE - 1)];
	if (UNLIKELY(recent->word != key[0] || recent->offset != key[1] || !recent->id_plus_one)) {
		*recent = (struct cached_place){key[0], key[1], 0};
		coarsen(scanner, frame->mapping, frame->mode, key);
		recent->id_plus_one = key_table_add(&scanner->tally.places, key) + 1;
	}
	return recent->id_plus_one - 1;
}

static uint64_t branch_geometry(uint64_t from, uint64_t to)
{
	uint64_t crossing = (from ^ to) >> 21   ? BIT(BRANCH_CROSSES_2M)
	                    : (from ^ to) >> 12 ? BIT(BRANCH_CROSSES_4K)
	                                        : 0;
	return crossing | (to > from ? BIT(BRANCH_FORWARD) : 0);
}

/* In a branch history, a branch's source follows its target. */
static uint32_t locate_with_detail(struct scanner *scanner, struct stack stack, size_t index)
{
	const struct frame *frame = &stack.frames[index];
	struct branch_detail detail = {0};
	if (frame->flags & FRAME_BRANCH_FROM)
		detail =
		    (struct branch_detail){frame->branch_flags, frame->loop_iterations, frame->loop_cycles};
	else if (frame->flags & FRAME_BRANCH_TO && index + 1 < stack.count)
		detail.flags = frame->branch_flags | branch_geometry(frame[1].address, frame->address);
	uint64_t key[PLACE_WORDS_WITH_DETAIL];
	place_key(frame->mapping, frame->address, frame->mode, frame->flags, key);
	memcpy(key + PLACE_WORDS, &detail, sizeof detail);
	return key_table_add(&scanner->tally.places, key);
}

static void make_room_for_stack(struct recent_stack *recent, size_t count)
{
	if (recent->ids && count <= recent->capacity)
		return;
	recent->count = 0;
	recent->capacity = 2 * count;
	recent->frames = xreallocarray(recent->frames, recent->capacity, sizeof *recent->frames);
	recent->ids = xreallocarray(recent->ids, recent->capacity, sizeof *recent->ids);
}

static uint32_t intern_stack(struct scanner *scanner, const struct task_state *task,
                             const struct sample *sample)
{
	struct stack stack = stack_walk(scanner->walker, &scanner->timeline, task, sample);
	struct recent_stack *recent = &scanner->recent_stack;
	make_room_for_stack(recent, stack.count);
	uint32_t *ids = recent->ids + (recent->capacity - stack.count);
	struct frame_identity *known = recent->frames + (recent->capacity - stack.count);
	bool detailed = scanner->query->stacks.source == STACK_BRANCH;
	size_t unknown = stack.count - MIN(stack.count, recent->count);
	for (size_t i = 0; i < stack.count; i++) {
		const struct frame *frame = &stack.frames[i];
		struct frame_identity identity = {frame->address, frame->mapping,
		                                  frame->mode | frame->flags << 8};
		if (UNLIKELY(detailed)) {
			ids[i] = locate_with_detail(scanner, stack, i);
		} else if (i < unknown || known[i].address != identity.address ||
		           known[i].mapping != identity.mapping ||
		           known[i].mode_and_flags != identity.mode_and_flags) {
			ids[i] = locate_frame(scanner, frame);
			known[i] = identity;
		}
	}
	recent->count = MAX(recent->count, stack.count);
	return interner_add(&scanner->tally.stacks, ids, stack.count * sizeof *ids);
}

static void set_rare_dimensions(struct scanner *scanner, const struct task_state *task,
                                const struct sample *sample)
{
	set(scanner, DIM_IP, sample->ip);
	set(scanner, DIM_CPU, (uint32_t)sample->cpu);
	set(scanner, DIM_CGROUP, sample->cgroup);
	set(scanner, DIM_WEIGHT, sample->weight);
	set(scanner, DIM_WEIGHT2, sample->weight2);
	set(scanner, DIM_WEIGHT3, sample->weight3);
	set(scanner, DIM_TRANSACTION, sample->transaction);
	set(scanner, DIM_CODE_PAGE_SIZE, sample->code_page_size);
	set(scanner, DIM_DATA_ADDRESS, sample->addr);
	set(scanner, DIM_DATA_SOURCE, sample->data_source);
	set(scanner, DIM_DATA_PAGE_SIZE, sample->data_page_size);
	set(scanner, DIM_PHYSICAL_ADDRESS, sample->physical_address);
	set(scanner, DIM_SIMD, sample->simd);
	if (wants(scanner, DIM_PARALLELISM))
		set(scanner, DIM_PARALLELISM,
		    timeline_parallelism(scanner->timeline.timeline, sample_moment(sample)));
	if (wants(scanner, DIM_TIME))
		set(scanner, DIM_TIME, sample->time - sample->time % scanner->query->time_quantum);
	if (wants(scanner, DIM_RAW))
		set(scanner, DIM_RAW,
		    interner_add(&scanner->tally.payloads, sample->raw.data, sample->raw.size));
	if (wants(scanner, DIM_DATA_LOCATION)) {
		const struct mapping *mapping =
		    timeline_mapping(&scanner->timeline, task, sample->mode, sample->addr);
		set(scanner, DIM_DATA_LOCATION, locate(scanner, mapping, sample->addr, sample->mode));
	}
}

static void count_batch(struct scanner *scanner)
{
	struct batch *batch = &scanner->batch;
	struct key_table *sites = &scanner->tally.sites;
	uint32_t ids[KEY_BATCH];
	if (batch->has_places) {
		key_table_add_batch(&scanner->tally.places, batch->places[0], PLACE_WORDS_WITH_DETAIL,
		                    batch->count, ids);
		for (size_t i = 0; i < batch->count; i++)
			batch->keys[i * sites->key_words + scanner->profile->word[DIM_LOCATION]] = ids[i];
	}
	key_table_add_batch(sites, batch->keys, sites->key_words, batch->count, ids);
	for (size_t i = 0; i < batch->count; i++) {
		uint64_t *counts = key_table_values(sites, ids[i]);
		counts[0] += batch->counts[i].samples;
		counts[1] += batch->counts[i].period;
	}
	batch->count = 0;
}

static inline void count(struct scanner *scanner, const struct sample *sample, uint64_t period)
{
	struct batch *batch = &scanner->batch;
	size_t words = scanner->tally.sites.key_words;
	for (size_t word = 0; word < words; word++)
		batch->keys[batch->count * words + word] = scanner->key[word];
	batch->counts[batch->count++] =
	    (struct counts){sample->repeats + 1, (sample->repeats + 1) * period};
	if (batch->count == KEY_BATCH)
		count_batch(scanner);
}

static void count_branches(struct scanner *scanner, const struct task_state *task,
                           const struct sample *sample)
{
	bool is_untimed = wants(scanner, DIM_BLOCK_START) && sample->branch_count &&
	                  !BRANCH_CYCLES(sample->branches[0].flags);
	for (size_t i = 0; i < sample->branch_count; i++) {
		struct branch_entry branch = sample->branches[i];
		uint32_t target = locate_branch_end(scanner, task, branch.to);
		uint64_t cycles = BRANCH_CYCLES(branch.flags);
		set(scanner, DIM_BRANCH_FROM, locate_branch_end(scanner, task, branch.from));
		set(scanner, DIM_BRANCH_TO, target);
		set(scanner, DIM_LOCATION, target);
		set(scanner, DIM_BRANCH_FLAGS,
		    (branch.flags ^ cycles << 4) | branch_geometry(branch.from, branch.to) |
		        (is_untimed ? BIT(BRANCH_UNTIMED) : 0));
		set(scanner, DIM_BRANCH_CYCLES, cycles);
		set(scanner, DIM_WEIGHT, MAX(cycles, 1));
		if (wants(scanner, DIM_BLOCK_START))
			set(scanner, DIM_BLOCK_START,
			    i + 1 < sample->branch_count
			        ? locate_branch_end(scanner, task, sample->branches[i + 1].to)
			        : locate(scanner, NULL, 0, MODE_UNKNOWN));
		count(scanner, sample, 1);
	}
}

static struct error *count_sample(void *context, const struct sample *sample)
{
	struct scanner *scanner = context;
	const struct query *query = scanner->query;
	if (query->filter && !filter_admits(query->filter, sample))
		return NULL;
	const struct task_state *task =
	    timeline_task(&scanner->timeline, sample->pid, sample->tid, sample_moment(sample));
	if (UNLIKELY(query->observer.observe))
		query->observer.observe(query->observer.context, scanner->worker, &scanner->timeline, task,
		                        sample);
	if (UNLIKELY(query->tagger.tag)) {
		uint32_t tag = query->tagger.tag(query->tagger.context, &scanner->timeline, task, sample);
		if (tag == NO_ID)
			return NULL;
		set(scanner, DIM_TAG, tag);
	}
	set(scanner, DIM_EVENT, sample->event);
	set(scanner, DIM_COMM, task->comm == NO_ID ? COMM_UNNAMED | (uint32_t)task->tid : task->comm);
	set(scanner, DIM_THREAD, (uint64_t)task->pid << 32 | (uint32_t)task->tid);
	if (wants(scanner, DIM_STACK))
		set(scanner, DIM_STACK, intern_stack(scanner, task, sample));
	if (UNLIKELY(scanner->profile->dimensions & ~(COMMON_DIMENSIONS | BRANCH_DIMENSIONS)))
		set_rare_dimensions(scanner, task, sample);
	if (UNLIKELY(query->unit == UNIT_BRANCH)) {
		count_branches(scanner, task, sample);
		return NULL;
	}
	if (wants(scanner, DIM_LOCATION)) {
		const struct mapping *mapping =
		    timeline_mapping(&scanner->timeline, task, sample->mode, sample->ip);
		uint64_t *place = scanner->batch.places[scanner->batch.count];
		place_key(mapping, sample->ip, sample->mode, 0, place);
		coarsen(scanner, mapping, sample->mode, place);
	}
	count(scanner, sample, query->unit == UNIT_WEIGHTED ? MAX(sample->weight, 1) : sample->period);
	return NULL;
}

static void count_traced_sample(void *context, const struct sample *sample)
{
	error_free(count_sample(context, sample));
}

static struct scanner *scanner_new(const struct scan *scan, unsigned worker)
{
	const struct profile *profile = scan->profile;
	struct scanner *scanner = NEW(struct scanner);
	scanner->profile = profile;
	scanner->query = scan->query;
	scanner->worker = worker;
	scanner->tally.sites = KEY_TABLE(profile->site_words - 2, 2);
	scanner->tally.places = KEY_TABLE(
	    scan->query->stacks.source == STACK_BRANCH ? PLACE_WORDS_WITH_DETAIL : PLACE_WORDS, 0);
	if (scan->query->grain != GRAIN_ADDRESS)
		scanner->image_grains =
		    NEW_ARRAY(struct image_grain, image_set_count(profile->session->images));
	scanner->batch.keys = NEW_ARRAY(uint64_t, KEY_BATCH * profile->site_words);
	scanner->batch.has_places = wants(scanner, DIM_LOCATION) && scan->query->unit != UNIT_BRANCH;
	sample_reader_init(&scanner->samples, &profile->session->recording);
	timeline_reader_init(&scanner->timeline, profile->session->timeline);
	if (scan->stacks) {
		scanner->walker = stack_walker_new(scan->stacks);
		scanner->recent_places = NEW_ARRAY(struct cached_place, FRAME_CACHE_SIZE);
	}
	return scanner;
}

static struct tally scanner_finish(struct scanner *scanner)
{
	count_batch(scanner);
	struct tally tally = scanner->tally;
	tally.unknown_ids = scanner->samples.unknown_ids;
	sample_reader_free(&scanner->samples);
	if (scanner->walker)
		stack_walker_free(scanner->walker);
	free(scanner->recent_places);
	free(scanner->recent_stack.frames);
	free(scanner->recent_stack.ids);
	free(scanner->batch.keys);
	free(scanner->image_grains);
	free(scanner);
	return tally;
}

static struct error *scan_piece(struct scan *scan, struct scanner *scanner, size_t piece)
{
	if (!scanner->trace)
		scanner->trace = trace_reader_new(
		    scan->trace, (struct trace_sink){.sample = count_traced_sample, .context = scanner});
	return trace_reader_decode(scanner->trace, piece);
}

/* The pieces of the trace come first, since they may be long. */
static struct error *scan_part(void *context, unsigned worker, size_t index)
{
	struct scan *scan = context;
	struct session *session = scan->profile->session;
	if (!scan->scanners[worker])
		scan->scanners[worker] = scanner_new(scan, worker);
	struct scanner *scanner = scan->scanners[worker];
	size_t pieces = scan->trace->pieces.count;
	if (index < pieces) {
		TRY(scan_piece(scan, scanner, index));
	} else {
		const struct chunk *chunk = &session->recording.chunks.items[index - pieces];
		TRY(sample_reader_visit(&scanner->samples, chunk, session->runtime, count_sample, scanner));
		recording_release(&session->recording, chunk);
	}
	progress_advance(session->runtime, 1);
	return NULL;
}

static uint32_t trace_needs(const struct profile *profile, const struct query *query)
{
	const uint64_t timed = BIT(DIM_TIME) | BIT(DIM_PARALLELISM);
	const uint64_t plain =
	    COMMON_DIMENSIONS | BRANCH_DIMENSIONS | BIT(DIM_IP) | BIT(DIM_CPU) | timed;
	uint64_t dimensions = profile->dimensions;
	uint32_t needs = 0;
	if (query->observer.observe)
		needs |= query->observer.trace_needs ? query->observer.trace_needs : TRACE_NEEDS_ALL;
	if (dimensions & timed || (query->filter && query->filter->times.count))
		needs |= TRACE_NEEDS_TIME;
	if (dimensions & BIT(DIM_CPU) || (query->filter && query->filter->cpus.count))
		needs |= TRACE_NEEDS_CPU;
	if (dimensions & BIT(DIM_STACK))
		needs |=
		    TRACE_NEEDS_CHAIN | (query->stacks.source == STACK_BEST ? 0 : TRACE_NEEDS_BRANCHES);
	if (query->unit == UNIT_BRANCH)
		needs |= TRACE_NEEDS_BRANCHES;
	if (dimensions & ~plain || query->unit == UNIT_WEIGHTED ||
	    (query->filter && query->filter->data.count))
		needs |= TRACE_NEEDS_DATA;
	return needs;
}

/* A trace decoder may have held back most of its samples until now. */
static void finish_worker(void *context, unsigned worker, size_t index)
{
	(void)worker;
	struct scanner *scanner = ((struct scan *)context)->scanners[index];
	if (scanner)
		trace_reader_finish(scanner->trace);
}

struct error *scan_samples(const struct profile *profile, const struct query *query,
                           tally_vec *tallies)
{
	struct session *session = profile->session;
	struct runtime *runtime = session->runtime;
	AUTO_FREE struct scanner **scanners = NEW_ARRAY(struct scanner *, runtime->threads);
	AUTO(trace_pass_end) struct trace_pass trace = {0};
	if (session->trace)
		TRY(trace_pass_begin(&trace, session->trace, trace_needs(profile, query)));
	struct scan scan = {.profile = profile, .query = query, .trace = &trace, .scanners = scanners};
	if (profile->dimensions & BIT(DIM_STACK))
		scan.stacks = stack_plan_new(&session->recording, session->images, &query->stacks, runtime);
	size_t parts = trace.pieces.count + session->recording.chunks.count;
	progress_begin(runtime, "Counting samples", parts);
	struct error *error = parallel_for(runtime->threads, parts, scan_part, &scan);
	if (session->trace)
		parallel_each(runtime->threads, runtime->threads, finish_worker, &scan);
	for (unsigned worker = 0; worker < runtime->threads; worker++)
		if (scanners[worker])
			vec_push(tallies, scanner_finish(scanners[worker]));
	if (scan.stacks) {
		stack_plan_summarize(scan.stacks, runtime);
		stack_plan_free(scan.stacks);
	}
	return error;
}

void tallies_free(tally_vec *tallies)
{
	vec_each (tally, tallies) {
		key_table_free(&tally->sites);
		key_table_free(&tally->places);
		interner_free(&tally->stacks);
		interner_free(&tally->payloads);
	}
	vec_free(tallies);
}

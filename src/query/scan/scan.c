#include "query/scan/scan.h"

#include "base/parallel.h"
#include "base/sort.h"
#include "image/lines.h"
#include "query/merge.h"
#include "query/scan/locator.h"
#include "query/wall.h"

#define COMMON_DIMENSIONS \
	(BIT(DIM_EVENT) | BIT(DIM_COMM) | BIT(DIM_THREAD) | BIT(DIM_LOCATION) | BIT(DIM_STACK))
#define BRANCH_DIMENSIONS                                                                         \
	(BIT(DIM_BRANCH_FROM) | BIT(DIM_BRANCH_TO) | BIT(DIM_BRANCH_FLAGS) | BIT(DIM_BRANCH_CYCLES) | \
	 BIT(DIM_BLOCK_START))

/* Samples waiting to be counted together, so that their cache misses overlap. */
struct batch {
	size_t count;
	bool has_spots, has_stacks; /* the keys still lack DIM_LOCATION, DIM_STACK */
	uint64_t *keys;             /* each has a spare word, for the dimensions that are not wanted */
	size_t key_stride;
	struct spot spots[KEY_BATCH];
	u32_vec frames; /* of all the stacks */
	size_t stack_ends[KEY_BATCH];
	struct counts counts[KEY_BATCH];
};

enum {
	BRANCH_END_BITS = 12
};

/* A user's address in one address space, with its location. */
struct known_branch_end {
	uint64_t address;
	uint32_t space_plus_one, id;
};

/* What a worker keeps from one recording to the next, so that their equal stacks are one. */
struct worker_state {
	bool is_begun;
	struct worker_counts counted;
	struct locator locator;
};

struct scanner {
	const uint32_t *whole_events; /* by event, if the recording is one of several */
	u32_vec whole_comms; /* then also by name of the timeline: its id in counted.comms + 1 */
	const struct query *query;
	unsigned worker;
	struct worker_counts counted;
	struct sample_reader samples;
	struct timeline_reader timeline;
	struct stack_walker *walker;
	VEC(struct frame) traced;
	struct locator locator;
	struct known_branch_end *branch_ends; /* with UNIT_BRANCH */
	struct batch batch;
	struct trace_reader *trace;
	const struct selection *selection; /* NULL if it admits every sample */
	struct sample_judge *judge;        /* for an observer that is all that counts; may be NULL */
	uint32_t exact_event;
	const struct wall *wall;     /* NULL without --wall */
	struct key_table wait_kinds; /* for wall_weigh */
	/*
	 * Where the key has nothing else, two common cases skip the hash table: samples outside a focus
	 * are added up by event, and the instructions of UNIT_EXACT by location.
	 */
	bool has_plain_key;
	VEC(struct counts) plain_sums;
	uint64_t dimensions;
	uint8_t word[DIM_COUNT];
	uint64_t *key; /* the next in the batch */
};

struct scan {
	const struct profile *profile;
	const uint32_t *whole_events;
	const struct query *query;
	struct stack_plan *stacks;
	struct sample_judge *judge;
	struct trace_pass *trace;
	u32_vec busy_images;
	struct scanner **scanners;
	struct worker_state *states; /* as many as there are scanners */
	unsigned first_worker, threads;
};

static inline bool wants(const struct scanner *scanner, enum dimension dimension)
{
	return scanner->dimensions & BIT(dimension);
}

static inline void set(struct scanner *scanner, enum dimension dimension, uint64_t value)
{
	scanner->key[scanner->word[dimension]] = value;
}

static inline uint32_t locate(struct scanner *scanner, const struct mapping *mapping,
                              uint64_t address, uint8_t mode)
{
	return locate_exactly(&scanner->locator, spot_at(mapping, address, mode, 0));
}

static uint32_t locate_branch_end(struct scanner *scanner, const struct task_state *task,
                                  uint64_t address)
{
	enum cpu_mode mode;
	const struct mapping *mapping = timeline_mapping_any(&scanner->timeline, task, address, &mode);
	return locate(scanner, mapping, address, mapping ? mode : MODE_UNKNOWN);
}

/* Branch stacks name the same few addresses over and over. */
static inline uint32_t locate_stacked_end(struct scanner *scanner, const struct task_state *task,
                                          uint64_t address)
{
	struct known_branch_end *known =
	    &scanner->branch_ends[hash_top_bits(address + task->space, BRANCH_END_BITS)];
	if (LIKELY(known->address == address && known->space_plus_one == task->space + 1))
		return known->id;
	enum cpu_mode mode;
	bool is_user =
	    timeline_mapping_any(&scanner->timeline, task, address, &mode) && mode == MODE_USER;
	uint32_t id = locate_branch_end(scanner, task, address);
	if (is_user)
		*known = (struct known_branch_end){address, task->space + 1, id};
	return id;
}

/* With UNIT_EXACT no event describes the chains, and they need no repair. */
static struct stack traced_stack(struct scanner *scanner, const struct task_state *task,
                                 const struct sample *sample)
{
	scanner->traced.count = 0;
	for (size_t i = 0; i < sample->chain_count; i++) {
		if (sample->chain[i] >= CONTEXT_LOWEST)
			continue;
		enum cpu_mode mode = MODE_UNKNOWN;
		struct frame frame = {
		    sample->chain[i],
		    timeline_mapping_any(&scanner->timeline, task, sample->chain[i], &mode),
		    .flags = scanner->traced.count ? FRAME_RETURN_ADDRESS : 0};
		frame.mode = mode;
		vec_push(&scanner->traced, frame);
	}
	return (struct stack){.frames = scanner->traced.items, .count = scanner->traced.count};
}

static __attribute__((noinline)) void
take_stack(struct scanner *scanner, const struct task_state *task, const struct sample *sample)
{
	struct batch *batch = &scanner->batch;
	locator_expect(&scanner->locator, batch->spots[batch->count]);
	struct stack stack = UNLIKELY(!scanner->walker)
	                         ? traced_stack(scanner, task, sample)
	                         : stack_walk(scanner->walker, &scanner->timeline, task, sample);
	size_t count = stack.count + stack.caller_count;
	vec_reserve(&batch->frames, batch->frames.count + count + 1);
	uint32_t *ids = batch->frames.items + batch->frames.count;
	if (UNLIKELY(scanner->query->stacks.source == STACK_BRANCH))
		locate_history(&scanner->locator, stack, ids);
	else
		locate_stack(&scanner->locator, scanner->walker, task->space, stack, ids);
	if (batch->has_stacks)
		batch->stack_ends[batch->count] = batch->frames.count += count;
	else
		set(scanner, DIM_STACK, interner_add(&scanner->counted.stacks, ids, count * sizeof *ids));
}

static __attribute__((noinline)) void set_rare_dimensions(struct scanner *scanner,
                                                          const struct task_state *task,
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
	if (wants(scanner, DIM_CGROUP_NAMESPACE))
		set(scanner, DIM_CGROUP_NAMESPACE,
		    timeline_cgroup_namespace(scanner->timeline.timeline, task->tid,
		                              sample_moment(sample)));
	if (wants(scanner, DIM_PARALLELISM))
		set(scanner, DIM_PARALLELISM,
		    timeline_parallelism(scanner->timeline.timeline, sample_moment(sample)));
	if (wants(scanner, DIM_TIME))
		set(scanner, DIM_TIME, sample->time - sample->time % scanner->query->time_quantum);
	if (wants(scanner, DIM_RAW))
		set(scanner, DIM_RAW,
		    interner_add(&scanner->counted.payloads, sample->raw.data, sample->raw.size));
	if (wants(scanner, DIM_DATA_LOCATION)) {
		const struct mapping *mapping =
		    timeline_mapping(&scanner->timeline, task, sample->mode, sample->addr);
		set(scanner, DIM_DATA_LOCATION, locate(scanner, mapping, sample->addr, sample->mode));
	}
}

static void set_in_batch(struct scanner *scanner, enum dimension dimension, const uint32_t *ids)
{
	uint64_t *word = scanner->batch.keys + scanner->word[dimension];
	for (size_t i = 0, step = scanner->batch.key_stride; i < scanner->batch.count; i++)
		word[i * step] = ids[i];
}

static void intern_stacks(struct scanner *scanner, uint32_t *ids)
{
	struct batch *batch = &scanner->batch;
	struct bytes stacks[KEY_BATCH];
	for (size_t i = 0, start = 0; i < batch->count; start = batch->stack_ends[i++])
		stacks[i] = (struct bytes){(const uint8_t *)(batch->frames.items + start),
		                           (batch->stack_ends[i] - start) * sizeof *batch->frames.items};
	interner_add_batch(&scanner->counted.stacks, stacks, batch->count, ids);
	batch->frames.count = 0;
}

/* Each of several recordings numbers its events and commands in its own way. */
static void renumber_for_whole(struct scanner *scanner, uint64_t *key)
{
	uint64_t *event = &key[scanner->word[DIM_EVENT]], *comm = &key[scanner->word[DIM_COMM]];
	*event = scanner->whole_events[*event];
	if (!wants(scanner, DIM_COMM) || *comm & COMM_UNNAMED)
		return;
	if (*comm >= scanner->whole_comms.count)
		vec_resize(&scanner->whole_comms, *comm + 1);
	uint32_t *known = &scanner->whole_comms.items[*comm];
	if (!*known)
		*known = 1 + interner_add_string(&scanner->counted.comms,
		                                 timeline_name(scanner->timeline.timeline, *comm));
	*comm = *known - 1;
}

/* Counts the samples that belong in their stack's first bucket, and leaves the rest in the batch.
 */
static void count_in_first_buckets(struct scanner *scanner)
{
	struct batch *batch = &scanner->batch;
	struct key_table *firsts = &scanner->counted.first_buckets;
	size_t stride = batch->key_stride, left = 0;
	const uint64_t *stacks = batch->keys + scanner->word[DIM_STACK];
	for (size_t i = 0; i < batch->count; i++)
		if (stacks[i * stride] < firsts->count)
			__builtin_prefetch(key_table_values(firsts, stacks[i * stride]));
	for (size_t i = 0; i < batch->count; i++) {
		const uint64_t *key = batch->keys + i * stride;
		uint32_t stack = stacks[i * stride];
		if (stack == firsts->count)
			key_table_append(firsts, key);
		if (key_table_has_key(firsts, stack, key)) {
			key_table_values(firsts, stack)[0] += batch->counts[i].samples;
			key_table_values(firsts, stack)[1] += batch->counts[i].period;
		} else {
			memmove(batch->keys + left * stride, key, stride * sizeof *key);
			batch->counts[left++] = batch->counts[i];
		}
	}
	batch->count = left;
}

static void count_batch(struct scanner *scanner)
{
	struct batch *batch = &scanner->batch;
	struct key_table *buckets = &scanner->counted.buckets;
	uint32_t ids[KEY_BATCH];
	if (batch->has_spots) {
		locate_batch(&scanner->locator, batch->spots, batch->count, ids);
		set_in_batch(scanner, DIM_LOCATION, ids);
	}
	if (batch->has_stacks) {
		intern_stacks(scanner, ids);
		set_in_batch(scanner, DIM_STACK, ids);
	}
	for (size_t i = 0; scanner->whole_events && i < batch->count; i++)
		renumber_for_whole(scanner, batch->keys + i * batch->key_stride);
	if (batch->has_stacks)
		count_in_first_buckets(scanner);
	key_table_add_batch(buckets, batch->keys, batch->key_stride, batch->count, ids);
	for (size_t i = 0; i < batch->count; i++) {
		uint64_t *counts = key_table_values(buckets, ids[i]);
		counts[0] += batch->counts[i].samples;
		counts[1] += batch->counts[i].period;
	}
	batch->count = 0;
	scanner->key = batch->keys;
}

static inline void count_as(struct scanner *scanner, struct counts counts)
{
	struct batch *batch = &scanner->batch;
	scanner->key += batch->key_stride;
	batch->counts[batch->count++] = counts;
	if (batch->count == KEY_BATCH)
		count_batch(scanner);
}

static inline void count(struct scanner *scanner, const struct sample *sample, uint64_t period)
{
	count_as(scanner, (struct counts){sample->repeats + 1, (sample->repeats + 1) * period});
}

static __attribute__((noinline)) void
count_branches(struct scanner *scanner, const struct task_state *task, const struct sample *sample)
{
	bool is_untimed = wants(scanner, DIM_BLOCK_START) && sample->branch_count &&
	                  !BRANCH_CYCLES(sample->branches[0].flags);
	uint64_t of_sample[DIM_COUNT + 1];
	size_t key_size = scanner->batch.key_stride * sizeof *of_sample;
	memcpy(of_sample, scanner->key, key_size);
	for (size_t i = 0; i < sample->branch_count; i++) {
		memcpy(scanner->key, of_sample, key_size);
		struct branch_entry branch = sample->branches[i];
		uint32_t target = locate_stacked_end(scanner, task, branch.to);
		uint64_t cycles = BRANCH_CYCLES(branch.flags);
		set(scanner, DIM_BRANCH_FROM, locate_stacked_end(scanner, task, branch.from));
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
			        ? locate_stacked_end(scanner, task, sample->branches[i + 1].to)
			        : locate(scanner, NULL, 0, MODE_UNKNOWN));
		count(scanner, sample, 1);
	}
}

static __attribute__((noinline)) void
count_exactly(struct scanner *scanner, const struct task_state *task, const struct sample *sample)
{
	bool is_branch = sample->event == EXACT_BRANCH;
	set(scanner, DIM_EVENT, scanner->exact_event);
	set(scanner, DIM_BRANCH_FLAGS, is_branch ? BIT(BRANCH_TAKEN) | sample->branch_kind : 0);
	/* An instruction has no target; the first location stands in for it. */
	set(scanner, DIM_BRANCH_TO, is_branch ? locate_branch_end(scanner, task, sample->addr) : 0);
	count(scanner, sample, 1);
}

/* Calls the observer and the tagger, and returns whether the sample is still to be counted. */
static inline bool ask_model(struct scanner *scanner, const struct task_state *task,
                             const struct sample *sample)
{
	const struct query *query = scanner->query;
	if (scanner->judge &&
	    !sample_judge_shows(scanner->judge, scanner->worker, &scanner->timeline, task, sample))
		return false;
	/* Models know only the events of the whole session. */
	struct sample in_whole;
	if (UNLIKELY(scanner->whole_events)) {
		in_whole = *sample;
		in_whole.event = scanner->whole_events[sample->event];
		sample = &in_whole;
	}
	if (query->observer.observe)
		query->observer.observe(query->observer.context, scanner->worker, &scanner->timeline, task,
		                        sample);
	if (query->observer.is_all_that_counts)
		return false;
	uint32_t tag = query->tagger.tag
	                   ? query->tagger.tag(query->tagger.context, &scanner->timeline, task, sample)
	                   : 0;
	set(scanner, DIM_TAG, tag);
	return tag != NO_ID;
}

static inline void add_plainly(struct scanner *scanner, uint32_t index, const struct sample *sample)
{
	if (UNLIKELY(index >= scanner->plain_sums.count))
		vec_resize(&scanner->plain_sums, index + 1);
	counts_add(&scanner->plain_sums.items[index],
	           (struct counts){sample->repeats + 1, (sample->repeats + 1) * sample->period});
}

static void count_plain_sums(struct scanner *scanner)
{
	bool is_exact = scanner->query->unit == UNIT_EXACT;
	memset(scanner->key, 0, scanner->batch.key_stride * sizeof *scanner->key);
	for (uint32_t index = 0; index < scanner->plain_sums.count; index++) {
		struct counts sum = scanner->plain_sums.items[index];
		if (!sum.samples)
			continue;
		set(scanner, DIM_EVENT, is_exact ? scanner->exact_event : index);
		set(scanner, DIM_LOCATION, is_exact ? index : locate(scanner, NULL, 0, MODE_UNKNOWN));
		if (scanner->whole_events)
			renumber_for_whole(scanner, scanner->key);
		uint64_t *counts = key_table_at(&scanner->counted.buckets, scanner->key);
		counts[0] += sum.samples;
		counts[1] += is_exact ? sum.samples : sum.period;
	}
	vec_free(&scanner->plain_sums);
}

static inline void set_task(struct scanner *scanner, const struct task_state *task)
{
	set(scanner, DIM_COMM, task->comm == NO_ID ? COMM_UNNAMED | (uint32_t)task->tid : task->comm);
	set(scanner, DIM_THREAD, (uint64_t)task->pid << 32 | (uint32_t)task->tid);
}

static struct error *count_sample(void *context, const struct sample *sample)
{
	struct scanner *scanner = context;
	const struct query *query = scanner->query;
	if (UNLIKELY(scanner->selection) && !selection_admits(scanner->selection, sample))
		return NULL;
	const struct task_state *task =
	    timeline_task(&scanner->timeline, sample->pid, sample->tid, sample_moment(sample));
	if (UNLIKELY(query->observer.observe || query->tagger.tag) && !ask_model(scanner, task, sample))
		return NULL;
	set(scanner, DIM_EVENT, sample->event);
	set_task(scanner, task);
	if (scanner->batch.has_spots) {
		const struct mapping *mapping =
		    timeline_mapping(&scanner->timeline, task, sample->mode, sample->ip);
		bool is_outside = UNLIKELY(query->focus.holds) &&
		                  !query->focus.holds(query->focus.context, mapping, sample->ip);
		if (is_outside && scanner->has_plain_key) {
			add_plainly(scanner, sample->event, sample);
			return NULL;
		}
		scanner->batch.spots[scanner->batch.count] =
		    is_outside ? spot_at(NULL, 0, MODE_UNKNOWN, 0)
		               : spot_at(mapping, sample->ip, sample->mode, 0);
	}
	if (wants(scanner, DIM_STACK))
		take_stack(scanner, task, sample);
	if (UNLIKELY(scanner->dimensions & ~(COMMON_DIMENSIONS | BRANCH_DIMENSIONS)))
		set_rare_dimensions(scanner, task, sample);
	if (LIKELY(query->unit == UNIT_SAMPLE))
		count(scanner, sample, sample->period);
	else if (query->unit == UNIT_WEIGHTED)
		count(scanner, sample, MAX(sample->weight, 1));
	else
		(query->unit == UNIT_BRANCH ? count_branches : count_exactly)(scanner, task, sample);
	return NULL;
}

/* Counts a piece of the wall time. `recorded` has its stack, unless its event is NO_ID. */
static void count_wall_piece(struct scanner *scanner, const struct sample *recorded,
                             struct wall_part part)
{
	const struct query *query = scanner->query;
	struct batch *batch = &scanner->batch;
	struct sample sample = *recorded;
	sample.event = scanner->wall->event;
	sample.lookup_time = sample.time;
	sample.time = part.time;
	sample.period = part.length;
	sample.stream_id = wall_part_kind(part);
	if (scanner->selection && !selection_admits(scanner->selection, &sample))
		return;
	const struct task_state *task =
	    timeline_task(&scanner->timeline, sample.pid, sample.tid, sample_moment(&sample));
	if ((query->observer.observe || query->tagger.tag) && !ask_model(scanner, task, &sample))
		return;
	set(scanner, DIM_EVENT, sample.event);
	set(scanner, DIM_WAIT, sample.stream_id);
	set_task(scanner, task);
	const struct mapping *mapping =
	    part.frame ? &scanner->wall->frames[part.frame]
	               : timeline_mapping(&scanner->timeline, task, sample.mode, sample.ip);
	uint64_t address = part.frame ? 0 : sample.ip;
	struct spot spot = spot_at(mapping, address, part.frame ? MODE_KERNEL : sample.mode, 0);
	bool is_outside =
	    query->focus.holds && !query->focus.holds(query->focus.context, mapping, address);
	batch->spots[batch->count] = is_outside ? spot_at(NULL, 0, MODE_UNKNOWN, 0) : spot;
	if (batch->has_stacks) {
		if (part.frame) {
			uint32_t id;
			locate_batch(&scanner->locator, &spot, 1, &id);
			vec_push(&batch->frames, id);
		}
		vec_reserve(&batch->frames, batch->frames.count + 1);
		batch->stack_ends[batch->count] = batch->frames.count;
		if (recorded->event != NO_ID && recorded->ip)
			take_stack(scanner, task, recorded);
	}
	if (scanner->dimensions & ~(COMMON_DIMENSIONS | BIT(DIM_WAIT)))
		set_rare_dimensions(scanner, task, &sample);
	count_as(scanner, (struct counts){wall_part_samples(part), part.length});
}

static void count_wall_part(struct scanner *scanner, const struct sample *recorded,
                            struct wall_part part)
{
	const struct query *query = scanner->query;
	uint64_t quantum = wants(scanner, DIM_TIME) ? query->time_quantum : 0;
	while (part.length)
		count_wall_piece(scanner, recorded, wall_part_cut(&part, quantum, query->selection));
}

static struct error *count_wall_sample(void *context, const struct sample *sample)
{
	struct scanner *scanner = context;
	struct wall_part parts[MOST_WALL_PARTS];
	size_t count =
	    wall_weigh(scanner->wall, &scanner->wait_kinds, &scanner->timeline, sample, parts);
	for (size_t i = 0; i < count; i++)
		count_wall_part(scanner, sample, parts[i]);
	return NULL;
}

static void count_loose_time(struct scanner *scanner)
{
	struct sample sample = {.event = NO_ID, .cpu = -1};
	vec_each (loose, &scanner->wall->loose) {
		sample.pid = loose->pid;
		sample.tid = loose->tid;
		sample.time = loose->part.time;
		count_wall_part(scanner, &sample, loose->part);
	}
}

static void count_traced_sample(void *context, const struct sample *sample)
{
	struct scanner *scanner = context;
	if (scanner->query->unit != UNIT_EXACT || !scanner->has_plain_key ||
	    sample->event == EXACT_BRANCH) {
		error_free(count_sample(scanner, sample));
	} else if (!scanner->selection || selection_admits(scanner->selection, sample)) {
		const struct task_state *task =
		    timeline_task(&scanner->timeline, sample->pid, sample->tid, sample_moment(sample));
		const struct mapping *mapping =
		    timeline_mapping(&scanner->timeline, task, sample->mode, sample->ip);
		add_plainly(scanner, locate(scanner, mapping, sample->ip, sample->mode), sample);
	}
}

static struct scanner *scanner_new(const struct scan *scan, unsigned worker)
{
	const struct profile *profile = scan->profile;
	struct scanner *scanner = NEW(struct scanner);
	scanner->whole_events = scan->whole_events;
	scanner->query = scan->query;
	scanner->worker = scan->first_worker + worker;
	struct worker_state *state = &scan->states[worker];
	if (state->is_begun) {
		locator_forget_spaces(&state->locator);
	} else {
		state->is_begun = true;
		state->counted.first_buckets = state->counted.buckets =
		    KEY_TABLE(profile->bucket_words - 2, 2);
		locator_init(&state->locator, profile->session->images, scan->query);
	}
	scanner->counted = state->counted;
	scanner->locator = state->locator;
	if (scan->query->unit == UNIT_BRANCH)
		scanner->branch_ends = NEW_ARRAY(struct known_branch_end, BIT(BRANCH_END_BITS));
	if (selection_on_samples(scan->query->selection))
		scanner->selection = scan->query->selection;
	scanner->judge = scan->judge;
	scanner->wall = profile->session->wall;
	scanner->wait_kinds = KEY_TABLE(1, 1);
	uint32_t instructions =
	    scan->query->unit == UNIT_EXACT ? session_instruction_event(profile->session) : NO_ID;
	scanner->exact_event = instructions == NO_ID ? 0 : instructions;
	scanner->dimensions = profile->dimensions;
	scanner->has_plain_key =
	    !(profile->dimensions & ~(BIT(DIM_EVENT) | BIT(DIM_LOCATION) | BRANCH_DIMENSIONS));
	for (unsigned dimension = 0; dimension < DIM_COUNT; dimension++)
		scanner->word[dimension] =
		    MIN(profile->word[dimension], scanner->counted.buckets.key_words);
	scanner->batch.key_stride = scanner->counted.buckets.key_words + 1;
	scanner->key = scanner->batch.keys = NEW_ARRAY(uint64_t, KEY_BATCH * scanner->batch.key_stride);
	scanner->batch.has_spots = wants(scanner, DIM_LOCATION) && scan->query->unit != UNIT_BRANCH;
	scanner->batch.has_stacks = wants(scanner, DIM_STACK) && scan->query->unit != UNIT_BRANCH;
	sample_reader_init(&scanner->samples, &profile->session->recording);
	bool walks_stacks = wants(scanner, DIM_STACK) || selection_on_stacks(scan->query->selection);
	scanner->samples.needs_only_first_fields = !(profile->dimensions & ~COMMON_DIMENSIONS) &&
	                                           !walks_stacks && scan->query->unit == UNIT_SAMPLE &&
	                                           !scan->query->observer.observe && !scanner->wall;
	timeline_reader_init(&scanner->timeline, profile->session->timeline);
	if (scan->stacks)
		scanner->walker = stack_walker_new(scan->stacks);
	return scanner;
}

static void scanner_finish(struct scanner *scanner, struct worker_state *state)
{
	count_batch(scanner);
	count_plain_sums(scanner);
	state->counted = scanner->counted;
	state->locator = scanner->locator;

	sample_reader_free(&scanner->samples);
	if (scanner->walker)
		stack_walker_free(scanner->walker);
	vec_free(&scanner->traced);
	key_table_free(&scanner->wait_kinds);
	vec_free(&scanner->batch.frames);
	free(scanner->batch.keys);
	vec_free(&scanner->whole_comms);
	free(scanner->branch_ends);
	free(scanner);
}

enum {
	SMALL_PARTS = 4, /* a recording is small if each thread has time for this many */
	CHUNKS_LOOKED_AT = 8,
	BYTES_LOOKED_AT = 48 << 10, /* of each; about what one page fault brings */
};

static void look_at_chunk(const struct session *session, const struct query *query,
                          const struct chunk *whole, struct key_table *hits)
{
	struct chunk start = {.position = whole->position, .size = MIN(whole->size, BYTES_LOOKED_AT)};
	AUTO(sample_reader_free) struct sample_reader reader;
	sample_reader_init(&reader, &session->recording);
	struct timeline_reader timeline;
	timeline_reader_init(&timeline, session->timeline);
	const struct sample *sample = &reader.sample;
	struct record record;
	for (struct record_walk walk = recording_walk(&session->recording, &start);
	     record_walk_next(&walk, &record);) {
		if (!sample_parse_quietly(&reader, &record) || sample->counter_count ||
		    !selection_admits(query->selection, sample))
			continue;
		const struct task_state *task =
		    timeline_task(&timeline, sample->pid, sample->tid, sample_moment(sample));
		const struct mapping *mapping = timeline_mapping(&timeline, task, sample->mode, sample->ip);
		if (mapping)
			++*key_table_at(hits, &(uint64_t){mapping->image});
	}
	recording_release_around(&session->recording, whole->position, whole->size);
}

/*
 * Finds the images that the scan will soon wait for, busiest first, from a look at a few samples.
 * Loaded first and side by side, they do not hold up all the workers one after the other.
 */
static u32_vec busy_images_find(const struct session *session, const struct query *query)
{
	u32_vec images = {0};
	if (query->grain == GRAIN_ADDRESS || query->tagger.tag || query->unit == UNIT_BRANCH ||
	    !(query->dimensions & BIT(DIM_LOCATION)))
		return images;
	AUTO(key_table_free) struct key_table hits = KEY_TABLE(1, 1);
	size_t chunks = session->recording.chunks.count, step = chunks / CHUNKS_LOOKED_AT + 1;
	for (size_t i = step / 2; i < chunks; i += step)
		look_at_chunk(session, query, &session->recording.chunks.items[i], &hits);
	AUTO_FREE struct sort_pair *order = NEW_ARRAY(struct sort_pair, hits.count);
	for (uint32_t id = 0; id < hits.count; id++)
		order[id] = (struct sort_pair){~*key_table_values(&hits, id), *key_table_key(&hits, id)};
	sort_pairs(order, hits.count);
	for (uint32_t i = 0; i < hits.count; i++)
		vec_push(&images, order[i].value);
	return images;
}

static struct error *scan_piece(struct scan *scan, struct scanner *scanner, size_t piece)
{
	if (!scanner->trace)
		scanner->trace = trace_reader_new(
		    scan->trace, (struct trace_sink){.sample = count_traced_sample, .context = scanner});
	return trace_reader_decode(scanner->trace, piece);
}

/* The busy images come first, then the pieces of the trace, since they may be long. */
static struct error *scan_part(void *context, unsigned worker, size_t index)
{
	struct scan *scan = context;
	struct session *session = scan->profile->session;
	if (index < scan->busy_images.count) {
		struct image *image = image_set_get(session->images, scan->busy_images.items[index]);
		image_load(image);
		if (scan->query->grain != GRAIN_FUNCTION)
			image_prepare_lines(image);
		return NULL;
	}
	index -= scan->busy_images.count;
	if (!scan->scanners[worker])
		scan->scanners[worker] = scanner_new(scan, worker);
	struct scanner *scanner = scan->scanners[worker];
	size_t pieces = scan->trace->pieces.count;
	if (index < pieces) {
		TRY(scan_piece(scan, scanner, index));
	} else {
		const struct chunk *chunk = &session->recording.chunks.items[index - pieces];
		TRY(scanner->wall
		        ? wall_visit(scanner->wall, &scanner->samples, chunk, count_wall_sample, scanner)
		        : sample_reader_visit(&scanner->samples, chunk, session->runtime, count_sample,
		                              scanner));
		recording_release_behind(&session->recording, chunk, scan->threads);
	}
	progress_advance(session->runtime, 1);
	return NULL;
}

static uint32_t trace_needs(const struct profile *profile, const struct query *query)
{
	const uint64_t timed = BIT(DIM_TIME) | BIT(DIM_CGROUP_NAMESPACE) | BIT(DIM_PARALLELISM);
	const uint64_t plain =
	    COMMON_DIMENSIONS | BRANCH_DIMENSIONS | BIT(DIM_IP) | BIT(DIM_CPU) | timed;
	uint64_t dimensions = profile->dimensions;
	uint32_t needs = query->unit == UNIT_EXACT ? TRACE_NEEDS_EXACT : 0;
	if (query->observer.observe)
		needs |= query->observer.trace_needs ? query->observer.trace_needs : TRACE_NEEDS_ALL;
	if (dimensions & timed || query->selection->times.count)
		needs |= TRACE_NEEDS_TIME;
	if (dimensions & BIT(DIM_CPU) || query->selection->cpus.count)
		needs |= TRACE_NEEDS_CPU;
	if (dimensions & BIT(DIM_STACK))
		needs |=
		    TRACE_NEEDS_CHAIN | (query->stacks.source == STACK_BEST ? 0 : TRACE_NEEDS_BRANCHES);
	if (query->unit == UNIT_BRANCH)
		needs |= TRACE_NEEDS_BRANCHES;
	if (dimensions & ~plain || query->unit == UNIT_WEIGHTED || query->selection->data.count)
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

static struct error *check_exact(const struct session *session, const struct query *query)
{
	if (!session_has_instruction_trace(session))
		return error_new(
		    "--exact: %s holds no instruction trace; record one with hotlens record -e "
		    "cs_etm//u or -e intel_pt//u",
		    session->recording.path);
	if (query->selection->data.count)
		return error_new("--exact: an instruction trace has no data addresses for --cacheline to "
		                 "select; leave out --exact to see the sampled accesses");
	return NULL;
}

struct session_scan {
	const struct profile *profile;
	const struct query *query;
	struct worker_state *states; /* by worker */
	u32_vec small_parts;
};

static struct error *scan_recording(const struct session_scan *all, uint32_t part,
                                    unsigned first_worker, unsigned threads)
{
	const struct profile *whole = all->profile;
	const struct query *query = all->query;
	struct session_part *merged = whole->session->parts ? &whole->session->parts[part] : NULL;
	struct profile profile = *whole;
	struct session *session = profile.session = merged ? &merged->session : whole->session;
	struct runtime *runtime = session->runtime;

	AUTO_FREE struct scanner **scanners = NEW_ARRAY(struct scanner *, threads);
	AUTO(trace_pass_end) struct trace_pass trace = {0};
	if (session->trace)
		TRY(trace_pass_begin(&trace, session->trace, trace_needs(&profile, query)));
	AUTO(sample_judge_free) struct sample_judge *judge = NULL;
	if (query->observer.is_all_that_counts)
		TRY(sample_judge_new(&judge, query->selection, session));
	struct scan scan = {.profile = &profile,
	                    .whole_events = merged ? merged->events.items : NULL,
	                    .judge = judge,
	                    .query = query,
	                    .trace = &trace,
	                    .scanners = scanners,
	                    .states = all->states + first_worker,
	                    .first_worker = first_worker,
	                    .threads = threads};
	struct stack_options stacks = query->stacks;
	stacks.leaves_callers = stacks.source != STACK_BRANCH;
	bool is_exact = query->unit == UNIT_EXACT;
	if (profile.dimensions & BIT(DIM_STACK) && !is_exact && !judge)
		scan.stacks = stack_plan_new(&session->recording, session->images, &stacks, runtime);
	size_t parts = trace.pieces.count + (is_exact ? 0 : session->recording.chunks.count);
	progress_begin(runtime, "Counting samples", parts);
	if (threads > 1)
		scan.busy_images = busy_images_find(session, query);
	struct error *error = parallel_for(threads, scan.busy_images.count + parts, scan_part, &scan);
	vec_free(&scan.busy_images);
	if (session->wall) {
		scanners[0] = scanners[0] ?: scanner_new(&scan, 0);
		count_loose_time(scanners[0]);
	}
	if (session->trace)
		parallel_each(threads, threads, finish_worker, &scan);
	uint64_t unknown_ids = 0;
	for (unsigned worker = 0; worker < threads; worker++) {
		if (!scanners[worker])
			continue;
		unknown_ids += scanners[worker]->samples.unknown_ids;
		scanner_finish(scanners[worker], &scan.states[worker]);
	}
	samples_say_strays(&session->recording, unknown_ids, runtime);
	if (scan.stacks) {
		stack_plan_summarize(scan.stacks, runtime);
		stack_plan_free(scan.stacks);
	}
	return error;
}

static struct error *scan_small_recording(void *context, unsigned worker, size_t index)
{
	const struct session_scan *all = context;
	return scan_recording(all, all->small_parts.items[index], worker, 1);
}

/* Threads share a large recording, and take small ones whole. */
static struct error *scan_recordings(struct session_scan *all)
{
	const struct session *session = all->profile->session;
	unsigned threads = session->runtime->threads;
	uint64_t share = session->recording.record_counts[RECORD_SAMPLE] / (SMALL_PARTS * threads);
	for (size_t index = 0; index < session_part_count(session); index++) {
		const struct session *part = session_part(session, index);
		if (all->query->unit == UNIT_EXACT)
			TRY(check_exact(part, all->query));
		if (!part->trace && part->recording.record_counts[RECORD_SAMPLE] < share)
			vec_push(&all->small_parts, index);
		else
			TRY(scan_recording(all, index, 0, threads));
	}
	return parallel_for(threads, all->small_parts.count, scan_small_recording, all);
}

struct error *scan_samples(const struct profile *profile, const struct query *query,
                           worker_counts_vec *workers)
{
	const struct session *session = profile->session;
	if (session->spans_machines && profile->dimensions & (BIT(DIM_CGROUP) | BIT(DIM_RAW)))
		return error_new(
		    "%s: %s differ between machines and boots, so they cannot be merged; sort by "
		    "other keys, as in -s comm,dso,symbol",
		    session->recording.path,
		    profile->dimensions & BIT(DIM_RAW) ? "the fields of tracepoints"
		                                       : "the ids of cgroups");
	if (session->wall && (query->unit != UNIT_SAMPLE || query->stacks.source == STACK_BRANCH))
		return error_new("--wall weighs samples, not branches, accesses or instructions");
	if (!session->wall && profile->dimensions & BIT(DIM_WAIT))
		return error_new("the kind of a wait is known only with --wall");
	if (query->unit != UNIT_EXACT && selection_on_stacks(query->selection))
		TRY(session_check_stacks(session));
	unsigned threads = session->runtime->threads;
	AUTO_FREE struct worker_state *states = NEW_ARRAY(struct worker_state, threads);
	struct session_scan all = {profile, query, .states = states};
	struct error *error = scan_recordings(&all);
	vec_free(&all.small_parts);
	for (struct worker_state *state = states; state < states + threads; state++) {
		if (!state->is_begun)
			continue;
		state->counted.locations = locator_finish(&state->locator);
		key_table_seal(&state->counted.buckets);
		free(state->counted.stacks.index.slots);
		state->counted.stacks.index = (struct id_index){0};
		vec_push(workers, state->counted);
	}
	return error;
}

void worker_counts_free(worker_counts_vec *workers)
{
	vec_each (counted, workers) {
		key_table_free(&counted->buckets);
		key_table_free(&counted->first_buckets);
		key_table_free(&counted->locations);
		interner_free(&counted->stacks);
		interner_free(&counted->payloads);
		interner_free(&counted->comms);
	}
	vec_free(workers);
}

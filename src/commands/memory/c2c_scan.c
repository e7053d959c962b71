/*
 * Equal samples are counted as one use. While there are few uses, one pass over the samples is
 * enough. Otherwise the first only finds the contended lines, and a second gathers the uses of
 * those alone, so memory does not grow with all the data that a program touches.
 */
#include "commands/memory/c2c.h"
#include "perfdata/access.h"

/* A line is shown from this share of the metric on. */
#define LEAST_SHARE 0.001

enum {
	LINE_METRIC,
	LINE_IS_SHARED,
	LINE_SHOWN_PLUS_ONE,
	LINE_VALUES
};

/* A use is all that counts of a sample and its task, but its weight. */
struct use {
	uint64_t ip, address, physical_address, data_source;
	uint64_t thread, spaces, comm_and_cpu, mode;
};

enum {
	USE_WORDS = sizeof(struct use) / sizeof(uint64_t),
	FEW_USES = 1 << 15,
	GUESS_BITS = 16,
};

struct worker {
	struct key_table kinds; /* data source, has an address and mappings: BIT(C2C_...), samples */
	struct key_table lines;
	struct key_table uses; /* samples, weight */
	struct waiting_use {
		union {
			struct use use;
			uint64_t words[USE_WORDS];
		};
		uint64_t weight;
	} waiting[KEY_BATCH];
	size_t waiting_count;
	uint16_t guesses[1 << GUESS_BITS]; /* in the first pass: ids of uses, by a quick hash */
	char gap[64]; /* keeps what each sample writes off the cache lines of other workers */
};

struct scan {
	struct c2c *c2c;
	bool *is_access; /* by event */
	struct worker *workers;
};

static uint64_t load_kinds(const struct access *access)
{
	static const uint64_t of_origin[ORIGIN_COUNT] = {
	    [FROM_L1] = BIT(C2C_L1),
	    [FROM_FILL_BUFFER] = BIT(C2C_FILL_BUFFER),
	    [FROM_L2] = BIT(C2C_L2),
	    [FROM_LLC] = BIT(C2C_LLC),
	    [FROM_LOCAL_HITM] = BIT(C2C_LOCAL_HITM),
	    [FROM_LOCAL_PEER] = BIT(C2C_LOCAL_PEER),
	    [FROM_REMOTE_CACHE] = BIT(C2C_REMOTE_HIT),
	    [FROM_REMOTE_HITM] = BIT(C2C_REMOTE_HITM),
	    [FROM_REMOTE_PEER] = BIT(C2C_REMOTE_HIT) | BIT(C2C_REMOTE_PEER),
	    [FROM_LOCAL_RAM] = BIT(C2C_LOCAL_RAM),
	    [FROM_REMOTE_RAM] = BIT(C2C_REMOTE_RAM),
	    [FROM_IO] = BIT(C2C_LOAD_IO),
	    [FROM_UNCACHED] = BIT(C2C_LOAD_UNCACHED),
	};
	uint64_t kinds = of_origin[access->origin];
	if (access->miss && !access->snoop_hitm)
		kinds |= BIT(C2C_LOAD_MISS);
	if (access->origin == FROM_LOCAL_PEER)
		kinds |= BIT(access->level == LEVEL_L2 ? C2C_L2 : C2C_LLC);
	if (access->origin == FROM_LOCAL_RAM || access->origin == FROM_REMOTE_RAM)
		kinds |= BIT(access->snoop_hit ? C2C_SHARED : C2C_EXCLUSIVE);
	return kinds;
}

static uint64_t store_kinds(const struct access *access)
{
	if (access->has_no_level)
		return BIT(C2C_STORE_NO_LEVEL);
	if (access->level == LEVEL_L1)
		return BIT(access->hit ? C2C_STORE_L1_HIT : C2C_STORE_L1_MISS);
	return access->hit && access->level == LEVEL_UNCACHED ? BIT(C2C_STORE_UNCACHED) : 0;
}

static uint64_t kinds_of(uint64_t source, bool has_address, bool is_mapped)
{
	struct access access = access_decode(source);
	bool is_load = access.operation & ACCESS_LOAD;
	uint64_t kinds = BIT(C2C_SAMPLES) | (access.locked ? BIT(C2C_LOCKED) : 0) |
	                 (access.blocked_by_data ? BIT(C2C_BLOCKED_BY_DATA) : 0) |
	                 (access.blocked_by_address ? BIT(C2C_BLOCKED_BY_ADDRESS) : 0);
	if (!is_load && !(access.operation & ACCESS_STORE))
		return kinds | BIT(C2C_UNPARSED);
	kinds |= BIT(is_load ? C2C_LOADS : C2C_STORES);
	if (!has_address)
		return kinds | BIT(is_load ? C2C_LOAD_NO_ADDRESS : C2C_STORE_NO_ADDRESS);
	return kinds | (is_load ? load_kinds : store_kinds)(&access) |
	       (is_mapped ? 0 : BIT(C2C_UNMAPPED));
}

/* One sample with what was mapped at its two addresses. */
struct touch {
	const struct mapping *code, *data;
	struct line_identity line;
	bool is_mapped;
};

static inline __attribute__((always_inline)) struct touch touch_of(const struct c2c *c2c,
                                                                   struct timeline_reader *timeline,
                                                                   const struct task_state *task,
                                                                   const struct sample *sample)
{
	struct touch touch = {.code = timeline_mapping(timeline, task, sample->mode, sample->ip)};
	touch.line = line_touched(timeline, task, sample, c2c->line_size, &touch.data);
	touch.is_mapped = touch.code && touch.data;
	return touch;
}

static inline __attribute__((always_inline)) uint64_t count_kinds(struct worker *worker,
                                                                  const struct sample *sample,
                                                                  const struct touch *touch,
                                                                  uint64_t count)
{
	uint64_t *values =
	    key_table_values(&worker->kinds, key_table_add_pair(&worker->kinds, sample->data_source,
	                                                        !sample->addr * 2 + touch->is_mapped));
	if (UNLIKELY(!values[0]))
		values[0] = kinds_of(sample->data_source, sample->addr, touch->is_mapped);
	values[1] += count;
	return values[0];
}

static inline uint32_t find_line(const struct c2c *c2c, struct line_identity line)
{
	return key_table_find_pair(&c2c->line_ids, line.owner, line.offset);
}

static inline struct c2c_key key_of(const struct c2c *c2c, uint32_t line, const struct touch *touch,
                                    const struct task_state *task, const struct sample *sample)
{
	return (struct c2c_key){
	    .line = line,
	    .offset = sample->addr & (c2c->line_size - 1),
	    .pid = task->pid,
	    .tid = task->tid,
	    .ip = sample->ip,
	    .address = sample->addr,
	    .physical_address = sample->physical_address,
	    .code_offset = sample->ip - (touch->code ? touch->code->bias : 0),
	    .data_offset = sample->addr - (touch->data ? touch->data->bias : 0),
	    .code_image = touch->code ? touch->code->image : NO_ID,
	    .data_image = touch->data ? touch->data->image : NO_ID,
	    .comm = task->comm,
	    .cpu = sample->cpu,
	    .mode = sample->mode,
	};
}

static void add_waiting(struct worker *worker)
{
	uint32_t ids[KEY_BATCH];
	key_table_add_batch(&worker->uses, worker->waiting->words, USE_WORDS + 1, worker->waiting_count,
	                    ids);
	for (size_t i = 0; i < worker->waiting_count; i++) {
		uint64_t *sums = key_table_values(&worker->uses, ids[i]);
		sums[0]++;
		sums[1] += worker->waiting[i].weight;
	}
	worker->waiting_count = 0;
}

static inline struct use use_of(const struct task_state *task, const struct sample *sample)
{
	return (struct use){.ip = sample->ip,
	                    .address = sample->addr,
	                    .physical_address = sample->physical_address,
	                    .data_source = sample->data_source,
	                    .thread = (uint64_t)task->pid << 32 | (uint32_t)task->tid,
	                    .spaces = (uint64_t)task->space << 32 | task->kernel_space,
	                    .comm_and_cpu = (uint64_t)task->comm << 32 | (uint32_t)sample->cpu,
	                    .mode = sample->mode};
}

static inline void add_use(struct worker *worker, const struct task_state *task,
                           const struct sample *sample)
{
	worker->waiting[worker->waiting_count] =
	    (struct waiting_use){.use = use_of(task, sample), .weight = sample->weight};
	if (++worker->waiting_count == KEY_BATCH)
		add_waiting(worker);
}

/* While the table is small enough for the caches, hashing a whole use costs more than finding it.
 */
static inline void add_one_of_few_uses(struct worker *worker, const struct task_state *task,
                                       const struct sample *sample)
{
	struct use use = use_of(task, sample);
	struct waiting_use whole = {.use = use};
	uint64_t hash = hash_step(use.ip ^ use.data_source << 20, use.address << 12) ^
	                hash_step(use.thread, use.comm_and_cpu << 24);
	uint16_t *id = &worker->guesses[hash_top_bits(hash, GUESS_BITS)];
	if (*id >= worker->uses.count ||
	    !words_equal(key_table_key(&worker->uses, *id), whole.words, USE_WORDS))
		*id = key_table_add(&worker->uses, whole.words);
	uint64_t *sums = key_table_values(&worker->uses, *id);
	sums[0]++;
	sums[1] += sample->weight;
}

typedef void use_taker(struct c2c *c2c, struct worker *worker, struct timeline_reader *timeline,
                       const struct task_state *task, const struct sample *sample, uint64_t count);

/* Gives each use as one sample, with the weight of all. */
static void take_uses(struct c2c *c2c, struct worker *worker, use_taker *take)
{
	struct timeline_reader timeline;
	timeline_reader_init(&timeline, c2c->session->timeline);
	add_waiting(worker);
	for (uint32_t id = 0; id < worker->uses.count; id++) {
		const uint64_t *sums = key_table_values(&worker->uses, id);
		struct use use;
		memcpy(&use, key_table_key(&worker->uses, id), sizeof use);
		struct task_state task = {.pid = (int32_t)(use.thread >> 32),
		                          .tid = (int32_t)use.thread,
		                          .comm = use.comm_and_cpu >> 32,
		                          .space = use.spaces >> 32,
		                          .kernel_space = use.spaces};
		struct sample sample = {.ip = use.ip,
		                        .addr = use.address,
		                        .physical_address = use.physical_address,
		                        .data_source = use.data_source,
		                        .cpu = (int32_t)use.comm_and_cpu,
		                        .mode = use.mode,
		                        .weight = sums[1]};
		take(c2c, worker, &timeline, &task, &sample, sums[0]);
	}
}

static inline void count_contention(struct c2c *c2c, struct worker *worker,
                                    struct timeline_reader *timeline, const struct task_state *task,
                                    const struct sample *sample, uint64_t count)
{
	struct touch touch = touch_of(c2c, timeline, task, sample);
	uint64_t kinds = count_kinds(worker, sample, &touch, count);
	bool is_shared = kinds & (C2C_HITM | C2C_PEER);
	if (!is_shared && !(c2c->options.show_all && sample->addr))
		return;
	uint64_t *line = key_table_values(
	    &worker->lines, key_table_add_pair(&worker->lines, touch.line.owner, touch.line.offset));
	line[LINE_METRIC] += kinds & c2c_metric(c2c->options.display) ? count : 0;
	line[LINE_IS_SHARED] |= is_shared;
}

static void find_contention(void *context, unsigned index, struct timeline_reader *timeline,
                            const struct task_state *task, const struct sample *sample)
{
	struct scan *scan = context;
	struct worker *worker = &scan->workers[index];
	if (!scan->is_access[sample->event])
		return;
	if (worker->uses.count < FEW_USES)
		add_one_of_few_uses(worker, task, sample);
	else
		count_contention(scan->c2c, worker, timeline, task, sample, 1);
}

static void gather_uses(void *context, unsigned index, struct timeline_reader *timeline,
                        const struct task_state *task, const struct sample *sample)
{
	struct scan *scan = context;
	struct worker *worker = &scan->workers[index];
	if (!scan->is_access[sample->event] || !sample->addr)
		return;
	const struct mapping *data;
	uint32_t id =
	    find_line(scan->c2c, line_touched(timeline, task, sample, scan->c2c->line_size, &data));
	if (id == NO_ID)
		return;
	const uint64_t *line = key_table_values(&scan->c2c->line_ids, id);
	if (line[LINE_SHOWN_PLUS_ONE]) {
		add_use(worker, task, sample);
	} else {
		struct touch touch = touch_of(scan->c2c, timeline, task, sample);
		count_kinds(worker, sample, &touch, line[LINE_IS_SHARED]);
	}
}

static void add_access(struct c2c *c2c, struct worker *worker, struct timeline_reader *timeline,
                       const struct task_state *task, const struct sample *sample, uint64_t count)
{
	struct touch touch = touch_of(c2c, timeline, task, sample);
	uint32_t id = sample->addr ? find_line(c2c, touch.line) : NO_ID;
	if (id == NO_ID)
		return;
	const uint64_t *line = key_table_values(&c2c->line_ids, id);
	uint64_t kinds = count_kinds(worker, sample, &touch, line[LINE_IS_SHARED] ? count : 0);
	if (!line[LINE_SHOWN_PLUS_ONE])
		return;
	struct c2c_access access = {key_of(c2c, line[LINE_SHOWN_PLUS_ONE] - 1, &touch, task, sample),
	                            count, sample->weight};
	access.key.kinds = kinds;
	access.key.writes = sample->data_source & ACCESS_STORE || kinds & BIT(C2C_LOCKED);
	vec_push(&c2c->accesses, access);
}

/* Most uses are met by every worker, and what follows is done on one thread. */
static void move_uses(struct worker *from, struct worker *to)
{
	struct key_table *uses = &from->uses;
	uint32_t ids[KEY_BATCH];
	add_waiting(from);
	for (uint32_t first = 0, count; first < uses->count; first += count) {
		count = MIN(KEY_BATCH, uses->count - first);
		key_table_add_batch(&to->uses, key_table_key(uses, first), USE_WORDS + 2, count, ids);
		for (uint32_t i = 0; i < count; i++)
			for (unsigned sum = 0; sum < 2; sum++)
				key_table_values(&to->uses, ids[i])[sum] += key_table_values(uses, first + i)[sum];
	}
	key_table_free(uses);
}

static void take_worker(struct c2c *c2c, struct worker *worker, use_taker *take,
                        struct c2c_counts *counts)
{
	take_uses(c2c, worker, take);
	for (uint32_t id = 0; id < worker->kinds.count; id++) {
		const uint64_t *values = key_table_values(&worker->kinds, id);
		c2c_counts_add(counts, values[0], values[1]);
	}
	for (uint32_t id = 0; id < worker->lines.count; id++) {
		uint64_t *line = key_table_at(&c2c->line_ids, key_table_key(&worker->lines, id));
		line[LINE_METRIC] += key_table_values(&worker->lines, id)[LINE_METRIC];
		line[LINE_IS_SHARED] |= key_table_values(&worker->lines, id)[LINE_IS_SHARED];
	}
	key_table_free(&worker->kinds);
	key_table_free(&worker->lines);
}

static struct error *run_pass(struct scan *scan, struct scan_observer observer)
{
	struct session *session = scan->c2c->session;
	for (unsigned i = 0; i < session->runtime->threads; i++)
		key_table_free(&scan->workers[i].uses);
	observer.context = scan;
	observer.is_all_that_counts = true;
	observer.trace_needs = TRACE_NEEDS_EACH | TRACE_NEEDS_CPU | TRACE_NEEDS_DATA;
	AUTO(profile_free) struct profile totals = {0};
	return profile_build(
	    &totals, session,
	    &(struct query){.selection = scan->c2c->options.selection, .observer = observer});
}

static void choose_lines(struct c2c *c2c)
{
	uint64_t total = c2c_sum(&c2c->all, c2c_metric(c2c->options.display));
	for (uint32_t id = 0; id < c2c->line_ids.count; id++) {
		const uint64_t *key = key_table_key(&c2c->line_ids, id);
		uint64_t *line = key_table_values(&c2c->line_ids, id);
		c2c->shared_lines += line[LINE_IS_SHARED];
		bool matters = total && (double)line[LINE_METRIC] / total >= LEAST_SHARE;
		if (c2c->options.totals_only || !(matters || c2c->options.show_all))
			continue;
		vec_push(&c2c->lines, (struct c2c_line){.identity = {key[0], key[1]}});
		line[LINE_SHOWN_PLUS_ONE] = c2c->lines.count;
	}
}

struct error *c2c_scan(struct c2c *c2c)
{
	const struct session *session = c2c->session;
	unsigned threads = session->runtime->threads;
	AUTO_FREE struct worker *workers = NEW_ARRAY(struct worker, threads);
	AUTO_FREE bool *is_access = NEW_ARRAY(bool, session_event_count(session));
	for (uint32_t event = 0; event < session_event_count(session); event++)
		is_access[event] = event_has_accesses(session_event(session, event));
	struct scan scan = {c2c, is_access, workers};
	c2c->line_ids = KEY_TABLE(2, LINE_VALUES);
	for (unsigned i = 0; i < threads; i++) {
		workers[i].kinds = KEY_TABLE(2, 2);
		workers[i].lines = KEY_TABLE(2, LINE_SHOWN_PLUS_ONE);
		workers[i].uses = KEY_TABLE(USE_WORDS, 2);
	}
	struct error *error = run_pass(&scan, (struct scan_observer){.observe = find_contention});
	bool has_all_uses = true;
	for (unsigned i = 0; i < threads; i++) {
		has_all_uses &= workers[i].uses.count < FEW_USES;
		take_worker(c2c, &workers[i], count_contention, &c2c->all);
	}
	choose_lines(c2c);
	if (!error && !has_all_uses && c2c->line_ids.count)
		error = run_pass(&scan, (struct scan_observer){.observe = gather_uses});
	for (unsigned i = 1; i < threads; i++)
		move_uses(&workers[i], workers);
	c2c->accesses.capacity = workers->uses.count + KEY_BATCH;
	c2c->accesses.items = xmalloc_filled_soon(c2c->accesses.capacity, sizeof(struct c2c_access));
	for (unsigned i = 0; i < threads; i++) {
		take_worker(c2c, &workers[i], add_access, &c2c->shared);
		key_table_free(&workers[i].uses);
	}
	return error;
}

struct line_identity c2c_line_of(const struct c2c *c2c, struct timeline_reader *timeline,
                                 const struct task_state *task, const struct sample *sample)
{
	return touch_of(c2c, timeline, task, sample).line;
}

uint64_t c2c_kinds_of(uint64_t data_source)
{
	return kinds_of(data_source, true, true);
}

void c2c_samples_free(struct c2c_samples *samples)
{
	selection_free(&samples->of_line);
	profile_free(&samples->profile);
	vec_free(&samples->events);
	*samples = (struct c2c_samples){0};
}

struct error *c2c_samples_read(struct c2c_samples *samples, const struct c2c *c2c,
                               const struct c2c_line *line)
{
	struct session *session = c2c->session;
	c2c_samples_free(samples);
	samples->of_line.line_users = KEY_TABLE(2, 0);
	for (uint32_t i = 0; line && i < line->group.accesses.count; i++) {
		const struct c2c_key *key = &c2c->accesses.items[line->group.accesses.first + i].key;
		selection_add_line_use(&samples->of_line, key->pid, key->address - key->offset,
		                       c2c->line_size);
	}
	samples->selection = selection_narrowed(c2c->options.selection, &samples->of_line);
	for (uint32_t event = 0; event < session_event_count(session); event++)
		if (event_has_accesses(session_event(session, event)) &&
		    !event_is_dummy(session_event(session, event)))
			vec_push(&samples->events, event);
	return profile_build(&samples->profile, session,
	                     &(struct query){BIT(DIM_LOCATION), .selection = &samples->selection});
}

static uint32_t tag_row(void *context, struct timeline_reader *timeline,
                        const struct task_state *task, const struct sample *sample)
{
	const struct c2c *c2c = context;
	struct touch touch = touch_of(c2c, timeline, task, sample);
	uint32_t id = find_line(c2c, touch.line);
	if (id == NO_ID || !event_has_accesses(session_event(c2c->session, sample->event)))
		return NO_ID;
	uint32_t line = key_table_values(&c2c->line_ids, id)[LINE_SHOWN_PLUS_ONE] - 1;
	struct c2c_key key = key_of(c2c, line, &touch, task, sample);
	uint64_t words[ROW_KEY_WORDS];
	c2c_row_key(c2c, &key, words);
	return key_table_find(&c2c->row_ids, words);
}

struct error *c2c_find_chains(struct c2c *c2c, const struct graph_options *graph,
                              const struct stack_options *stacks)
{
	c2c->chain_selection = *c2c->options.selection;
	c2c->chain_selection.grouping = GROUPS_NONE;
	struct report_options options = {.sort = "",
	                                 .skip_empty = true,
	                                 .inlines = true,
	                                 .selection = &c2c->chain_selection,
	                                 .graph = *graph,
	                                 .stacks = *stacks,
	                                 .tagger = {tag_row, c2c}};
	struct report *chains = &c2c->chains;
	TRY(report_build(chains, c2c->session, &options));
	vec_resize(&c2c->first_chain, c2c->rows.count);
	vec_resize(&c2c->next_chain, chains->rows.count);
	vec_each (first, &c2c->first_chain)
		*first = NO_ID;
	for (size_t id = chains->rows.count; id--;) {
		uint64_t row =
		    row_key_value(chains->levels.items, report_row_data(chains, &chains->rows.items[id]), 0)
		        .low;
		c2c->next_chain.items[id] = c2c->first_chain.items[row];
		c2c->first_chain.items[row] = id;
	}
	return NULL;
}

/* Turns SPE records into samples, with their classes, thread, time and data source word. */
#include "base/sort.h"
#include "trace/spe/packets.h"
#include "trace/spe/spe.h"

#include <linux/perf_event.h>

/* Old system headers lack these. */
#define LEVEL_NUMBER_IO (UINT64_C(10) << PERF_MEM_LVLNUM_SHIFT)
#define PEER (UINT64_C(2) << 38)

#define LEVEL(mask, number)                                                                   \
	((uint64_t)PERF_MEM_LVL_##mask << PERF_MEM_LVL_SHIFT | (uint64_t)PERF_MEM_LVLNUM_##number \
	                                                           << PERF_MEM_LVLNUM_SHIFT)
#define SNOOP(how) ((uint64_t)PERF_MEM_SNOOP_##how << PERF_MEM_SNOOP_SHIFT)
#define SNOOP_BITS (UINT64_C(0x1f) << PERF_MEM_SNOOP_SHIFT)
#define HIT PERF_MEM_S(LVL, HIT)
#define MISS PERF_MEM_S(LVL, MISS)
#define REMOTE PERF_MEM_S(REMOTE, REMOTE)

#define FROM_L1 (LEVEL(L1, L1) | HIT)
#define FROM_L2 (LEVEL(L2, L2) | HIT)
#define FROM_L3 (LEVEL(L3, L3) | HIT)
#define FROM_RAM (LEVEL(LOC_RAM, RAM) | HIT | SNOOP(NONE))
#define FROM_OTHER_CHIP (LEVEL(REM_CCE1, ANY_CACHE) | REMOTE | PEER)

enum {
	SOURCE_LIMIT = 19,
	STEP_RECORDS = KEY_BATCH,
	SUM_LIMIT = (1 << 17) - 2 * STEP_RECORDS,
	BRANCH_CLASSES = BIT(CLASS_BRANCH_MISS) | BIT(CLASS_BRANCH),
	NOT_SUMMABLE = TRACE_NEEDS_EACH | TRACE_NEEDS_TIME | TRACE_NEEDS_BRANCHES | TRACE_NEEDS_DATA,
};

struct spe_sources {
	uint64_t meanings[SOURCE_LIMIT];
};

static const struct spe_sources arm_sources = {{
    [0] = FROM_L1 | SNOOP(NONE),
    [8] = FROM_L2 | SNOOP(NONE),
    [9] = FROM_L2 | PEER,        /* another core */
    [10] = FROM_L3 | PEER,       /* the cluster */
    [11] = FROM_L3 | SNOOP(HIT), /* the system cache */
    [12] = FROM_L3 | PEER,       /* another cluster */
    [13] = FROM_OTHER_CHIP,
    [14] = FROM_RAM,
}};

static const struct spe_sources ampere_sources = {{
    [0] = FROM_L2 | PEER,
    [3] = FROM_L3 | SNOOP(HIT),
    [5] = FROM_OTHER_CHIP,
    [7] = FROM_RAM,
    [8] = FROM_L1 | SNOOP(NONE),
    [9] = FROM_L2 | SNOOP(NONE),
}};

static const struct spe_sources hisilicon_sources = {{
    [0] = FROM_L2 | PEER,
    [1] = FROM_L2 | PEER | SNOOP(HITM),
    [2] = FROM_L3 | SNOOP(HIT),
    [3] = FROM_L3 | SNOOP(HITM),
    [4] = LEVEL(REM_CCE1, L3) | HIT | PEER,
    [5] = LEVEL(REM_CCE1, L3) | HIT | PEER | SNOOP(HITM),
    [6] = LEVEL(REM_CCE2, ANY_CACHE) | REMOTE | PEER,
    [7] = LEVEL(REM_CCE2, ANY_CACHE) | REMOTE | PEER | SNOOP(HITM),
    [8] = FROM_RAM,
    [9] = LEVEL(REM_RAM1, RAM) | HIT | REMOTE,
    [13] = PERF_MEM_S(LVL, IO) | LEVEL_NUMBER_IO | HIT | SNOOP(NONE),
    [16] = FROM_L2 | SNOOP(NONE),
    [17] = FROM_L2 | SNOOP(HITM),
    [18] = FROM_L1 | SNOOP(NONE),
}};

/* What a core's own numbers for data sources mean; NULL if that is not known. */
static const struct spe_sources *spe_sources_of(const struct spe_cpu *cpu)
{
	switch (spe_cpu_model(cpu)) {
	case 0x41d0c: /* Neoverse N1 */
	case 0x41d49: /* N2 */
	case 0x41d40: /* V1 */
	case 0x41d4f: /* V2 */
	case 0x41d84: /* V3 */
	case 0x41d4b: /* Cortex-A78C */
	case 0x41d4d: /* A715 */
	case 0x41d81: /* A720 */
	case 0x41d89: /* A720AE */
	case 0x41d87: /* A725 */
	case 0x41d44: /* X1 */
	case 0x41d4c: /* X1C */
	case 0x41d4e: /* X3 */
	case 0x41d82: /* X4 */
	case 0x41d85: /* X925 */
	case 0x4e010: /* NVIDIA Olympus */
		return &arm_sources;
	case 0xc0ac4: /* AmpereOne */
		return &ampere_sources;
	case 0x48d06: /* HIP12 */
		return &hisilicon_sources;
	default:
		return NULL;
	}
}

static const struct cache {
	uint32_t access, miss;
	uint64_t level;
} caches[] = {
    {SPE_L1_ACCESS, SPE_L1_MISS, LEVEL(L1, L1)},
    {SPE_L2_ACCESS, SPE_L2_MISS, LEVEL(L2, L2)},
    {SPE_LLC_ACCESS, SPE_LLC_MISS, LEVEL(L3, L3)},
};

static uint64_t furthest_level(uint64_t events)
{
	for (size_t i = ARRAY_COUNT(caches); i--;)
		if (events & (caches[i].access | caches[i].miss))
			return caches[i].level | (events & caches[i].miss ? MISS : HIT);
	return LEVEL(NA, NA);
}

/* The nearest cache that had the data. */
static uint64_t load_level(uint64_t events)
{
	for (size_t i = 0; i < ARRAY_COUNT(caches); i++) {
		if (events & caches[i].access && !(events & caches[i].miss))
			return caches[i].level | HIT;
		if (events & SPE_RECENTLY_FETCHED)
			return LEVEL(LFB, LFB) | HIT;
	}
	return furthest_level(events);
}

static uint64_t operation_and_level(const struct spe_record *record, uint64_t events,
                                    const struct spe_sources *sources)
{
	if (!spe_has(record, SPE_MEMORY_OPERATION))
		return PERF_MEM_S(OP, NA) | LEVEL(NA, NA);
	/* Cores with known sources give none for stores. */
	if (record->values[SPE_MEMORY_OPERATION] & SPE_STORE)
		return PERF_MEM_S(OP, STORE) |
		       (sources ? LEVEL(NA, NA) | SNOOP(NA) : furthest_level(events));
	uint64_t source = spe_has(record, SPE_SOURCE) ? record->values[SPE_SOURCE] : SOURCE_LIMIT;
	uint64_t meaning = sources && source < SOURCE_LIMIT ? sources->meanings[source] : 0;
	return PERF_MEM_S(OP, LOAD) | (meaning ? meaning : load_level(events));
}

static uint64_t spe_data_source(const struct spe_record *record, const struct spe_cpu *cpu,
                                const struct spe_sources *sources)
{
	uint64_t events = spe_get(record, SPE_EVENTS);
	uint64_t word = operation_and_level(record, events, sources);
	if (!(word & SNOOP_BITS) && events & SPE_SNOOPED)
		word |= events & SPE_MODIFIED ? SNOOP(HITM) : SNOOP(HIT);
	else if (!(word & SNOOP_BITS))
		word |= cpu->known_events & SPE_SNOOPED ? SNOOP(NONE) : SNOOP(NA);
	if (events & SPE_REMOTE)
		word |= REMOTE;
	if (events & (SPE_TLB_ACCESS | SPE_TLB_MISS))
		word |= PERF_MEM_S(TLB, WK) |
		        (events & SPE_TLB_MISS ? PERF_MEM_S(TLB, MISS) : PERF_MEM_S(TLB, HIT));
	return word;
}

/* The kernel's numbers, in a branch entry's type. */
enum {
	TYPE_UNKNOWN = 0,
	TYPE_CONDITIONAL = 1,
	TYPE_JUMP = 2,
	TYPE_INDIRECT = 3,
	TYPE_CALL = 4,
	TYPE_RETURN = 6,
	TYPE_CONDITIONAL_CALL = 9,
	TYPE_CONDITIONAL_RETURN = 10,
};

/* A row of `contexts`: a thread with one name and one set of mappings, and a moment of that. */
enum {
	CONTEXT_THREAD_CPU,
	CONTEXT_SPACES,
	CONTEXT_PID_COMM,
	CONTEXT_KEY_WORDS,
	CONTEXT_TIME = CONTEXT_KEY_WORDS,
	CONTEXT_POSITION,
	CONTEXT_WORDS,
};

/* A row of `sums`: records that are equal for the query. */
enum {
	SUM_IP,
	SUM_CONTEXT_CLASSES,
	SUM_KEY_WORDS,
	SUM_COUNT = SUM_KEY_WORDS,
};

struct spe_reader {
	const struct spe *spe;
	const struct aux_queue *queue;
	const struct aux_buffer *buffer;
	const struct spe_cpu *cpu;
	const struct spe_sources *sources;
	struct bytes bytes; /* the buffer, up to the end of the piece */
	size_t start, offset;
	struct spe_shapes shapes;
	uint64_t records_seen; /* in the queue */
	struct running_thread running;
	struct sample sample;
	struct branch_entry branches[2];
	struct key_table contexts, sums;
	uint32_t context; /* of the last record */
	/* The keys of a step are added together, so that their cache misses overlap. */
	uint64_t new_keys[STEP_RECORDS][SUM_KEY_WORDS];
	size_t new_key_count;
};

struct error *spe_begin(struct trace_reader *reader, const struct trace_piece *piece)
{
	struct spe_reader *state = reader->state;
	if (!state) {
		state = reader->state = NEW(struct spe_reader);
		state->spe = reader->trace->state;
		state->sums = KEY_TABLE(SUM_KEY_WORDS, 1);
		state->contexts = KEY_TABLE(CONTEXT_KEY_WORDS, CONTEXT_WORDS - CONTEXT_KEY_WORDS);
		state->sample.period = reader->trace->options.period;
		state->sample.branch_hw_index = UINT64_MAX;
		state->sample.branches = state->branches;
	}
	state->queue = &reader->trace->aux.queues.items[piece->queue];
	state->buffer = &state->queue->buffers.items[piece->buffer];
	state->cpu = spe_cpu(state->spe, state->queue->cpu);
	state->sources = spe_sources_of(state->cpu);
	state->bytes = (struct bytes){state->buffer->bytes.data, piece->start + piece->size};
	state->start = state->offset = piece->start;
	state->records_seen = piece->units_before;
	state->running = (struct running_thread){0};
	return NULL;
}

/* The AUX record that told of a byte of the buffer, or NULL. */
static const struct aux_fragment *fragment_at(const struct spe_reader *state, size_t offset)
{
	const struct aux_fragment *fragments = state->queue->fragments.items;
	uint64_t aux_offset = state->buffer->offset + offset;
	size_t past =
	    count_at_most(fragments, state->queue->fragments.count, sizeof *fragments, aux_offset);
	return past && aux_offset - fragments[past - 1].offset < fragments[past - 1].size
	           ? &fragments[past - 1]
	           : NULL;
}

/* The top byte holds the exception level, which tells whether the address is the kernel's. */
static inline uint64_t code_address(uint64_t payload)
{
	unsigned level = bit_field(payload, 61, 2);
	bool is_high = payload >> 63 && (level == 1 || level == 2);
	return bit_field(payload, 0, 56) | (is_high ? UINT64_C(0xff) << 56 : 0);
}

/* The top byte is a tag. */
static uint64_t data_address(uint64_t payload)
{
	return bit_field(payload, 0, 56) | (bit_field(payload, 52, 4) == 15 ? UINT64_C(0xff) << 56 : 0);
}

static inline uint8_t simd_unit(const struct spe_record *record)
{
	uint64_t other = spe_get(record, SPE_OTHER_OPERATION);
	uint64_t memory = spe_get(record, SPE_MEMORY_OPERATION);
	if (spe_other_is_sve(other) || spe_memory_is_sve(memory))
		return SIMD_SVE;
	if (spe_other_is_sme(other))
		return SIMD_SME;
	return (other & 0xfc) == 4 || (memory & 0xfe) == 4 ? SIMD_ASE : 0;
}

static uint8_t simd_flags(const struct spe_record *record)
{
	uint8_t unit = simd_unit(record);
	uint64_t events = spe_get(record, SPE_EVENTS);
	uint64_t operation =
	    spe_get(record, SPE_OTHER_OPERATION) | spe_get(record, SPE_MEMORY_OPERATION);
	if (!unit)
		return 0;
	if (unit == SIMD_SVE && !(operation & SPE_PREDICATED))
		return unit | SIMD_DISABLED;
	if (events & (SPE_PARTIAL_PREDICATE | SPE_EMPTY_PREDICATE))
		return unit | (events & SPE_PARTIAL_PREDICATE ? SIMD_PARTIAL : SIMD_EMPTY);
	return unit | (unit == SIMD_SVE ? SIMD_FULL : 0);
}

static inline uint32_t classes_of(const struct spe_record *record)
{
	uint64_t events = spe_get(record, SPE_EVENTS);
	bool is_memory = spe_has(record, SPE_MEMORY_OPERATION) || simd_unit(record);
	return !!(events & SPE_L1_MISS) << CLASS_L1_MISS |
	       !!(events & SPE_L1_ACCESS) << CLASS_L1_ACCESS |
	       !!(events & SPE_LLC_MISS) << CLASS_LLC_MISS |
	       !!(events & SPE_LLC_ACCESS) << CLASS_LLC_ACCESS |
	       !!(events & SPE_TLB_MISS) << CLASS_TLB_MISS |
	       !!(events & SPE_TLB_ACCESS) << CLASS_TLB_ACCESS |
	       !!(events & SPE_MISPREDICTED) << CLASS_BRANCH_MISS |
	       spe_has(record, SPE_BRANCH_OPERATION) << CLASS_BRANCH |
	       !!(events & SPE_REMOTE) << CLASS_REMOTE | is_memory << CLASS_MEMORY |
	       1 << CLASS_INSTRUCTION;
}

static uint32_t branch_kind(const struct spe_record *record)
{
	if (!spe_has(record, SPE_BRANCH_OPERATION))
		return 0;
	uint64_t operation = record->values[SPE_BRANCH_OPERATION], events = spe_get(record, SPE_EVENTS);
	enum spe_link link = bit_field(operation, 3, 2);
	/* Where the core does not say, most indirect branches are returns. */
	bool returns = link == SPE_LINK_RETURN || (!link && operation & SPE_INDIRECT);
	return KIND_BRANCH | (link == SPE_LINK_CALL ? KIND_CALL : 0) | (returns ? KIND_RETURN : 0) |
	       (operation & SPE_CONDITIONAL ? KIND_CONDITIONAL : 0) |
	       (events & SPE_MISPREDICTED ? KIND_MISPREDICTED : 0) |
	       (events & SPE_NOT_TAKEN ? KIND_NOT_TAKEN : 0) |
	       (events & SPE_IN_TRANSACTION ? KIND_IN_TX : 0);
}

static uint64_t branch_type(uint64_t operation, uint32_t kind)
{
	bool is_conditional = kind & KIND_CONDITIONAL;
	if (kind & KIND_CALL)
		return is_conditional ? TYPE_CONDITIONAL_CALL : TYPE_CALL;
	if (kind & KIND_RETURN)
		return is_conditional ? TYPE_CONDITIONAL_RETURN : TYPE_RETURN;
	if (is_conditional)
		return TYPE_CONDITIONAL;
	if (operation & SPE_INDIRECT)
		return TYPE_INDIRECT;
	return bit_field(operation, 3, 2) == SPE_LINK_NEITHER ? TYPE_JUMP : TYPE_UNKNOWN;
}

/* The sampled branch, then the target of the one before it. Returns how many there are. */
static uint32_t fill_branches(struct spe_reader *state, const struct spe_record *record,
                              uint32_t kind, uint32_t depth)
{
	uint32_t count = 0;
	if (kind)
		state->branches[count++] = (struct branch_entry){
		    state->sample.ip, code_address(spe_get(record, SPE_TARGET)),
		    (kind & KIND_MISPREDICTED ? BRANCH_FLAG_MISPREDICTED : BRANCH_FLAG_PREDICTED) |
		        (kind & KIND_IN_TX ? BRANCH_FLAG_IN_TRANSACTION : 0) | state->sample.weight << 4 |
		        branch_type(record->values[SPE_BRANCH_OPERATION], kind) << 20 |
		        (kind & KIND_NOT_TAKEN ? BIT(33) : 0)};
	uint64_t previous = code_address(spe_get(record, SPE_PREVIOUS_TARGET));
	if (previous && count < depth)
		state->branches[count++] = (struct branch_entry){.to = previous};
	return count;
}

static void emit_record(struct trace_reader *reader, const struct spe_record *record,
                        uint32_t classes)
{
	struct spe_reader *state = reader->state;
	struct sample *sample = &state->sample;
	const struct itrace_options *options = &reader->trace->options;
	sample->weight = spe_get(record, SPE_TOTAL_LATENCY);
	sample->simd = simd_flags(record);
	uint32_t kind = branch_kind(record);
	uint32_t branches =
	    itrace_has(options, 'l') ? fill_branches(state, record, kind, options->branch_depth) : 0;
	uint64_t source = spe_has(record, SPE_MEMORY_OPERATION) || sample->simd
	                      ? spe_data_source(record, state->cpu, state->sources)
	                      : 0;
	for (; classes; classes &= classes - 1) {
		enum spe_class class = __builtin_ctz(classes);
		bool is_branch = BIT(class) & BRANCH_CLASSES;
		bool is_flow = is_branch || class == CLASS_INSTRUCTION;
		sample->event = state->spe->events[class];
		sample->addr = is_flow ? code_address(spe_get(record, SPE_TARGET))
		                       : data_address(spe_get(record, SPE_DATA_ADDRESS));
		sample->physical_address =
		    is_branch ? 0 : bit_field(spe_get(record, SPE_PHYSICAL_ADDRESS), 0, 56);
		sample->data_source = is_branch ? 0 : source;
		sample->branch_kind = is_flow ? kind : 0;
		sample->branch_count = is_flow ? branches : 0;
		trace_emit(reader, sample);
	}
}

static inline void set_ip(struct sample *sample, uint64_t ip)
{
	sample->ip = ip;
	sample->misc = sample->mode = ip >> 63 ? MODE_KERNEL : MODE_USER;
}

static void emit_sums(struct trace_reader *reader)
{
	struct spe_reader *state = reader->state;
	struct sample sample = {.period = state->sample.period};
	for (uint32_t row = 0; row < state->sums.count; row++) {
		const uint64_t *sum = key_table_key(&state->sums, row);
		const uint64_t *context = key_table_key(&state->contexts, sum[SUM_CONTEXT_CLASSES] >> 32);
		set_ip(&sample, sum[SUM_IP]);
		sample.repeats = sum[SUM_COUNT] - 1;
		sample.pid = (int32_t)(context[CONTEXT_PID_COMM] >> 32);
		sample.tid = (int32_t)(context[CONTEXT_THREAD_CPU] >> 32);
		sample.cpu = (int32_t)context[CONTEXT_THREAD_CPU];
		sample.time = context[CONTEXT_TIME];
		sample.position = context[CONTEXT_POSITION];
		for (uint32_t classes = sum[SUM_CONTEXT_CLASSES]; classes; classes &= classes - 1) {
			sample.event = state->spe->events[__builtin_ctz(classes)];
			trace_emit(reader, &sample);
		}
	}
	key_table_free(&state->sums);
	key_table_free(&state->contexts);
}

static inline void sum_record(struct trace_reader *reader, const struct task_state *task,
                              uint32_t classes)
{
	struct spe_reader *state = reader->state;
	const struct sample *sample = &state->sample;
	uint32_t cpu = reader->pass->needs & TRACE_NEEDS_CPU ? sample->cpu : -1;
	uint64_t key[CONTEXT_KEY_WORDS] = {
	    [CONTEXT_THREAD_CPU] = (uint64_t)sample->tid << 32 | cpu,
	    [CONTEXT_SPACES] = (uint64_t)task->space << 32 | task->kernel_space,
	    [CONTEXT_PID_COMM] = (uint64_t)task->pid << 32 | task->comm,
	};
	if (UNLIKELY(!state->contexts.count ||
	             memcmp(key, key_table_key(&state->contexts, state->context), sizeof key) != 0)) {
		state->context = key_table_add(&state->contexts, key);
		uint64_t *context = key_table_key(&state->contexts, state->context);
		context[CONTEXT_TIME] = sample_moment(sample).time;
		context[CONTEXT_POSITION] = sample->position;
	}
	uint64_t *sum = state->new_keys[state->new_key_count++];
	sum[SUM_IP] = sample->ip;
	sum[SUM_CONTEXT_CLASSES] = (uint64_t)state->context << 32 | classes;
}

static void add_new_keys(struct trace_reader *reader)
{
	struct spe_reader *state = reader->state;
	uint32_t ids[KEY_BATCH];
	key_table_add_batch(&state->sums, state->new_keys[0], SUM_KEY_WORDS, state->new_key_count, ids);
	for (size_t i = 0; i < state->new_key_count; i++)
		++*key_table_values(&state->sums, ids[i]);
	state->new_key_count = 0;
	if (state->sums.count >= SUM_LIMIT)
		emit_sums(reader);
}

/* With no timestamp, the nearest time known is that at which the kernel handed the record over. */
static inline void set_time(struct trace_reader *reader, const struct spe_record *record)
{
	struct spe_reader *state = reader->state;
	const struct aux_clock *clock = &reader->trace->aux.clock;
	struct sample *sample = &state->sample;
	if (LIKELY(spe_has(record, SPE_TIMESTAMP) && clock->known && state->spe->has_times)) {
		sample->time = aux_clock_time(clock, record->values[SPE_TIMESTAMP]);
		sample->lookup_time = 0;
		return;
	}
	const struct aux_fragment *fragment = fragment_at(state, record->start);
	sample->time = fragment ? fragment->time : 0;
	sample->lookup_time = sample->time ? 0 : TRACE_END_TIME;
}

static inline int32_t thread_of(struct trace_reader *reader, const struct spe_record *record)
{
	struct spe_reader *state = reader->state;
	if (record->present & (BIT(SPE_CONTEXT_EL1) | BIT(SPE_CONTEXT_EL2)))
		return (int32_t)
		    record->values[spe_has(record, SPE_CONTEXT_EL2) ? SPE_CONTEXT_EL2 : SPE_CONTEXT_EL1];
	if (spe_has(record, SPE_TIMESTAMP) && state->sample.time) {
		uint64_t time = state->sample.time;
		if (time < state->running.from || time >= state->running.until)
			state->running = aux_running_thread(&reader->trace->aux, state->queue->cpu, time);
		if (state->running.tid != -1)
			return state->running.tid;
	}
	/* An event that follows tasks hands its data over before each switch. */
	const struct aux_fragment *fragment =
	    state->queue->tid == -1 ? NULL : fragment_at(state, record->start);
	return fragment && fragment->tid > 0 ? fragment->tid : state->queue->tid;
}

static inline void take_record(struct trace_reader *reader, const struct spe_record *record)
{
	struct spe_reader *state = reader->state;
	struct sample *sample = &state->sample;
	if (UNLIKELY(sample->period > 1) && ++state->records_seen % sample->period)
		return;
	uint32_t classes = classes_of(record) & state->spe->classes;
	if (!classes)
		return;
	set_ip(sample, code_address(record->values[SPE_PC]));
	set_time(reader, record);
	sample->position = state->buffer->position;
	sample->cpu = state->queue->cpu;
	sample->tid = thread_of(reader, record);
	const struct task_state *task =
	    timeline_task(&reader->timeline, -1, sample->tid, sample_moment(sample));
	sample->pid = task->pid;
	if (reader->pass->needs & NOT_SUMMABLE)
		emit_record(reader, record, classes);
	else
		sum_record(reader, task, classes);
}

/* A snapshot may begin inside a record, and a full buffer may end in one; neither is damage. */
static bool is_expected_cut(const struct spe_reader *state, size_t start, size_t end)
{
	const struct aux_buffer *buffer = state->buffer;
	bool is_first = buffer == state->queue->buffers.items;
	uint64_t follows = is_first ? 0 : buffer[-1].offset + buffer[-1].bytes.size;
	const struct aux_fragment *fragment = fragment_at(state, start);
	if (!state->offset && end < SPE_RECORD_LIMIT && align_up(buffer->offset, 8) != follows)
		return true;
	return fragment && fragment->flags & AUX_PARTIAL &&
	       fragment->offset + fragment->size - (buffer->offset + start) < SPE_RECORD_LIMIT;
}

static void skip_damage(struct trace_reader *reader, size_t start)
{
	struct spe_reader *state = reader->state;
	size_t end = spe_find_record(state->bytes, start + 1);
	if (!is_expected_cut(state, start, end))
		trace_report_gap(reader,
		                 &(struct trace_gap){.cause = GAP_DAMAGE,
		                                     .position = state->buffer->data_position + start,
		                                     .skipped = end - start,
		                                     .pid = -1,
		                                     .tid = state->queue->tid,
		                                     .cpu = state->queue->cpu,
		                                     .code = 3,
		                                     .text = "Bad packet"});
	state->offset = end;
}

/* Returns false at the end of the piece. */
static bool read_records(struct trace_reader *reader)
{
	struct spe_reader *state = reader->state;
	struct spe_record record = {0};
	for (int left = STEP_RECORDS; left; left--) {
		enum spe_reading reading =
		    spe_read_shaped(&state->shapes, state->bytes, state->offset, &record);
		if (UNLIKELY(reading == SPE_NO_MORE)) {
			recording_release_around(reader->trace->recording,
			                         state->buffer->data_position + state->start,
			                         state->bytes.size - state->start);
			return false;
		}
		if (UNLIKELY(reading == SPE_DAMAGED)) {
			skip_damage(reader, record.start);
			continue;
		}
		state->offset = record.end;
		if (UNLIKELY(reader->measuring))
			reader->units++;
		else
			take_record(reader, &record);
	}
	return true;
}

bool spe_step(struct trace_reader *reader)
{
	bool goes_on = read_records(reader);
	add_new_keys(reader);
	return goes_on;
}

void spe_finish(struct trace_reader *reader)
{
	emit_sums(reader);
	free(reader->state);
}

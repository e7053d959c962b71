#include "timeline/switch_waits.h"

#include "base/parallel.h"
#include "base/sort.h"

enum {
	MOMENT_BITS = 21, /* waits are joined within 2 ms, so none moves further than that */
	PREFETCH_DISTANCE = 2048,
	RECENT_THREADS = 64,
	STEPS_IN_A_BLOCK = 1 << 17,
};

/* A place is a thread, or a thread with one stack in one moment. These words tell them apart. */
enum {
	PLACE_THREAD,
	PLACE_MOMENT,
	PLACE_STACK, /* a hash */
	PLACE_KEY,
	PLACE_SAMPLE = PLACE_KEY, /* the position of its first sample plus one, or 0 */
	PLACE_LENGTH,             /* of its waits */
	PLACE_END,
	PLACE_WORDS,
};

#define PLACE_TABLE KEY_TABLE(PLACE_KEY, PLACE_WORDS - PLACE_KEY)

/* A thread_event in a third of the room. If its place has a stack, that comes just before it. */
struct step {
	uint64_t time;
	uint32_t place; /* of its chunk */
	enum thread_step step;
};

/* Steps that follow each other in a chunk and in time, as those of one CPU's buffer do. */
struct run {
	const struct step *next, *end;
	uint32_t chunk, number; /* the latter breaks ties */
};

typedef VEC(struct run) run_vec;

struct chunk_steps {
	struct key_table places;
	u32_vec place_ids; /* among those of all chunks */
	run_vec runs;
	uint64_t latest;
	struct error *damage;
};

struct reader {
	struct sample_reader samples;
	struct timeline_reader timeline;
	VEC(struct step *) blocks;
	struct step *free, *block_end;
	uint32_t recent_places[RECENT_THREADS][2]; /* guesses: without a stack, and with one */
};

struct deriver {
	const struct recording *recording;
	uint32_t event;
	unsigned threads;
	size_t trailer_size; /* of the first event, or 0 unless all begin with the thread and time */
	struct switch_waits *result;
	struct reader *readers;     /* by worker */
	struct chunk_steps *chunks; /* by chunk */
	struct key_table places;
};

static uint64_t thread_word(int32_t pid, int32_t tid)
{
	return (uint64_t)pid << 32 | (uint32_t)tid;
}

static inline void add_step(struct reader *reader, struct chunk_steps *chunk, struct step step)
{
	bool goes_on = chunk->runs.count && reader->free[-1].time <= step.time;
	if (UNLIKELY(reader->free == reader->block_end)) {
		reader->free = xmalloc_filled_soon(STEPS_IN_A_BLOCK, sizeof step);
		reader->block_end = reader->free + STEPS_IN_A_BLOCK;
		vec_push(&reader->blocks, reader->free);
		goes_on = false;
	}
	if (UNLIKELY(!goes_on))
		vec_push(&chunk->runs, (struct run){.next = reader->free});
	*reader->free++ = step;
	vec_last(&chunk->runs)->end = reader->free;
	chunk->latest = MAX(chunk->latest, step.time);
}

static inline uint32_t add_place(struct reader *reader, struct chunk_steps *chunk,
                                 const uint64_t key[PLACE_KEY])
{
	uint32_t *id =
	    &reader->recent_places[key[PLACE_THREAD] % RECENT_THREADS][key[PLACE_MOMENT] > 0];
	if (*id >= chunk->places.count ||
	    !words_equal(key_table_key(&chunk->places, *id), key, PLACE_KEY))
		*id = key_table_add(&chunk->places, key);
	return *id;
}

/* Covers all that a report can tell samples apart by, except the time. */
static uint64_t hash_stack(struct reader *reader, const struct sample *sample)
{
	if (sample->user_stack.size || sample->branch_count)
		return hash_word(sample->position);
	const struct task_state *task =
	    timeline_task(&reader->timeline, sample->pid, sample->tid, sample_moment(sample));
	const uint64_t words[] = {sample->ip, sample->cgroup, (uint64_t)sample->cpu << 32 | task->comm,
	                          (uint64_t)task->kernel_space << 32 | task->space};
	return hash_words(words, ARRAY_COUNT(words)) +
	       hash_bytes(sample->chain, sample->chain_count * sizeof(uint64_t));
}

/* Returns false if an earlier sample stands for this one. */
static bool read_sample(const struct deriver *deriver, struct reader *reader,
                        struct chunk_steps *chunk, const struct record *record)
{
	const struct sample *sample = &reader->samples.sample;
	if (!sample_parse_quietly(&reader->samples, record) || sample->event != deriver->event ||
	    sample->tid <= 0)
		return true;
	uint32_t place =
	    add_place(reader, chunk,
	              (uint64_t[]){thread_word(sample->pid, sample->tid),
	                           1 + (sample->time >> MOMENT_BITS), hash_stack(reader, sample)});
	add_step(reader, chunk, (struct step){sample->time, place, STEP_LAST_STACK});
	uint64_t *first = &key_table_key(&chunk->places, place)[PLACE_SAMPLE];
	if (*first)
		return false;
	*first = sample->position + 1;
	return true;
}

/* Nearly all side records are such switches, which need no search for their event. */
static bool read_usual_switch(const struct deriver *deriver, const struct record *record,
                              struct thread_event *event)
{
	size_t other_thread = record->type == RECORD_SWITCH_CPU_WIDE ? sizeof(uint64_t) : 0;
	if (!record_is_switch(record->type) || !deriver->trailer_size ||
	    record->body.size != other_thread + deriver->trailer_size)
		return false;
	const uint8_t *trailer = record->body.data + other_thread;
	bool swap = deriver->recording->swap;
	*event = (struct thread_event){.time = load_u64(trailer + 8, swap),
	                               .pid = (int32_t)load_u32(trailer, swap),
	                               .tid = (int32_t)load_u32(trailer + 4, swap),
	                               .step = thread_step_of_switch(record->misc)};
	return thread_event_is_real(event);
}

static size_t find_trailer_size(const struct recording *recording)
{
	vec_each (event, &recording->events)
		if (!event_samples(event, SAMPLE_TID) || !event_samples(event, SAMPLE_TIME))
			return 0;
	const struct event_attr *first = &recording->events.items->attr;
	return attr_has(first, ATTR_SAMPLE_ID_ALL)
	           ? sizeof(uint64_t) * __builtin_popcountll(first->sample_type & SAMPLE_TRAILER_FIELDS)
	           : 0;
}

static void read_side_record(const struct deriver *deriver, struct reader *reader,
                             struct chunk_steps *chunk, const struct record *record)
{
	struct thread_event event;
	struct error *damage = NULL;
	if (!read_usual_switch(deriver, record, &event) &&
	    !thread_event_read(deriver->recording, record, &event, &damage)) {
		/* The timeline tells of damage to the other kinds. */
		if (record_is_switch(record->type) && !chunk->damage)
			chunk->damage = damage;
		else
			error_free(damage);
		return;
	}
	uint64_t thread = thread_word(event.pid, event.tid);
	struct step *last = chunk->runs.count ? reader->free - 1 : NULL;
	if (last && last->step == STEP_LAST_STACK && last->time <= event.time &&
	    (event.step == STEP_BLOCK || event.step == STEP_PREEMPT) &&
	    key_table_key(&chunk->places, last->place)[PLACE_THREAD] == thread) {
		*last = (struct step){event.time, last->place, event.step};
		chunk->latest = MAX(chunk->latest, event.time);
		return;
	}
	uint32_t place = add_place(reader, chunk, (uint64_t[PLACE_KEY]){thread});
	add_step(reader, chunk, (struct step){event.time, place, event.step});
}

static void read_chunk(void *context, unsigned worker, size_t index)
{
	const struct deriver *deriver = context;
	const struct recording *recording = deriver->recording;
	const struct chunk *whole = &recording->chunks.items[index];
	struct reader *reader = &deriver->readers[worker];
	struct chunk_steps chunk = {.places = PLACE_TABLE};
	chunk_vec pieces = {0};
	bool is_in_piece = false;
	struct record record;
	for (struct record_walk walk = recording_walk(recording, whole);
	     record_walk_next(&walk, &record);) {
		for (size_t ahead = PREFETCH_DISTANCE; ahead < PREFETCH_DISTANCE + 3 * 64; ahead += 64)
			__builtin_prefetch(record.body.data + ahead);
		if (record.type != RECORD_SAMPLE) {
			read_side_record(deriver, reader, &chunk, &record);
			continue;
		}
		bool is_kept = read_sample(deriver, reader, &chunk, &record);
		if (is_kept && !is_in_piece)
			vec_push(&pieces, (struct chunk){.position = record.position});
		if (is_kept)
			vec_last(&pieces)->size = walk.position - vec_last(&pieces)->position;
		is_in_piece = is_kept;
	}
	/* With leader sampling, each sample's periods depend on the one before. */
	if (recording_samples(recording, SAMPLE_READ)) {
		pieces.count = 0;
		vec_push(&pieces, *whole);
	}
	key_table_seal(&chunk.places);
	deriver->chunks[index] = chunk;
	deriver->result->pieces.items[index] = pieces;
	recording_release_behind(recording, whole, deriver->threads);
}

/* The first sample in the file wins, so the result does not depend on where chunks end. */
static void join_places(struct deriver *deriver, struct chunk_steps *chunk)
{
	for (uint32_t id = 0; id < chunk->places.count; id++) {
		const uint64_t *own = key_table_key(&chunk->places, id);
		uint32_t place = key_table_add(&deriver->places, own);
		uint64_t *shared = key_table_key(&deriver->places, place);
		shared[PLACE_SAMPLE] = shared[PLACE_SAMPLE] ?: own[PLACE_SAMPLE];
		vec_push(&chunk->place_ids, place);
	}
	key_table_free(&chunk->places);
}

static void take_wait(void *context, const struct wait *wait)
{
	struct key_table *places = &((struct deriver *)context)->places;
	uint32_t id = wait->stack - 1;
	if (!wait->stack)
		id = key_table_add(places,
		                   (uint64_t[PLACE_KEY]){thread_word(wait->pid, wait->tid),
		                                         1 + ((wait->end - wait->length) >> MOMENT_BITS)});
	uint64_t *place = key_table_key(places, id);
	place[PLACE_LENGTH] += wait->length;
	place[PLACE_END] = wait->end;
}

static void follow_step(const struct deriver *deriver, struct thread_states *states,
                        const struct run *run)
{
	uint32_t id = deriver->chunks[run->chunk].place_ids.items[run->next->place];
	const uint64_t *place = key_table_key(&deriver->places, id);
	thread_states_step(states, &(struct thread_event){.time = run->next->time,
	                                                  .stack = place[PLACE_SAMPLE] ? id + 1 : 0,
	                                                  .pid = (int32_t)(place[PLACE_THREAD] >> 32),
	                                                  .tid = (int32_t)place[PLACE_THREAD],
	                                                  .step = run->next->step});
}

static int compare_runs(const void *left, const void *right)
{
	const struct run *a = left, *b = right;
	return COMPARE(a->next->time, b->next->time) ?: COMPARE(a->number, b->number);
}

static void follow_runs(const struct deriver *deriver, struct thread_states *states, run_vec *runs)
{
	/* The runs that have begun are a heap before `count`. The others follow in order. */
	vec_sort(runs, compare_runs);
	struct run *heap = runs->items;
	for (size_t count = 0, waiting = 0; count || waiting < runs->count;) {
		size_t at = 0;
		struct run run;
		if (waiting < runs->count && (!count || compare_runs(&heap[waiting], heap) < 0)) {
			run = heap[waiting++];
			for (at = count++; at; at = (at - 1) / 2)
				heap[at] = heap[(at - 1) / 2];
		} else {
			run = heap[0];
		}
		follow_step(deriver, states, &run);
		if (++run.next == run.end)
			run = heap[--count];
		for (size_t child; (child = 2 * at + 1) < count; at = child) {
			child += child + 1 < count && compare_runs(&heap[child + 1], &heap[child]) < 0;
			if (compare_runs(&run, &heap[child]) < 0)
				break;
			heap[at] = heap[child];
		}
		if (count)
			heap[at] = run;
	}
}

static void follow_threads(struct deriver *deriver, cpu_span_vec *spans, struct runtime *runtime)
{
	struct cursor sample_times = recording_feature(deriver->recording, FEATURE_SAMPLE_TIME);
	cursor_u64(&sample_times);
	uint64_t end = cursor_u64(&sample_times);
	AUTO_VEC run_vec runs = {0};
	struct error *damage = NULL;
	for (uint32_t i = 0; i < deriver->recording->chunks.count; i++) {
		struct chunk_steps *chunk = &deriver->chunks[i];
		join_places(deriver, chunk);
		vec_each (run, &chunk->runs) {
			struct run numbered = {run->next, run->end, i, runs.count};
			vec_push(&runs, numbered);
		}
		end = MAX(end, chunk->latest);
		if (damage)
			error_free(chunk->damage);
		else
			damage = chunk->damage;
	}
	runtime_say_error(runtime, SEVERITY_DAMAGE, damage);
	AUTO(thread_states_free) struct thread_states states = THREAD_STATES_INIT(take_wait, deriver);
	follow_runs(deriver, &states, &runs);
	thread_states_end_spans(&states, end);
	thread_states_end_waits(&states, end, 0);
	vec_each (span, &states.spans)
		vec_push(spans, *span);
}

/* Places were numbered in the order of the file, so those with samples are in order already. */
static void list_waits(const struct deriver *deriver, bool with_samples)
{
	for (uint32_t id = 0; id < deriver->places.count; id++) {
		const uint64_t *place = key_table_key(&deriver->places, id);
		if (place[PLACE_LENGTH] && (place[PLACE_SAMPLE] != 0) == with_samples)
			vec_push(&deriver->result->waits,
			         (struct wait){place[PLACE_END], place[PLACE_LENGTH], place[PLACE_SAMPLE],
			                       (int32_t)(place[PLACE_THREAD] >> 32),
			                       (int32_t)place[PLACE_THREAD]});
	}
}

static void deriver_free(struct deriver *deriver)
{
	for (unsigned i = 0; i < deriver->threads; i++) {
		sample_reader_free(&deriver->readers[i].samples);
		vec_each (block, &deriver->readers[i].blocks)
			free(*block);
		vec_free(&deriver->readers[i].blocks);
	}
	for (size_t i = 0; i < deriver->recording->chunks.count; i++) {
		vec_free(&deriver->chunks[i].place_ids);
		vec_free(&deriver->chunks[i].runs);
	}
	free(deriver->readers);
	free(deriver->chunks);
	key_table_free(&deriver->places);
}

void switch_waits_derive(struct switch_waits *result, cpu_span_vec *spans,
                         const struct recording *recording, const struct timeline *timeline,
                         uint32_t event, struct runtime *runtime)
{
	AUTO(deriver_free) struct deriver deriver = {
	    .recording = recording,
	    .event = event,
	    .threads = runtime->threads,
	    .trailer_size = find_trailer_size(recording),
	    .result = result,
	    .readers = NEW_ARRAY(struct reader, runtime->threads),
	    .chunks = NEW_ARRAY(struct chunk_steps, recording->chunks.count),
	    .places = PLACE_TABLE};
	for (unsigned i = 0; i < deriver.threads; i++) {
		sample_reader_init(&deriver.readers[i].samples, recording);
		timeline_reader_init(&deriver.readers[i].timeline, timeline);
	}
	vec_resize(&result->pieces, recording->chunks.count);
	parallel_each(deriver.threads, recording->chunks.count, read_chunk, &deriver);
	follow_threads(&deriver, spans, runtime);
	list_waits(&deriver, false);
	list_waits(&deriver, true);
}

const struct wait *switch_waits_find(const struct switch_waits *waits, uint64_t position)
{
	if (!waits->waits.count)
		return NULL;
	const struct wait *first = waits->waits.items;
	size_t count = count_at_most(&first->stack, waits->waits.count, sizeof *first, position + 1);
	return count && first[count - 1].stack == position + 1 ? &first[count - 1] : NULL;
}

void switch_waits_free(struct switch_waits *waits)
{
	vec_free(&waits->waits);
	vec_each (pieces, &waits->pieces)
		vec_free(pieces);
	vec_free(&waits->pieces);
}

/*
 * Parses the samples of a chunk's records. With leader sampling they are the changes of counters.
 */
#include "perfdata/sample.h"

#include "base/sort.h"
#include "perfdata/opening.h"
#include "perfdata/packed_stacks.h"
#include "perfdata/records.h"

#include <inttypes.h>

enum {
	FIELDS_BEFORE_COUNTERS = SAMPLE_IDENTIFIER | SAMPLE_IP | SAMPLE_TID | SAMPLE_TIME |
	                         SAMPLE_ADDR | SAMPLE_ID | SAMPLE_STREAM_ID | SAMPLE_CPU |
	                         SAMPLE_PERIOD,
	ONE_WORD_LATER_FIELDS = SAMPLE_WEIGHT | SAMPLE_WEIGHT_STRUCT | SAMPLE_DATA_SRC |
	                        SAMPLE_TRANSACTION | SAMPLE_PHYS_ADDR | SAMPLE_CGROUP |
	                        SAMPLE_DATA_PAGE_SIZE | SAMPLE_CODE_PAGE_SIZE,
	FIELDS_AFTER_CHAIN =
	    SAMPLE_KNOWN_FIELDS & ~(FIELDS_BEFORE_COUNTERS | SAMPLE_READ | SAMPLE_CALLCHAIN),
};

/* Samples of one layout fill the same fields, so the rest need clearing only when it changes. */
static void change_layout(struct sample_reader *reader, const struct event_attr *attr)
{
	uint64_t type = attr->sample_type;
	reader->sample =
	    (struct sample){.pid = -1, .tid = -1, .cpu = -1, .branch_hw_index = UINT64_MAX};
	reader->parsed_type = type;
	reader->parsed_branch_type = attr->branch_sample_type;
	reader->first_fields_size = 8 * __builtin_popcountll(type & FIELDS_BEFORE_COUNTERS);
	bool is_fixed = !(type & ~(uint64_t)(FIELDS_BEFORE_COUNTERS | ONE_WORD_LATER_FIELDS));
	reader->fixed_size = is_fixed ? 8 * __builtin_popcountll(type) : UINT64_MAX;
}

void sample_reader_init(struct sample_reader *reader, const struct recording *recording)
{
	*reader = (struct sample_reader){.recording = recording, .last_values = KEY_TABLE(2, 1)};
	change_layout(reader, &(struct event_attr){0});
}

void sample_reader_free(struct sample_reader *reader)
{
	key_table_free(&reader->last_values);
	vec_free(&reader->chain);
	vec_free(&reader->words);
	strbuf_free(&reader->stack);
	vec_free(&reader->counters);
}

/* `words` has room for a whole record, so copies made for one sample do not move. */
static uint64_t *copy_words(struct sample_reader *reader, const uint8_t *from, size_t count)
{
	vec_reserve(&reader->words, RECORD_MAX_SIZE / 8);
	uint64_t *copy = reader->words.items + reader->words.count;
	reader->words.count += count;
	for (size_t i = 0; i < count; i++)
		copy[i] = load_u64(from + 8 * i, reader->recording->swap);
	return copy;
}

static inline const unaligned_u64 *take_words(struct sample_reader *reader, struct cursor *cursor,
                                              uint64_t count)
{
	const uint8_t *words = cursor_take_array(cursor, count, 8);
	return words && cursor->swap ? copy_words(reader, words, count) : (const void *)words;
}

static void parse_counters(struct sample_reader *reader, struct cursor *cursor, uint64_t format)
{
	struct sample *sample = &reader->sample;
	uint64_t first_word = cursor_u64(cursor);
	sample->time_enabled = format & READ_TIME_ENABLED ? cursor_u64(cursor) : 0;
	sample->time_running = format & READ_TIME_RUNNING ? cursor_u64(cursor) : 0;
	reader->counters.count = 0;
	for (uint64_t left = format & READ_GROUP ? first_word : 1; left && !cursor->overrun; left--) {
		struct counter_value *counter = vec_add(&reader->counters);
		counter->value = format & READ_GROUP ? cursor_u64(cursor) : first_word;
		counter->id = format & READ_ID ? cursor_u64(cursor) : sample->id;
		counter->lost = format & READ_LOST ? cursor_u64(cursor) : 0;
	}
	sample->counters = reader->counters.items;
	sample->counter_count = reader->counters.count;
}

/* The chain ends in a marker and a cookie, which a later record has with the user frames. */
static void join_deferred(struct sample_reader *reader)
{
	const struct recording *recording = reader->recording;
	struct sample *sample = &reader->sample;
	uint64_t key[] = {(uint32_t)sample->tid, sample->chain[sample->chain_count - 1]};
	uint32_t row = key_table_find(&recording->deferred_chains, key);
	sample->chain_count -= 2;
	sample->chain_unjoined = row == NO_ID;
	if (row == NO_ID)
		return;
	struct record record =
	    recording_record_at(recording, *key_table_values(&recording->deferred_chains, row));
	struct cursor cursor = cursor_over(record.body, recording->swap);
	cursor_u64(&cursor);
	uint64_t count = cursor_u64(&cursor);
	const uint8_t *user = cursor_take_array(&cursor, count, 8);
	sample->chain_overran = !user;
	reader->chain.count = 0;
	for (size_t i = 0; i < sample->chain_count; i++)
		vec_push(&reader->chain, sample->chain[i]);
	vec_push(&reader->chain, CONTEXT_USER);
	for (size_t i = 0; user && i < count; i++)
		vec_push(&reader->chain, load_u64(user + 8 * i, cursor.swap));
	sample->chain = reader->chain.items;
	sample->chain_count = reader->chain.count;
}

/* Returns false if the fields after the chain cannot be found. */
static inline bool parse_chain(struct sample_reader *reader, struct cursor *cursor, uint64_t type)
{
	struct sample *sample = &reader->sample;
	uint64_t count = cursor_u64(cursor);
	bool fits = count <= cursor_left(cursor) / 8;
	if (UNLIKELY(!fits))
		count = type & FIELDS_AFTER_CHAIN ? 0 : cursor_left(cursor) / 8;
	sample->chain = take_words(reader, cursor, count);
	sample->chain_count = count;
	sample->chain_overran = !fits;
	sample->chain_unjoined = false;
	if (UNLIKELY(count >= 2 && sample->chain[count - 2] == CONTEXT_USER_DEFERRED) &&
	    !reader->keep_deferred)
		join_deferred(reader);
	return fits;
}

uint64_t branch_flags_mirror(uint64_t flags, bool from_big_endian)
{
	static const uint8_t widths[] = {1, 1, 1, 1, 16, 4, 2, 4, 3, 1};
	uint64_t mirrored = 0;
	for (unsigned i = 0, low = 0; i < sizeof widths; low += widths[i++]) {
		unsigned high = 64 - low - widths[i];
		mirrored |= bit_field(flags, from_big_endian ? high : low, widths[i])
		            << (from_big_endian ? low : high);
	}
	return mirrored;
}

static void parse_branches(struct sample_reader *reader, struct cursor *cursor, uint64_t kinds)
{
	struct sample *sample = &reader->sample;
	uint64_t count = cursor_u64(cursor);
	if (kinds & BRANCH_SAMPLE_HW_INDEX)
		sample->branch_hw_index = cursor_u64(cursor);
	const uint8_t *entries = cursor_take_array(cursor, count, sizeof(struct branch_entry));
	sample->branch_count = count = entries ? count : 0;
	sample->branches = (const void *)entries;
	if (cursor->swap || HOST_IS_BIG_ENDIAN) {
		uint64_t *words = copy_words(reader, entries, 3 * count);
		for (size_t i = 0; cursor->swap != HOST_IS_BIG_ENDIAN && i < count; i++)
			words[3 * i + 2] = branch_flags_mirror(words[3 * i + 2], true);
		sample->branches = (const void *)words;
	}
	if (kinds & BRANCH_SAMPLE_COUNTERS)
		sample->branch_counters = take_words(reader, cursor, count);
}

static struct sample_registers parse_registers(struct sample_reader *reader, struct cursor *cursor,
                                               uint64_t mask)
{
	struct sample_registers registers = {.abi = cursor_u64(cursor), .mask = mask};
	if (registers.abi != REGISTERS_NONE)
		registers.values = take_words(reader, cursor, __builtin_popcountll(mask));
	return registers;
}

static void parse_user_stack(struct sample_reader *reader, struct cursor *cursor)
{
	struct sample *sample = &reader->sample;
	sample->user_stack_space = cursor_u64(cursor);
	if (sample->user_stack_space >> 16 == PACKED_STACK_MARK >> 16)
		return unpack_stack(reader, cursor);
	sample->user_stack = cursor_bytes(cursor, sample->user_stack_space);
	uint64_t filled = sample->user_stack_space ? cursor_u64(cursor) : 0;
	if (filled > sample->user_stack.size)
		cursor_fail(cursor);
	else
		sample->user_stack.size = filled;
}

static void parse_tail(struct sample_reader *reader, struct cursor cursor)
{
	struct sample *sample = &reader->sample;
	sample->chain_cut = CUT_NONE;
	sample->user_stack = (struct bytes){0};
	sample->user_stack_space = 0;
	uint64_t word = cursor_left(&cursor) ? cursor_u64(&cursor) : 0;
	if (LIKELY(word >> 8 != SAMPLE_TAIL_MARK >> 8))
		return;
	sample->chain_cut = word & UINT8_MAX;
	parse_user_stack(reader, &cursor);
	if (cursor.overrun)
		sample->user_stack = (struct bytes){0};
}

static void parse_wrapped(struct sample_reader *reader, struct cursor *outer, uint64_t mask)
{
	struct sample *sample = &reader->sample;
	struct cursor cursor = cursor_over(sample->raw, outer->swap);
	sample->raw = (struct bytes){0};
	cursor_u32(&cursor);
	sample->user_registers = parse_registers(reader, &cursor, mask);
	if (cursor.overrun)
		cursor_fail(outer);
	parse_tail(reader, cursor);
}

static void parse_later_fields(struct sample_reader *reader, struct cursor *cursor,
                               const struct event_attr *attr)
{
	struct sample *sample = &reader->sample;
	uint64_t type = attr->sample_type;
	if (type & SAMPLE_RAW)
		sample->raw = cursor_bytes(cursor, cursor_u32(cursor));
	if (type & SAMPLE_BRANCH_STACK)
		parse_branches(reader, cursor, attr->branch_sample_type);
	if (type & SAMPLE_REGS_USER)
		sample->user_registers = parse_registers(reader, cursor, attr->sample_regs_user);
	if (type & SAMPLE_STACK_USER)
		parse_user_stack(reader, cursor);
	if (type & (SAMPLE_WEIGHT | SAMPLE_WEIGHT_STRUCT))
		sample->weight = cursor_u64(cursor);
	if (type & SAMPLE_WEIGHT_STRUCT) {
		sample->weight2 = sample->weight >> 32;
		sample->weight3 = sample->weight >> 48;
		sample->weight &= UINT32_MAX;
	}
	if (type & SAMPLE_DATA_SRC)
		sample->data_source = cursor_u64(cursor);
	if (type & SAMPLE_TRANSACTION)
		sample->transaction = cursor_u64(cursor);
	if (type & SAMPLE_REGS_INTR)
		sample->interrupt_registers = parse_registers(reader, cursor, attr->sample_regs_intr);
	if (type & SAMPLE_PHYS_ADDR)
		sample->physical_address = cursor_u64(cursor);
	if (type & SAMPLE_CGROUP)
		sample->cgroup = cursor_u64(cursor);
	if (type & SAMPLE_DATA_PAGE_SIZE)
		sample->data_page_size = cursor_u64(cursor);
	if (type & SAMPLE_CODE_PAGE_SIZE)
		sample->code_page_size = cursor_u64(cursor);
	if (type & SAMPLE_AUX)
		sample->aux = cursor_bytes(cursor, cursor_u64(cursor));
	if (attr_is_wrapped(attr))
		parse_wrapped(reader, cursor, attr->sample_regs_user);
	else if (attr_is_unwound(attr))
		parse_tail(reader, *cursor);
}

static inline uint64_t next_word(const uint8_t **at, bool swap)
{
	*at += 8;
	return load_u64(*at - 8, swap);
}

/* The caller has checked that the record holds them all. */
static inline void parse_first_fields(struct sample *sample, const uint8_t *at, bool swap,
                                      const struct event_attr *attr)
{
	uint64_t type = attr->sample_type;
	if (type & SAMPLE_IDENTIFIER)
		sample->id = next_word(&at, swap);
	if (type & SAMPLE_IP)
		sample->ip = next_word(&at, swap);
	if (type & SAMPLE_TID) {
		sample->pid = load_u32(at, swap);
		sample->tid = load_u32(at + 4, swap);
		at += 8;
	}
	if (type & SAMPLE_TIME)
		sample->time = next_word(&at, swap);
	if (type & SAMPLE_ADDR)
		sample->addr = next_word(&at, swap);
	if (type & SAMPLE_ID)
		sample->id = next_word(&at, swap);
	if (type & SAMPLE_STREAM_ID)
		sample->stream_id = next_word(&at, swap);
	if (type & SAMPLE_CPU) {
		sample->cpu = load_u32(at, swap);
		at += 8;
	}
	sample->period = type & SAMPLE_PERIOD ? next_word(&at, swap) : attr->sample_period;
}

static inline uint32_t identify(struct sample_reader *reader, struct cursor cursor)
{
	int word = reader->recording->sample_id_word;
	if (word < 0)
		return 0;
	cursor_take(&cursor, 8 * word);
	uint64_t id = cursor_u64(&cursor);
	struct recent_id *recent = &reader->recent_ids[id % ARRAY_COUNT(reader->recent_ids)];
	if (UNLIKELY(id != recent->id))
		*recent = (struct recent_id){id, recording_event_of_id(reader->recording, id)};
	return recent->event;
}

struct error *sample_parse(struct sample_reader *reader, const struct record *record)
{
	const struct recording *recording = reader->recording;
	struct sample *sample = &reader->sample;
	struct cursor cursor = cursor_over(record->body, recording->swap);
	uint32_t event = identify(reader, cursor);
	if (UNLIKELY(event == NO_ID)) {
		sample->event = NO_ID;
		reader->unknown_ids++;
		return NULL;
	}
	const struct event_attr *attr = &recording->events.items[event].attr;
	uint64_t type = attr->sample_type;
	if (UNLIKELY(type != reader->parsed_type ||
	             attr->branch_sample_type != reader->parsed_branch_type))
		change_layout(reader, attr);
	sample->event = event;
	sample->misc = record->misc;
	sample->mode = record->misc & MISC_MODE_MASK;
	sample->position = record->position;
	const uint8_t *first_fields = cursor_take(&cursor, reader->first_fields_size);
	if (UNLIKELY(!first_fields))
		return record_too_short(recording, record);
	parse_first_fields(sample, first_fields, cursor.swap, attr);
	if (reader->needs_only_first_fields && record->body.size >= reader->fixed_size)
		return NULL;
	reader->words.count = 0;
	if (type & SAMPLE_READ)
		parse_counters(reader, &cursor, attr->read_format);
	if (type & SAMPLE_CALLCHAIN && UNLIKELY(!parse_chain(reader, &cursor, type))) {
		/* Nothing of an earlier sample may show through. */
		struct cursor nothing = cursor_over((struct bytes){0}, cursor.swap);
		parse_later_fields(reader, &nothing, attr);
	} else if (type & FIELDS_AFTER_CHAIN) {
		parse_later_fields(reader, &cursor, attr);
	}
	return UNLIKELY(cursor.overrun) ? record_too_short(recording, record) : NULL;
}

enum {
	PREFETCH_DISTANCE = 2048,
	LONGEST_PREFETCH = 1024,
};

/* Inherited counters share their id among threads, and each thread counts for itself. */
static void counter_key(const struct recording *recording, const struct sample *sample,
                        const struct counter_value *counter, uint64_t key[2])
{
	bool inherited = attr_has(&recording->events.items[sample->event].attr, ATTR_INHERIT);
	key[0] = counter->id;
	key[1] = inherited ? (uint32_t)sample->tid : 0;
}

enum {
	LAST_VALUE,
	LAST_TIME,
	LAST_CHUNK, /* counted from 1 */
	LAST_WORDS,
};

/* Returns false if a counter's last reading in the file is of a later time. */
static bool carry_sample(struct recording *recording, struct key_table *last,
                         const struct sample *sample, size_t chunk_number)
{
	bool in_order = true;
	for (size_t i = 0; i < sample->counter_count; i++) {
		uint64_t key[2];
		counter_key(recording, sample, &sample->counters[i], key);
		uint64_t *values = key_table_at(last, key);
		if (values[LAST_CHUNK] && values[LAST_CHUNK] != chunk_number)
			vec_push(&recording->carried_counters,
			         (struct carried_counter){key[0], key[1], values[LAST_VALUE]});
		in_order &= values[LAST_TIME] <= sample->time;
		values[LAST_VALUE] = sample->counters[i].value;
		values[LAST_TIME] = sample->time;
		values[LAST_CHUNK] = chunk_number;
	}
	return in_order;
}

bool sample_parse_quietly(struct sample_reader *reader, const struct record *record)
{
	if (record->type != RECORD_SAMPLE)
		return false;
	struct error *error = sample_parse(reader, record);
	bool parsed = !error && reader->sample.event != NO_ID;
	error_free(error);
	return parsed;
}

/* With --overwrite the newest sample comes first, so each needs the readings that it follows. */
static void find_earlier_readings(struct recording *recording, struct sample_reader *reader)
{
	AUTO_VEC VEC(struct sort_pair) by_time = {0};
	struct record record;
	vec_each (chunk, &recording->chunks)
		for (struct record_walk walk = recording_walk(recording, chunk);
		     record_walk_step(&walk, &record);)
			if (sample_parse_quietly(reader, &record))
				vec_push(&by_time, (struct sort_pair){reader->sample.time, record.position});
	sort_pairs(by_time.items, by_time.count);
	AUTO(key_table_free) struct key_table last = KEY_TABLE(2, 1);
	const struct sample *sample = &reader->sample;
	vec_each (next, &by_time) {
		record = recording_record_at(recording, next->value);
		sample_parse_quietly(reader, &record);
		for (size_t i = 0; i < sample->counter_count; i++) {
			uint64_t key[2];
			counter_key(recording, sample, &sample->counters[i], key);
			uint64_t *value = key_table_at(&last, key);
			*key_table_at(&recording->earlier_readings, (uint64_t[]){record.position, i}) = *value;
			*value = sample->counters[i].value;
		}
	}
}

void counters_carry(struct recording *recording)
{
	AUTO(key_table_free) struct key_table last = KEY_TABLE(2, LAST_WORDS);
	AUTO(sample_reader_free) struct sample_reader reader;
	sample_reader_init(&reader, recording);
	reader.keep_deferred = true;
	bool in_order = true;
	vec_each (chunk, &recording->chunks) {
		chunk->first_counter = recording->carried_counters.count;
		struct record record;
		for (struct record_walk walk = recording_walk(recording, chunk);
		     record_walk_step(&walk, &record);)
			if (sample_parse_quietly(&reader, &record))
				in_order &= carry_sample(recording, &last, &reader.sample,
				                         chunk - recording->chunks.items + 1);
		chunk->counter_count = recording->carried_counters.count - chunk->first_counter;
		recording_release(recording, chunk);
	}
	if (!in_order)
		find_earlier_readings(recording, &reader);
}

static struct error *visit_counters(struct sample_reader *reader, sample_visitor *visit,
                                    void *context)
{
	const struct recording *recording = reader->recording;
	struct sample sample = reader->sample;
	for (size_t i = 0; i < sample.counter_count; i++) {
		const struct counter_value *counter = &sample.counters[i];
		uint64_t key[2];
		counter_key(recording, &reader->sample, counter, key);
		uint64_t *last = key_table_at(&reader->last_values, key);
		uint32_t earlier =
		    key_table_find(&recording->earlier_readings, (uint64_t[]){sample.position, i});
		if (earlier != NO_ID)
			*last = *key_table_values(&recording->earlier_readings, earlier);
		/* A counter that went back has started again, as in a new thread with an old tid. */
		sample.period = counter->value >= *last ? counter->value - *last : counter->value;
		*last = counter->value;
		sample.id = counter->id;
		sample.event = recording_event_of_id(recording, counter->id);
		if (sample.event == NO_ID)
			reader->unknown_ids++;
		else if (sample.period)
			TRY(visit(context, &sample));
	}
	return NULL;
}

/*
 * Prefetches only the two ends of a record too long to be read whole, such as one with a stack.
 * GCC drops a call of a function that only prefetches.
 */
static inline __attribute__((always_inline)) void prefetch_ahead(const struct record_walk *walk,
                                                                 size_t last_size)
{
	const uint8_t *ahead = walk->at + (last_size < PREFETCH_DISTANCE ? PREFETCH_DISTANCE : 0);
	for (size_t at = 0; at <= MIN(last_size, LONGEST_PREFETCH); at += 64)
		__builtin_prefetch(ahead + at);
	__builtin_prefetch(ahead + last_size - 8);
	__builtin_prefetch(ahead + last_size + 8);
}

struct error *sample_reader_visit(struct sample_reader *reader, const struct chunk *chunk,
                                  struct runtime *runtime, sample_visitor *visit, void *context)
{
	const struct recording *recording = reader->recording;
	key_table_free(&reader->last_values);
	for (size_t i = 0; i < chunk->counter_count; i++) {
		const struct carried_counter *carried =
		    &recording->carried_counters.items[chunk->first_counter + i];
		*key_table_at(&reader->last_values, (uint64_t[]){carried->id, carried->tid}) =
		    carried->value;
	}
	bool damage_told = false;
	struct record record;
	struct record_walk walk = recording_walk(recording, chunk);
	while (record_walk_step(&walk, &record)) {
		prefetch_ahead(&walk, record.body.size);
		if (record.type != RECORD_SAMPLE)
			continue;
		struct error *damage = sample_parse(reader, &record);
		if (UNLIKELY(damage)) {
			if (damage_told)
				error_free(damage);
			else
				runtime_say_error(runtime, SEVERITY_DAMAGE, damage);
			damage_told = true;
		} else if (LIKELY(reader->sample.event != NO_ID)) {
			TRY(reader->sample.counter_count ? visit_counters(reader, visit, context)
			                                 : visit(context, &reader->sample));
		}
	}
	return NULL;
}

void samples_say_strays(const struct recording *recording, uint64_t count, struct runtime *runtime)
{
	if (count)
		runtime_say(runtime, SEVERITY_WARNING,
		            "%s: %" PRIu64 " samples belong to no event of the recording and are left out",
		            recording->path, count);
}

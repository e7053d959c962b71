/* From a chunk's records to its samples, which with leader sampling are the changes of counters. */
#include "base/sort.h"
#include "perfdata/opening.h"
#include "perfdata/sample.h"

#include <inttypes.h>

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

/* False if a counter's last reading in the file is of a later time. */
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

/* Of a record that is too long to be read whole, such as one with a stack, only its two ends. */
static inline void prefetch_ahead(const struct record_walk *walk, size_t last_size)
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

/* Trace data inside samples. Each id of the sampling event has a queue, as it has a ring. */
#include "trace/aux.h"

#include "perfdata/sample.h"

struct gathering {
	struct aux_data *aux;
	struct key_table queues; /* id: its row's id is the index of the queue */
};

static struct error *add_sample(void *context, const struct sample *sample)
{
	struct gathering *gathering = context;
	struct aux_data *aux = gathering->aux;
	if (!sample->aux.size)
		return NULL;
	uint32_t index = key_table_add(&gathering->queues, &sample->id);
	if (index == aux->queues.count)
		vec_push(&aux->queues,
		         (struct aux_queue){.index = index, .cpu = sample->cpu, .tid = sample->tid});
	struct aux_buffer buffer = {
	    .position = sample->position, .data_position = sample->position, .bytes = sample->aux};
	if (aux->clock.known && sample->time)
		buffer.reference = aux_clock_ticks(&aux->clock, sample->time);
	vec_push(&aux->queues.items[index].buffers, buffer);
	aux->size += sample->aux.size;
	aux->is_in_samples = true;
	return NULL;
}

static void name_cpus(struct gathering *gathering, struct cursor index)
{
	for (uint64_t count = cursor_u64(&index); count; count--) {
		uint32_t queue = key_table_find(&gathering->queues, &(uint64_t){cursor_u64(&index)});
		cursor_u64(&index);
		int32_t cpu = (int32_t)cursor_u64(&index);
		cursor_u64(&index);
		if (index.overrun)
			return;
		if (queue != NO_ID)
			gathering->aux->queues.items[queue].cpu = cpu;
	}
}

struct error *aux_read_samples(struct aux_data *aux, const struct recording *recording,
                               struct runtime *runtime)
{
	if (aux->queues.count || !recording_samples(recording, SAMPLE_AUX))
		return NULL;
	struct gathering gathering = {aux, KEY_TABLE(1, 0)};
	AUTO(sample_reader_free) struct sample_reader reader;
	sample_reader_init(&reader, recording);
	struct error *error = NULL;
	for (size_t i = 0; !error && i < recording->chunks.count; i++) {
		const struct chunk *chunk = &recording->chunks.items[i];
		error = sample_reader_visit(&reader, chunk, runtime, add_sample, &gathering);
		recording_release(recording, chunk);
	}
	vec_each (position, &recording->side_records) {
		struct record record = recording_record_at(recording, *position);
		if (record.type == RECORD_ID_INDEX)
			name_cpus(&gathering, cursor_over(record.body, recording->swap));
	}
	key_table_free(&gathering.queues);
	return error;
}

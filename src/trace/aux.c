/*
 * Reads the queues of a trace from AUXTRACE records, or from the trace data inside samples. There,
 * each id of the sampling event has a queue, as it has a ring.
 */
#include "trace/aux.h"

#include "base/sort.h"
#include "perfdata/records.h"
#include "perfdata/sample.h"

struct aux_reading {
	struct aux_data *aux;
	const struct recording *recording;
	struct key_table queue_of_index;
	VEC(struct aux_fragment) fragments;
};

static void read_info(struct aux_data *aux, const struct record *record, struct cursor *fields)
{
	uint32_t type = cursor_u32(fields);
	cursor_u32(fields);
	if (fields->overrun || aux->type)
		return;
	aux->type = type;
	aux->info = cursor_bytes(fields, cursor_left(fields));
	aux->info_position = record->position;
}

static void read_buffer(struct aux_reading *reading, const struct record *record,
                        struct cursor *fields)
{
	struct aux_data *aux = reading->aux;
	struct aux_buffer buffer = {.position = record->position, .bytes = record->payload};
	buffer.data_position = record->position + RECORD_HEADER_SIZE + record->body.size;
	struct aux_queue queue = {0};
	cursor_u64(fields);
	buffer.offset = cursor_u64(fields);
	buffer.reference = cursor_u64(fields);
	queue.index = cursor_u32(fields);
	queue.tid = (int32_t)cursor_u32(fields);
	queue.cpu = (int32_t)cursor_u32(fields);
	if (fields->overrun)
		return;
	uint32_t id = key_table_add(&reading->queue_of_index, &(uint64_t){queue.index});
	if (id == aux->queues.count)
		vec_push(&aux->queues, queue);
	vec_push(&aux->queues.items[id].buffers, buffer);
	aux->size += buffer.bytes.size;
}

static void read_fragment(struct aux_reading *reading, const struct record *record,
                          struct cursor *fields, const struct record_trailer *trailer)
{
	struct aux_fragment fragment = {.time = trailer->time,
	                                .position = record->position,
	                                .pid = trailer->pid,
	                                .tid = trailer->tid,
	                                .cpu = trailer->cpu};
	fragment.offset = cursor_u64(fields);
	fragment.size = cursor_u64(fields);
	fragment.flags = cursor_u64(fields);
	if (fields->overrun)
		return;
	vec_push(&reading->fragments, fragment);
	reading->aux->truncations += !!(fragment.flags & AUX_TRUNCATED);
	reading->aux->collisions += !!(fragment.flags & AUX_COLLISION);
	reading->aux->partials += !!(fragment.flags & AUX_PARTIAL);
}

static void read_switch(struct aux_data *aux, const struct record *record, struct cursor *fields,
                        const struct record_trailer *trailer)
{
	struct cpu_switch next = {trailer->time, trailer->pid, trailer->tid};
	bool leaves = record->misc & MISC_SWITCH_OUT;
	if (record->type == RECORD_ITRACE_START || (record->type == RECORD_SWITCH_CPU_WIDE && leaves)) {
		next.pid = (int32_t)cursor_u32(fields);
		next.tid = (int32_t)cursor_u32(fields);
	} else if (leaves) {
		next.pid = next.tid = -1;
	}
	if (fields->overrun || trailer->cpu < 0)
		return;
	uint32_t id = key_table_add(&aux->cpus, &(uint64_t){(uint32_t)trailer->cpu});
	if (id == aux->switches.count)
		vec_add(&aux->switches);
	vec_push(&aux->switches.items[id], next);
}

static struct error *read_record(struct aux_reading *reading, const struct record *record)
{
	const struct recording *recording = reading->recording;
	struct cursor fields = cursor_over(record->body, recording->swap);
	struct record_trailer trailer;
	switch (record->type) {
	case RECORD_AUXTRACE_INFO:
		read_info(reading->aux, record, &fields);
		break;
	case RECORD_AUXTRACE:
		read_buffer(reading, record, &fields);
		break;
	case RECORD_TIME_CONV:
		aux_clock_read(&reading->aux->clock, &fields);
		break;
	case RECORD_AUX:
		TRY(record_split(recording, record, &fields, &trailer));
		read_fragment(reading, record, &fields, &trailer);
		break;
	case RECORD_ITRACE_START:
	case RECORD_SWITCH:
	case RECORD_SWITCH_CPU_WIDE:
		TRY(record_split(recording, record, &fields, &trailer));
		read_switch(reading->aux, record, &fields, &trailer);
		break;
	default:
		break;
	}
	return fields.overrun ? record_too_short(recording, record) : NULL;
}

static int compare_queues(const void *a, const void *b)
{
	return COMPARE(((const struct aux_queue *)a)->index, ((const struct aux_queue *)b)->index);
}

/* A queue is known by its CPU, or with none by its thread. */
static uint64_t owner_key(int32_t cpu, int32_t tid)
{
	return cpu >= 0 ? (uint32_t)cpu : BIT(32) | (uint32_t)tid;
}

static void place_fragments(struct aux_reading *reading)
{
	struct aux_data *aux = reading->aux;
	AUTO(key_table_free) struct key_table owners = KEY_TABLE(1, 1);
	for (size_t i = 0; i < aux->queues.count; i++) {
		const struct aux_queue *queue = &aux->queues.items[i];
		*key_table_at(&owners, &(uint64_t){owner_key(queue->cpu, queue->tid)}) = i;
	}
	vec_each (fragment, &reading->fragments) {
		uint32_t row =
		    key_table_find(&owners, &(uint64_t){owner_key(fragment->cpu, fragment->tid)});
		if (row == NO_ID)
			row = key_table_find(&owners, &(uint64_t){owner_key(-1, fragment->tid)});
		if (row == NO_ID)
			continue;
		__auto_type earlier = &aux->queues.items[*key_table_values(&owners, row)].fragments;
		fragment->reach =
		    MAX(fragment->offset + fragment->size, earlier->count ? vec_last(earlier)->reach : 0);
		vec_push(earlier, *fragment);
	}
}

static void sort_switches(switch_vec *switches)
{
	AUTO_FREE struct sort_pair *order = NEW_ARRAY(struct sort_pair, switches->count);
	for (size_t i = 0; i < switches->count; i++) {
		const struct cpu_switch *next = &switches->items[i];
		order[i] = (struct sort_pair){next->time, (uint64_t)next->pid << 32 | (uint32_t)next->tid};
	}
	sort_pairs(order, switches->count);
	for (size_t i = 0; i < switches->count; i++)
		switches->items[i] = (struct cpu_switch){order[i].key, (int32_t)(order[i].value >> 32),
		                                         (int32_t)order[i].value};
}

void aux_read(struct aux_data *aux, const struct recording *recording, struct runtime *runtime)
{
	*aux = (struct aux_data){.cpus = KEY_TABLE(1, 0)};
	struct aux_reading reading = {aux, recording, KEY_TABLE(1, 0), {0}};
	const struct chunk *chunk = recording->chunks.items;
	bool damage_told = false;
	vec_each (position, &recording->side_records) {
		struct record record = recording_record_onward(recording, *position, &chunk);
		struct error *damage = read_record(&reading, &record);
		if (damage_told)
			error_free(damage);
		else
			runtime_say_error(runtime, SEVERITY_DAMAGE, damage);
		damage_told |= damage != NULL;
	}
	vec_sort(&aux->queues, compare_queues);
	place_fragments(&reading);
	vec_each (switches, &aux->switches)
		sort_switches(switches);
	key_table_free(&reading.queue_of_index);
	vec_free(&reading.fragments);
}

void aux_free(struct aux_data *aux)
{
	vec_each (queue, &aux->queues) {
		vec_free(&queue->buffers);
		vec_free(&queue->fragments);
	}
	vec_each (switches, &aux->switches)
		vec_free(switches);
	vec_free(&aux->queues);
	vec_free(&aux->switches);
	key_table_free(&aux->cpus);
}

struct running_thread aux_running_thread(const struct aux_data *aux, int32_t cpu, uint64_t time)
{
	struct running_thread thread = {0, UINT64_MAX, -1, -1};
	uint32_t id = key_table_find(&aux->cpus, &(uint64_t){(uint32_t)cpu});
	if (id == NO_ID)
		return thread;
	const switch_vec *switches = &aux->switches.items[id];
	size_t past = count_at_most(switches->items, switches->count, sizeof *switches->items, time);
	if (past) {
		const struct cpu_switch *last = &switches->items[past - 1];
		thread = (struct running_thread){last->time, UINT64_MAX, last->pid, last->tid};
	}
	if (past < switches->count)
		thread.until = switches->items[past].time;
	return thread;
}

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

/* Empties the rings into the file or into memory. Records are written from where they lie. */
#include "base/parallel.h"
#include "record/recorder/state.h"

#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

static struct record record_at(struct bytes records, size_t *offset)
{
	const uint8_t *start = records.data + *offset;
	size_t size = load_u16(start + 6, false);
	*offset += size;
	return record_in_memory((struct bytes){start, size});
}

/* Tells the set of binaries what a record maps, forks or samples. */
static struct error *note_binaries(struct recorder *recorder, const struct record *record)
{
	struct decoded_record decoded;
	if (record->type == RECORD_SAMPLE && sample_parse_quietly(&recorder->reader, record))
		binaries_note_sample(&recorder->binaries, &recorder->reader.sample);
	if (record->type != RECORD_MMAP2 && record->type != RECORD_FORK)
		return NULL;
	TRY(record_decode(&recorder->layout, record, &decoded));
	if (record->type == RECORD_FORK)
		binaries_note_fork(&recorder->binaries, &decoded.task);
	else if (decoded.mmap.prot & PROT_EXEC && decoded.mmap.pid != KERNEL_PID)
		binaries_note_mapping(&recorder->binaries, &decoded.mmap);
	return NULL;
}

void recorder_note_binaries(struct recorder *recorder, struct bytes records)
{
	for (size_t offset = 0; offset < records.size;) {
		struct record record = record_at(records, &offset);
		error_free(note_binaries(recorder, &record));
	}
}

static struct error *observe_sample(struct recorder *recorder, const struct record *record)
{
	const struct sample *sample = &recorder->reader.sample;
	recorder->totals.samples++;
	TRY(sample_parse(&recorder->reader, record));
	if (sample->event == NO_ID)
		return NULL;
	if (!recorder->first_sample_time || sample->time < recorder->first_sample_time)
		recorder->first_sample_time = sample->time;
	recorder->last_sample_time = MAX(recorder->last_sample_time, sample->time);
	struct batch *batch = recorder->is_live ? vec_last(&recorder->batches) : NULL;
	if (!batch) {
		binaries_note_sample(&recorder->binaries, sample);
		return NULL;
	}
	batch->first_sample_time = MIN(batch->first_sample_time, sample->time);
	batch->samples++;
	return NULL;
}

static struct error *observe(struct recorder *recorder, const struct record *record)
{
	struct record_totals *totals = &recorder->totals;
	struct cursor fields = cursor_over(record->body, false);
	/* Nothing is cached for `top`, whose lists of binaries would only grow. */
	if (recorder->is_live && !recorder->options->overwrites && record_is_lasting(record->type))
		return NULL;
	switch (record->type) {
	case RECORD_SAMPLE:
		return observe_sample(recorder, record);
	case RECORD_MMAP2:
	case RECORD_FORK:
		return note_binaries(recorder, record);
	case RECORD_LOST:
		recorder->was_full = true;
		cursor_u64(&fields); /* the id */
		totals->lost += cursor_u64(&fields);
		break;
	case RECORD_LOST_SAMPLES:
		totals->lost += cursor_u64(&fields);
		break;
	case RECORD_THROTTLE:
		totals->throttles++;
		break;
	case RECORD_AUX:
		cursor_take(&fields, 16); /* the offset and size */
		totals->cut_traces += (cursor_u64(&fields) & PERF_AUX_FLAG_TRUNCATED) != 0;
		break;
	}
	return NULL;
}

#define NOT_A_RECORD "the kernel's buffer holds something that is not a record"

static struct error *store_records(struct recorder *recorder, struct ring_content content)
{
	for (uint64_t offset = 0; offset < content.size;) {
		struct bytes whole = ring_next_record(&content, &offset, &recorder->scratch);
		if (!whole.size)
			return error_new(NOT_A_RECORD);
		struct record record = record_in_memory(whole);
		runtime_say_error(recorder->host.runtime, SEVERITY_WARNING, observe(recorder, &record));
		if (recorder->history.layout &&
		    (record_is_lasting(record.type) || record.type == RECORD_CGROUP))
			strbuf_add(&recorder->history.records.bytes, whole.data, whole.size);
		else if (recorder->is_live)
			strbuf_add(&vec_last(&recorder->batches)->records, whole.data, whole.size);
	}
	for (size_t i = 0; !recorder->is_live && i < ARRAY_COUNT(content.pieces); i++)
		TRY(writer_add(&recorder->writer, content.pieces[i]));
	recorder->totals.uncompressed_bytes += content.size;
	return NULL;
}

static struct error *drain_records(struct recorder *recorder, struct ring *ring)
{
	struct ring_content content = ring_peek(ring);
	recorder->was_full |= content.size + RECORD_MAX_SIZE > ring->data_size;
	TRY(store_records(recorder, content));
	ring_release(ring, &content);
	return NULL;
}

static struct error *store_bytes(struct recorder *recorder, struct bytes records)
{
	return store_records(recorder,
	                     (struct ring_content){.pieces = {records}, .size = records.size});
}

static struct error *drain_queue(struct recorder *recorder)
{
	const struct queued_records *queued = ring_queue_take(recorder->queue);
	struct bytes records =
	    recorder->off_cpu
	        ? off_cpu_convert(recorder->off_cpu, recorder->unwinder, queued, recorder->is_live)
	    : recorder->unwinder
	        ? unwinder_convert(recorder->unwinder, queued)
	        : (struct bytes){(const uint8_t *)queued->bytes.data, queued->bytes.size};
	recorder->was_full |= queued->was_full;
	recorder->totals.shortened_stacks += queued->shortened;
	TRY(store_bytes(recorder, records));
	/* Records may wait only while more are pouring in, and if no waits are written beside them. */
	if (recorder->unwinder &&
	    (!recorder->is_in_loop || recorder->off_cpu || queued->bytes.size < WORTH_TAKING))
		TRY(store_bytes(recorder, unwinder_flush(recorder->unwinder)));
	return queued->is_damaged ? error_new(NOT_A_RECORD) : NULL;
}

/* A trace that found its buffer full has been stopped by the kernel. */
static void resume_trace(const struct recorder *recorder, size_t ring)
{
	vec_each (event, &recorder->plan.events) {
		if (!event->is_trace)
			continue;
		vec_each (counter, &event->counters)
			if (rings_find(&recorder->rings, counter) == ring)
				ioctl(counter->fd, PERF_EVENT_IOC_ENABLE, 0);
	}
}

/* Intel PT's decoder takes the high bits of its time stamps from this; the others ignore it. */
static uint64_t trace_reference(void)
{
#if defined(__x86_64__) || defined(__i386__)
	return __builtin_ia32_rdtsc();
#else
	return monotonic_now();
#endif
}

static struct error *write_trace(struct recorder *recorder, const struct ring *ring,
                                 struct ring_content content)
{
	if (!content.size)
		return NULL;
	struct writer *writer = &recorder->writer;
	size_t index = ring - recorder->rings.items;
	struct encoder *header = &writer->records;
	size_t begin = encode_record_begin(header, RECORD_AUXTRACE, 0);
	ENCODE_WORDS(header, align_up(content.size, 8), content.start, trace_reference());
	encode_u32(header, index);
	encode_u32(header, ring->owner.tid);
	encode_u32(header, ring->owner.cpu);
	encode_record_end(header, begin);
	vec_push(&recorder->trace_offsets, writer->data_offset + writer->data_size);
	struct bytes parts[] = {encoded(header),
	                        content.pieces[0],
	                        content.pieces[1],
	                        {(const uint8_t[8]){0}, -content.size % 8}};
	header->bytes.size = 0;
	for (size_t i = 0; i < ARRAY_COUNT(parts); i++)
		TRY(writer_add_plain(writer, parts[i]));
	recorder->totals.trace_bytes += content.size;
	return NULL;
}

static struct error *drain_trace(struct recorder *recorder, struct ring *ring)
{
	struct ring_content content = ring_peek_aux(ring);
	size_t index = ring - recorder->rings.items;
	if (!content.size)
		return NULL;
	if (recorder->traces.count)
		held_trace_add(&recorder->traces.items[index], &content,
		               recorder->options->snapshot.size ?: ring->aux_size);
	else
		TRY(write_trace(recorder, ring, content));
	ring_release_aux(ring, &content);
	if (recorder->is_on)
		resume_trace(recorder, index);
	return NULL;
}

struct error *recorder_flush_plain(struct recorder *recorder)
{
	struct bytes records = encoded(&recorder->writer.records);
	recorder->writer.records.bytes.size = 0;
	return writer_add_plain(&recorder->writer, records);
}

struct error *recorder_drain(struct recorder *recorder)
{
	struct writer *writer = &recorder->writer;
	if (recorder->is_live) {
		recorder->totals.read_at = monotonic_now();
		vec_push(&recorder->batches,
		         (struct batch){.time = recorder->totals.read_at, .first_sample_time = UINT64_MAX});
	}
	/* Any batch may become the first of a file, so none may hold time from before it. */
	if (recorder->off_cpu && recorder->options->overwrites)
		off_cpu_cut(recorder->off_cpu);
	if (recorder->queue)
		TRY(drain_queue(recorder));
	vec_each (ring, &recorder->rings) {
		if (!recorder->queue)
			TRY(drain_records(recorder, ring));
		if (ring->aux)
			TRY(drain_trace(recorder, ring));
	}
	if (recorder->is_live) {
		recorder->batches.count -= !vec_last(&recorder->batches)->records.size;
		recorder_trim(recorder);
	} else if (recorder->history.layout &&
	           monotonic_now() - recorder->folded_at > LONGEST_FOLD_SECONDS * SECOND) {
		recorder_fold_history(recorder);
	}
	jit_files_look(&recorder->binaries.jit_files);
	if (writer->data_size == writer->checkpoint_size)
		return NULL;
	encode_record_end(&writer->records,
	                  encode_record_begin(&writer->records, RECORD_FINISHED_ROUND, 0));
	TRY(recorder_flush_plain(recorder));
	return writer_checkpoint(writer);
}

struct error *recorder_write_traces(struct recorder *recorder)
{
	LOCK_SCOPE(&recorder->lock);
	/* Only a trace that is stopped hands over all that it has. */
	vec_each (event, &recorder->plan.events)
		if (event->is_trace)
			counters_switch(&(selector_vec){.items = event, .count = 1}, false);
	struct error *error = recorder_drain(recorder);
	for (size_t i = 0; i < recorder->traces.count; i++) {
		if (recorder->is_on)
			resume_trace(recorder, i);
		error = error
		            ?: write_trace(recorder, &recorder->rings.items[i],
		                           held_trace_take(&recorder->traces.items[i]));
	}
	recorder->has_failed = error;
	return error;
}

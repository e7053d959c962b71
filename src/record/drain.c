/* From the rings to the file. Records are written from where they lie, and only looked at. */
#include "record/recorder_state.h"

#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/mman.h>

enum {
	AUXTRACE_RECORD_SIZE = 48
};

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
	if (batch)
		batch->first_sample_time = MIN(batch->first_sample_time, sample->time);
	else
		binaries_note_sample(&recorder->binaries, sample);
	return NULL;
}

static struct error *observe(struct recorder *recorder, const struct record *record)
{
	struct record_totals *totals = &recorder->totals;
	struct cursor fields = cursor_over(record->body, false);
	struct decoded_record decoded;
	/* Nothing is cached for a live recorder, whose lists of binaries would only grow. */
	if (recorder->is_live && record_is_lasting(record->type))
		return NULL;
	switch (record->type) {
	case RECORD_SAMPLE:
		return observe_sample(recorder, record);
	case RECORD_MMAP2:
		TRY(record_decode(&recorder->layout, record, &decoded));
		if (decoded.mmap.prot & PROT_EXEC)
			binaries_note_mapping(&recorder->binaries, &decoded.mmap);
		break;
	case RECORD_FORK:
		TRY(record_decode(&recorder->layout, record, &decoded));
		binaries_note_fork(&recorder->binaries, &decoded.task);
		break;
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

bool record_is_lasting(uint32_t type)
{
	return type == RECORD_MMAP || type == RECORD_MMAP2 || type == RECORD_COMM ||
	       type == RECORD_FORK || type == RECORD_EXIT || type == RECORD_KSYMBOL;
}

struct record record_in_memory(struct bytes whole)
{
	return (struct record){
	    .type = load_u32(whole.data, false),
	    .misc = load_u16(whole.data + 4, false),
	    .body = {whole.data + RECORD_HEADER_SIZE, whole.size - RECORD_HEADER_SIZE}};
}

static struct error *drain_records(struct recorder *recorder, struct ring *ring)
{
	struct ring_content content = ring_peek(ring);
	recorder->was_full |= content.size + RECORD_MAX_SIZE > ring->data_size;
	for (uint64_t offset = 0; offset < content.size;) {
		struct bytes whole = ring_next_record(&content, &offset, &recorder->scratch);
		if (!whole.size)
			return error_new("the kernel's buffer holds something that is not a record");
		struct record record = record_in_memory(whole);
		runtime_say_error(recorder->host.runtime, SEVERITY_WARNING, observe(recorder, &record));
		if (recorder->is_live)
			strbuf_add(record_is_lasting(record.type) ? &recorder->writer.records.bytes
			                                          : &vec_last(&recorder->batches)->records,
			           whole.data, whole.size);
	}
	for (size_t i = 0; !recorder->is_live && i < ARRAY_COUNT(content.pieces); i++)
		TRY(writer_add(&recorder->writer, content.pieces[i]));
	recorder->totals.uncompressed_bytes += content.size;
	ring_release(ring, &content);
	return NULL;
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

static struct error *drain_trace(struct recorder *recorder, struct ring *ring)
{
	struct ring_content content = ring_peek_aux(ring);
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
	ring_release_aux(ring, &content);
	if (recorder->is_on)
		resume_trace(recorder, index);
	return NULL;
}

struct error *recorder_drain(struct recorder *recorder)
{
	struct writer *writer = &recorder->writer;
	if (recorder->is_live) {
		recorder->totals.read_at = monotonic_now();
		vec_push(&recorder->batches,
		         (struct batch){.time = recorder->totals.read_at, .first_sample_time = UINT64_MAX});
	}
	vec_each (ring, &recorder->rings) {
		TRY(drain_records(recorder, ring));
		if (ring->aux)
			TRY(drain_trace(recorder, ring));
	}
	if (recorder->is_live) {
		recorder->batches.count -= !vec_last(&recorder->batches)->records.size;
		live_trim(recorder);
	}
	if (writer->data_size == writer->checkpoint_size)
		return NULL;
	encode_record_end(&writer->records,
	                  encode_record_begin(&writer->records, RECORD_FINISHED_ROUND, 0));
	TRY(recorder_flush_plain(recorder));
	return writer_checkpoint(writer);
}

struct error *recorder_flush_plain(struct recorder *recorder)
{
	struct bytes records = encoded(&recorder->writer.records);
	recorder->writer.records.bytes.size = 0;
	return writer_add_plain(&recorder->writer, records);
}

void recorder_describe_content(struct recorder *recorder, struct writer *writer)
{
	if (!recorder->options->no_build_ids)
		binaries_store(&recorder->binaries, writer);
	if (recorder->last_sample_time && !recorder->is_live)
		ENCODE_WORDS(writer_feature(writer, FEATURE_SAMPLE_TIME), recorder->first_sample_time,
		             recorder->last_sample_time);
	if (!recorder->plan.trace)
		return;
	u64_vec *offsets = &recorder->trace_offsets;
	while (offsets->count && *vec_last(offsets) >= writer->data_offset + writer->data_size)
		offsets->count--;
	struct encoder *index = writer_feature(writer, FEATURE_AUXTRACE);
	encode_u64(index, offsets->count);
	vec_each (offset, offsets)
		ENCODE_WORDS(index, *offset, AUXTRACE_RECORD_SIZE);
}

/* The one serial pass: hops over record headers, cuts chunks and lists the side records. */
#include "perfdata/opening.h"

#include <inttypes.h>

enum {
	SMALLEST_CHUNK = 1 << 14,
	LARGEST_CHUNK = 1 << 20,
	CHUNKS_WANTED = 64,
	RELEASE_STEP = 4 << 20,
	PREFETCH_DISTANCE = 1024,
};

void index_report_stop(const struct record_run *run, uint64_t offset, enum framing framing,
                       struct runtime *runtime)
{
	uint64_t place = run->file_offset + offset, left = run->bytes.size - offset;
	const char *where = run->inflated ? " of the decompressed records" : "";
	if (framing == FRAMING_CUT && run->ending == RUN_KNOWN_SHORT)
		return;
	if (framing == FRAMING_CUT && run->ending == RUN_STREAM) {
		runtime_say(runtime, SEVERITY_WARNING,
		            "%s is truncated: it ends inside the record at offset 0x%" PRIx64
		            "%s. Every whole record is used",
		            run->path, place, where);
		return;
	}
	runtime_say(runtime, SEVERITY_DAMAGE,
	            "%s: at offset 0x%" PRIx64 "%s: %s; the %" PRIu64
	            " bytes from there on are not used",
	            run->path, place, where,
	            framing == FRAMING_CUT ? "a record runs past the end of the data"
	                                   : "a record has an impossible type or size",
	            left);
}

static void note_record(struct recording *recording, const struct record *record)
{
	uint32_t type = record->type;
	if (type < RECORD_KERNEL_END || (type >= RECORD_TOOL_START && type < RECORD_TOOL_END))
		recording->record_counts[type]++;
	else if (type < RECORD_SIMPLEPERF_START)
		recording->unknown_records++;
	if (type == RECORD_CALLCHAIN_DEFERRED)
		vec_push(&recording->deferred_records, record->position);
	else if (type != RECORD_FINISHED_ROUND)
		vec_push(&recording->side_records, record->position);
	if (type == RECORD_LOST || type == RECORD_LOST_SAMPLES ||
	    (type >= RECORD_TOOL_START && type != RECORD_FINISHED_ROUND && type != RECORD_AUXTRACE))
		vec_push(&recording->describing_records, record->position);
}

/* Indexes up to `goal` or a little further. False if it had to stop; `framing` then says why. */
static bool index_chunk(struct recording *recording, const struct segment *segment, size_t *offset,
                        size_t goal, enum framing *framing)
{
	const uint8_t *data = segment->bytes.data;
	size_t at = *offset, end = segment->bytes.size, samples = 0;
	bool swap = recording->swap;
	struct record record;
	for (uint64_t size; at < goal; at += size) {
		__builtin_prefetch(data + MIN(at + PREFETCH_DISTANCE, end));
		*framing = frame_record(data + at, end - at, swap, &record, &size);
		if (UNLIKELY(*framing != FRAMING_WHOLE))
			break;
		if (LIKELY(record.type == RECORD_SAMPLE)) {
			samples++;
			continue;
		}
		if (record.type == RECORD_COMPRESSED || record.type == RECORD_COMPRESSED2)
			break;
		record.position = segment->position + at;
		note_record(recording, &record);
	}
	recording->record_counts[RECORD_SAMPLE] += samples;
	if (at > *offset)
		vec_push(&recording->chunks,
		         (struct chunk){.position = segment->position + *offset, .size = at - *offset});
	*offset = at;
	return at >= goal;
}

struct error *index_run(struct recording *recording, const struct record_run *run,
                        struct runtime *runtime)
{
	uint64_t number = recording->segments.count;
	if (number == SEGMENT_LIMIT)
		return error_new("%s: more parts than the limit of %d", recording->path, SEGMENT_LIMIT);
	struct segment *segment = vec_add(&recording->segments);
	*segment = (struct segment){.path = run->path,
	                            .bytes = run->bytes,
	                            .position = number << POSITION_OFFSET_BITS | run->file_offset,
	                            .file_offset = run->file_offset,
	                            .inflated = run->inflated};
	size_t end = run->bytes.size, offset = 0, released = 0;
	size_t step = MIN(MAX(end / CHUNKS_WANTED, SMALLEST_CHUNK), LARGEST_CHUNK);
	enum framing framing = FRAMING_WHOLE;
	progress_begin(runtime, "Reading the recording", end);
	while (offset < end &&
	       index_chunk(recording, segment, &offset, MIN(offset + step, end), &framing)) {
		runtime->done = offset;
		if (offset - released >= RELEASE_STEP) {
			file_release_pages((struct bytes){run->bytes.data + released, offset - released});
			released = offset;
		}
	}
	segment->bytes.size = offset;
	if (framing != FRAMING_WHOLE || (offset < end && run->inflated)) {
		index_report_stop(run, offset, framing == FRAMING_WHOLE ? FRAMING_GARBAGE : framing,
		                  runtime);
		return NULL;
	}
	if (offset == end)
		return NULL;
	struct record_run rest = *run, inflated;
	rest.bytes = (struct bytes){run->bytes.data + offset, end - offset};
	rest.file_offset += offset;
	TRY(inflate_run(recording, &rest, runtime, &inflated));
	return index_run(recording, &inflated, runtime);
}

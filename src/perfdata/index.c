/* The first pass: hops over record headers, cuts chunks and lists the side records. */
#include "perfdata/lanes.h"
#include "perfdata/opening.h"

#include <inttypes.h>

enum {
	SMALLEST_CHUNK = 1 << 14,
	LARGEST_CHUNK = 1 << 20,
	CHUNKS_WANTED = 64,
	LANES_IN_CHUNK = 8,
	RELEASE_STEP = 4 << 20,
	PREFETCH_DISTANCE = 1024,
};

void index_report_stop(const struct record_run *run, uint64_t offset, enum framing framing,
                       struct runtime *runtime)
{
	uint64_t place = run->file_offset + offset, left = run->bytes.size - offset;
	const char *where = run->decompressed ? " of the decompressed records" : "";
	if (framing == FRAMING_CUT && run->ending == RUN_KNOWN_SHORT)
		return;
	if (framing == FRAMING_CUT && run->ending == RUN_STREAM) {
		runtime_say(runtime, SEVERITY_WARNING,
		            "%s is truncated: it ends inside the record at offset 0x%" PRIx64
		            "%s. Every whole record is used",
		            run->path, place, where);
		return;
	}
	const char *cause = framing == FRAMING_CUT ? "a record runs past the end of the data"
	                    : starts_with_zeros((struct bytes){run->bytes.data + offset, left})
	                        ? "in place of a record, it has " HALF_COPIED
	                        : "a record has an impossible type or size";
	runtime_say(runtime, SEVERITY_DAMAGE,
	            "%s: at offset 0x%" PRIx64 "%s: %s; the %" PRIu64
	            " bytes from there on are not used",
	            run->path, place, where, cause, left);
}

struct indexer {
	struct recording *recording;
	const struct segment *segment;
	size_t offset, chunk_start, chunk_size, released;
	enum framing framing; /* of the record at which it had to stop */
};

static void note_record(struct indexer *indexer, struct side_record record)
{
	struct recording *recording = indexer->recording;
	uint32_t type = record.type;
	uint64_t position = indexer->segment->position + record.offset;
	if (type < RECORD_KERNEL_END || (type >= RECORD_TOOL_START && type < RECORD_TOOL_END))
		recording->record_counts[type]++;
	else if (type < RECORD_SIMPLEPERF_START)
		recording->unknown_records++;
	if (type == RECORD_CALLCHAIN_DEFERRED)
		vec_push(&recording->deferred_records, position);
	else if (type != RECORD_FINISHED_ROUND)
		vec_push(&recording->side_records, position);
	if (type == RECORD_LOST || type == RECORD_LOST_SAMPLES ||
	    (type >= RECORD_TOOL_START && type != RECORD_FINISHED_ROUND && type != RECORD_AUXTRACE))
		vec_push(&recording->describing_records, position);
}

static void end_chunk(struct indexer *indexer)
{
	if (indexer->offset > indexer->chunk_start)
		vec_push(&indexer->recording->chunks,
		         (struct chunk){.position = indexer->segment->position + indexer->chunk_start,
		                        .size = indexer->offset - indexer->chunk_start});
	indexer->chunk_start = indexer->offset;
}

/* Indexes up to `goal` or a little further. False if it had to stop. */
static bool hop_until(struct indexer *indexer, size_t goal)
{
	const uint8_t *data = indexer->segment->bytes.data;
	size_t at = indexer->offset, end = indexer->segment->bytes.size, samples = 0;
	bool swap = indexer->recording->swap;
	enum framing framing = FRAMING_WHOLE;
	struct record record;
	for (uint64_t size; at < goal; at += size) {
		__builtin_prefetch(data + MIN(at + PREFETCH_DISTANCE, end));
		framing = frame_record(data + at, end - at, swap, &record, &size);
		if (UNLIKELY(framing != FRAMING_WHOLE || record_is_compressed(record.type)))
			break;
		if (LIKELY(record.type == RECORD_SAMPLE))
			samples++;
		else
			note_record(indexer, (struct side_record){at, record.type});
	}
	if (at > indexer->offset && at - indexer->released >= RELEASE_STEP) {
		file_release_pages((struct bytes){data + indexer->released, at - indexer->released});
		indexer->released = at;
	}
	indexer->recording->record_counts[RECORD_SAMPLE] += samples;
	indexer->framing = framing;
	indexer->offset = at;
	if (at - indexer->chunk_start >= indexer->chunk_size)
		end_chunk(indexer);
	return at >= goal;
}

/* What a lane did not start at the right place for, or did not finish, is hopped over again. */
static void join_lanes(struct indexer *indexer, struct runtime *runtime)
{
	AUTO(lanes_free) lane_vec lanes = lanes_hop(indexer->segment->bytes, indexer->offset,
	                                            align_up(indexer->chunk_size / LANES_IN_CHUNK, 8),
	                                            indexer->recording->swap, runtime);
	vec_each (lane, &lanes) {
		if (!hop_until(indexer, lane->start))
			return;
		if (lane->start == indexer->offset) {
			vec_each (record, &lane->others)
				note_record(indexer, *record);
			indexer->recording->record_counts[RECORD_SAMPLE] += lane->samples;
			indexer->offset = lane->end;
		}
		if (!hop_until(indexer, lane->goal))
			return;
	}
}

/* Lanes would find no records in a trace's payloads or in compressed data, which has no samples. */
static bool suits_lanes(const struct recording *recording)
{
	return recording->record_counts[RECORD_SAMPLE] &&
	       !recording->record_counts[RECORD_AUXTRACE_INFO];
}

static void index_segment(struct indexer *indexer, struct runtime *runtime)
{
	size_t end = indexer->segment->bytes.size;
	progress_begin(runtime, "Reading the recording", end);
	while (indexer->offset < end &&
	       hop_until(indexer, MIN(indexer->offset + indexer->chunk_size, end))) {
		runtime->done = indexer->offset;
		if (suits_lanes(indexer->recording)) {
			join_lanes(indexer, runtime);
			break;
		}
	}
	end_chunk(indexer);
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
	                            .decompressed = run->decompressed};
	size_t end = run->bytes.size;
	struct indexer indexer = {.recording = recording,
	                          .segment = segment,
	                          .chunk_size =
	                              MIN(MAX(end / CHUNKS_WANTED, SMALLEST_CHUNK), LARGEST_CHUNK)};
	index_segment(&indexer, runtime);
	size_t offset = indexer.offset;
	enum framing framing = indexer.framing;
	segment->bytes.size = offset;
	if (framing != FRAMING_WHOLE || (offset < end && run->decompressed)) {
		recording->is_cut = true;
		index_report_stop(run, offset, framing == FRAMING_WHOLE ? FRAMING_GARBAGE : framing,
		                  runtime);
		return NULL;
	}
	if (offset == end)
		return NULL;
	struct record_run rest = *run, decompressed;
	rest.bytes = (struct bytes){run->bytes.data + offset, end - offset};
	rest.file_offset += offset;
	TRY(decompress_run(recording, &rest, runtime, &decompressed));
	return index_run(recording, &decompressed, runtime);
}

/* The first pass: hops over record headers, cuts chunks and lists the side records. */
#include "base/parallel.h"
#include "perfdata/opening.h"
#include "perfdata/recording.h"
#include "perfdata/waits.h"

#include <inttypes.h>

/*
 * Hopping over record headers from many places at once. Each hop waits for memory, and a record
 * does not say where the one before it began; so a lane guesses where its first record is, and the
 * index believes it only if the records before it end exactly there.
 */

struct side_record {
	uint64_t offset;
	uint32_t type;
};

struct lane {
	size_t start, end;             /* of the whole, uncompressed records that it hopped over */
	size_t goal;                   /* records from here on are the next lane's */
	uint64_t samples, switches[2]; /* those of a task, and those of a CPU */
	VEC(struct side_record) others;
};

typedef VEC(struct lane) lane_vec;

enum {
	LANES_ABREAST = 16,
	CONVINCING_RECORDS = 3,
	MOST_THREADS = 16, /* each keeps its lanes' pages in memory */
	SMALLEST_CHUNK = 1 << 14,
	LARGEST_CHUNK = 1 << 20,
	CHUNKS_WANTED = 64,
	CHUNKS_OF_ONE_THREAD = 4, /* each costs system calls, which add up over many recordings */
	LANES_IN_CHUNK = 8,
	RELEASE_STEP = 4 << 20,
	PREFETCH_DISTANCE = 1024,
};

struct lane_set {
	struct bytes records;
	size_t first;
	bool swap;
	lane_vec lanes;
	struct runtime *runtime;
};

static inline bool looks_like_records(const struct lane_set *lane_set, size_t at)
{
	for (int i = 0; i < CONVINCING_RECORDS && at + RECORD_HEADER_SIZE <= lane_set->records.size;
	     i++) {
		uint32_t type = load_u32(lane_set->records.data + at, lane_set->swap);
		uint16_t size = load_u16(lane_set->records.data + at + 6, lane_set->swap);
		if (LIKELY(type - 1 >= RECORD_TOOL_END || !size || size % 8))
			return false;
		at += size;
	}
	return true;
}

static void guess_start(const struct lane_set *lane_set, struct lane *lane)
{
	size_t at = lane->start, limit = MIN(lane->goal, at + RECORD_MAX_SIZE);
	while (at != lane_set->first && at < limit && !looks_like_records(lane_set, at))
		at += 8;
	lane->start = lane->end = at < limit ? at : lane->goal;
}

/* Returns false once the lane has ended. */
static inline bool hop(struct bytes records, bool swap, struct lane *lane)
{
	struct record record;
	uint64_t size;
	if (lane->end >= lane->goal || frame_record(records.data + lane->end, records.size - lane->end,
	                                            swap, &record, &size) != FRAMING_WHOLE)
		return false;
	if (LIKELY(record.type == RECORD_SAMPLE))
		lane->samples++;
	else if (record_is_switch(record.type))
		lane->switches[record.type - RECORD_SWITCH]++;
	else if (record_is_compressed(record.type))
		return false;
	else
		vec_push(&lane->others, (struct side_record){lane->end, record.type});
	lane->end += size;
	__builtin_prefetch(records.data + lane->end);
	return true;
}

/* The unused end of a stack's copy may hold the remains of older records, which lead nowhere. */
static bool guess_again(const struct lane_set *lane_set, struct lane *lane)
{
	if (lane->end >= lane->goal)
		return false;
	lane->start = (lane->end + 8) & ~(size_t)7;
	lane->samples = lane->switches[0] = lane->switches[1] = lane->others.count = 0;
	guess_start(lane_set, lane);
	return true;
}

static void hop_abreast(void *context, unsigned worker, size_t index)
{
	(void)worker;
	const struct lane_set *lane_set = context;
	const struct bytes records = lane_set->records;
	const bool swap = lane_set->swap;
	struct lane *lanes = lane_set->lanes.items + index * LANES_ABREAST, *running[LANES_ABREAST];
	size_t count = MIN(lane_set->lanes.count - index * LANES_ABREAST, LANES_ABREAST);
	struct bytes own = {records.data + lanes->start, lanes[count - 1].goal - lanes->start};
	for (size_t i = 0; i < count; i++)
		guess_start(lane_set, running[i] = &lanes[i]);
	while (count)
		for (size_t i = 0; i < count; i++)
			if (UNLIKELY(!hop(records, swap, running[i])) && !guess_again(lane_set, running[i]))
				running[i] = running[--count];
	file_release_pages(own);
	progress_advance(lane_set->runtime, own.size);
}

/* Cuts the bytes from `first` on, where a record starts, into lanes of `width` bytes. */
static lane_vec lanes_hop(struct bytes records, size_t first, size_t width, bool swap,
                          struct runtime *runtime)
{
	struct lane_set lane_set = {records, first, swap, {0}, runtime};
	for (size_t start = first; start < records.size; start += width)
		vec_push(&lane_set.lanes,
		         (struct lane){.start = start, .goal = MIN(start + width, records.size)});
	parallel_each(MIN(runtime->threads, MOST_THREADS),
	              (lane_set.lanes.count + LANES_ABREAST - 1) / LANES_ABREAST, hop_abreast,
	              &lane_set);
	return lane_set.lanes;
}

static void lanes_free(lane_vec *lanes)
{
	vec_each (lane, lanes)
		vec_free(&lane->others);
	vec_free(lanes);
}

void index_report_stop(const struct record_run *run, uint64_t offset, enum framing framing,
                       struct runtime *runtime)
{
	uint64_t file_offset = run->file_offset + offset, left = run->bytes.size - offset;
	const char *where = run->decompressed ? " of the decompressed records" : "";
	if (framing == FRAMING_CUT && run->ending == RUN_KNOWN_SHORT)
		return;
	if (framing == FRAMING_CUT && run->ending == RUN_STREAM) {
		runtime_say(runtime, SEVERITY_WARNING,
		            "%s is truncated: it ends inside the record at offset 0x%" PRIx64
		            "%s. Every whole record is used",
		            run->path, file_offset, where);
		return;
	}
	const char *cause = framing == FRAMING_CUT ? "a record runs past the end of the data"
	                    : starts_with_zeros((struct bytes){run->bytes.data + offset, left})
	                        ? "in place of a record, it has " HALF_COPIED
	                        : "a record has an impossible type or size";
	runtime_say(runtime, SEVERITY_DAMAGE,
	            "%s: at offset 0x%" PRIx64 "%s: %s; the %" PRIu64
	            " bytes from there on are not used",
	            run->path, file_offset, where, cause, left);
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
	/* Switches may be as many as samples, so all but a trace's decoder read them by chunk. */
	if (record_is_switch(type) && !recording->record_counts[RECORD_AUXTRACE_INFO])
		return;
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
			indexer->recording->record_counts[RECORD_SWITCH] += lane->switches[0];
			indexer->recording->record_counts[RECORD_SWITCH_CPU_WIDE] += lane->switches[1];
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

static struct error *add_segment(struct recording *recording, const struct record_run *run,
                                 uint32_t *number)
{
	*number = recording->segments.count;
	if (*number == SEGMENT_LIMIT)
		return error_new("%s: more parts than the limit of %d", recording->path, SEGMENT_LIMIT);
	vec_push(
	    &recording->segments,
	    (struct segment){.path = run->path,
	                     .bytes.data = run->bytes.data,
	                     .position = (uint64_t)*number << POSITION_OFFSET_BITS | run->file_offset,
	                     .file_offset = run->file_offset,
	                     .decompressed = run->decompressed});
	return NULL;
}

/* Extends a segment over the whole, uncompressed records of its run. Tells what follows them. */
static enum framing extend_segment(struct recording *recording, struct segment *segment,
                                   struct bytes run, struct runtime *runtime)
{
	size_t start = segment->bytes.size;
	size_t chunks = runtime->threads > 1 ? CHUNKS_WANTED : CHUNKS_OF_ONE_THREAD;
	struct indexer indexer = {
	    .recording = recording,
	    .segment = segment,
	    .offset = start,
	    .chunk_start = start,
	    .released = start,
	    .chunk_size = MIN(MAX((run.size - start) / chunks, SMALLEST_CHUNK), LARGEST_CHUNK)};
	segment->bytes = run;
	index_segment(&indexer, runtime);
	segment->bytes.size = indexer.offset;
	return indexer.framing;
}

static void report_rest(struct recording *recording, struct record_run run,
                        const struct segment *segment, enum framing framing,
                        struct runtime *runtime)
{
	size_t end = segment->bytes.size;
	if (end == run.bytes.size)
		return;
	recording->is_cut = true;
	run.file_offset += segment_unpacked_offset(segment, end) - end;
	index_report_stop(&run, end, framing == FRAMING_WHOLE ? FRAMING_GARBAGE : framing, runtime);
}

struct error *index_begin(struct run_index *index, struct recording *recording,
                          const struct record_run *run)
{
	*index = (struct run_index){.run = *run};
	return add_segment(recording, run, &index->segment);
}

static bool may_describe_stream(uint32_t type)
{
	return type != RECORD_SAMPLE && type != RECORD_AUXTRACE && type != RECORD_FINISHED_ROUND &&
	       !record_is_compressed(type);
}

static void index_header(struct run_index *index, struct recording *recording,
                         struct runtime *runtime)
{
	struct segment *segment = &recording->segments.items[index->segment];
	struct bytes run = index->run.bytes;
	size_t end = segment->bytes.size;
	struct record record;
	enum framing framing;
	for (uint64_t size; (framing = frame_record(run.data + end, run.size - end, recording->swap,
	                                            &record, &size)) == FRAMING_WHOLE &&
	                    may_describe_stream(record.type);)
		end += size;
	index->is_past_header = framing == FRAMING_WHOLE;
	extend_segment(recording, segment, (struct bytes){run.data, end}, runtime);
}

static struct error *index_compressed(struct run_index *index, struct recording *recording,
                                      bool is_last, struct runtime *runtime)
{
	struct record_run rest = index->run;
	size_t start = recording->segments.items[index->segment].bytes.size;
	rest.bytes = (struct bytes){rest.bytes.data + start, rest.bytes.size - start};
	rest.file_offset += start;
	struct record_run content = {.path = rest.path,
	                             .ending = rest.ending == RUN_EXACT ? RUN_STREAM : rest.ending,
	                             .decompressed = true};
	if (!index->decompressor) {
		TRY(add_segment(recording, &content, &index->decompressed_segment));
		TRY(decompressor_new(recording, index->decompressed_segment, runtime,
		                     &index->decompressor));
	}
	struct spooled file;
	TRY(decompressor_read(index->decompressor, &rest, is_last, &file));
	TRY(growing_map_update(&index->decompressed, recording, &file));
	content.bytes = index->decompressed.bytes;
	struct segment *segment = &recording->segments.items[index->decompressed_segment];
	enum framing framing = extend_segment(recording, segment, content.bytes, runtime);
	if (is_last)
		report_rest(recording, content, segment, framing, runtime);
	return NULL;
}

struct error *index_advance(struct run_index *index, struct recording *recording,
                            enum index_goal goal, struct runtime *runtime)
{
	if (goal == INDEX_HEADER) {
		index_header(index, recording, runtime);
		return NULL;
	}
	struct segment *segment = &recording->segments.items[index->segment];
	enum framing framing = extend_segment(recording, segment, index->run.bytes, runtime);
	if (framing == FRAMING_WHOLE && segment->bytes.size < index->run.bytes.size)
		return index_compressed(index, recording, goal == INDEX_ALL, runtime);
	if (goal == INDEX_ALL)
		report_rest(recording, index->run, segment, framing, runtime);
	return NULL;
}

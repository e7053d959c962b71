/* The first pass: hops over record headers, cuts chunks and lists the side records. */
#include "base/parallel.h"
#include "perfdata/opening.h"
#include "perfdata/recording.h"
#include "perfdata/waits.h"

#include <inttypes.h>
#include <zstd.h>
#include <zstd_errors.h>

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
	DECOMPRESS_STEP = 1 << 17,
	WRITE_STEP = 1 << 19,
	/* Stack dumps, the most repetitive data, shrink some hundred times. */
	RATIO_LIMIT = 4000,
	RATIO_FREE_SIZE = 64 << 20,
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

/*
 * Compressed records are pieces of one zstd stream, which only one thread can decompress. That is
 * done once, into a temporary file, so that later passes are parallel and can go to any record.
 */

struct decompressor {
	const struct record_run *run;
	struct runtime *runtime;
	ZSTD_DStream *stream;
	struct strbuf whole;   /* records to write */
	struct strbuf pending; /* decompressed bytes that do not yet make a whole record */
	uint64_t written;
	int fd;
	bool swap, stopped;
};

static void decompressor_free(struct decompressor *decompressor)
{
	ZSTD_freeDStream(decompressor->stream);
	strbuf_free(&decompressor->whole);
	strbuf_free(&decompressor->pending);
	close_fd(&decompressor->fd);
}

static struct error *write_whole(struct decompressor *decompressor, size_t least)
{
	size_t size = decompressor->whole.size;
	if (size < least)
		return NULL;
	decompressor->whole.size = 0;
	decompressor->written += size;
	return write_all(decompressor->fd, "the temporary file of decompressed records (see TMPDIR)",
	                 decompressor->whole.data, size);
}

static void give_up(struct decompressor *decompressor, uint64_t offset, const char *cause)
{
	const struct record_run *run = decompressor->run;
	runtime_say_error(decompressor->runtime, SEVERITY_DAMAGE,
	                  error_at(run->path, run->file_offset + offset,
	                           "a compressed record is damaged (%s); the rest is not used", cause));
	decompressor->stopped = true;
}

static void keep_whole_records(struct decompressor *decompressor, uint64_t offset)
{
	struct strbuf *pending = &decompressor->pending;
	struct record record;
	enum framing framing;
	size_t at = 0;
	for (uint64_t size;
	     (framing = frame_record((uint8_t *)pending->data + at, pending->size - at,
	                             decompressor->swap, &record, &size)) == FRAMING_WHOLE;)
		at += size;
	strbuf_add(&decompressor->whole, pending->data, at);
	pending->size -= at;
	memmove(pending->data, pending->data + at, pending->size);
	if (framing == FRAMING_GARBAGE || pending->size > RECORD_MAX_SIZE)
		give_up(decompressor, offset, "it holds a record of an impossible type or size");
}

static struct error *decompress_record(struct decompressor *decompressor,
                                       const struct record *record, uint64_t offset)
{
	struct cursor body = cursor_over(record->body, decompressor->swap);
	struct bytes piece =
	    record->type == RECORD_COMPRESSED2 ? cursor_bytes(&body, cursor_u64(&body)) : record->body;
	if (body.overrun)
		give_up(decompressor, offset, "its data is longer than the record");
	ZSTD_inBuffer in = {piece.data, piece.size, 0};
	for (bool more = true; more && !decompressor->stopped;) {
		ZSTD_outBuffer out = {strbuf_extend(&decompressor->pending, DECOMPRESS_STEP),
		                      DECOMPRESS_STEP, 0};
		size_t result = ZSTD_decompressStream(decompressor->stream, &out, &in);
		decompressor->pending.size -= out.size - out.pos;
		if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation)
			out_of_memory();
		if (ZSTD_isError(result)) {
			give_up(decompressor, offset, ZSTD_getErrorName(result));
			break;
		}
		keep_whole_records(decompressor, offset);
		TRY(write_whole(decompressor, WRITE_STEP));
		if (decompressor->written > RATIO_FREE_SIZE + (offset + in.pos) * RATIO_LIMIT)
			return error_at(decompressor->run->path, decompressor->run->file_offset + offset,
			                "the records decompress to more than the limit of %d times their size",
			                RATIO_LIMIT);
		more = in.pos < in.size || out.pos == out.size;
	}
	return NULL;
}

/* Reports why no more records can be read at `offset` of the run. */
static void index_report_stop(const struct record_run *run, uint64_t offset, enum framing framing,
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

static struct error *copy_records(struct decompressor *decompressor, struct recording *recording)
{
	const struct record_run *run = decompressor->run;
	size_t released = 0;
	for (uint64_t at = 0, size; at < run->bytes.size && !decompressor->stopped; at += size) {
		struct record record;
		const uint8_t *data = run->bytes.data + at;
		enum framing framing =
		    frame_record(data, run->bytes.size - at, decompressor->swap, &record, &size);
		if (framing != FRAMING_WHOLE) {
			index_report_stop(run, at, framing, decompressor->runtime);
			decompressor->stopped = true;
			break;
		}
		if (record_is_compressed(record.type)) {
			recording->record_counts[record.type]++;
			TRY(decompress_record(decompressor, &record, at));
		} else {
			strbuf_add(&decompressor->whole, data, size);
			TRY(write_whole(decompressor, WRITE_STEP));
		}
		decompressor->runtime->done = at;
		if (at - released > WRITE_STEP) {
			file_release_pages((struct bytes){run->bytes.data + released, at - released});
			released = at;
		}
	}
	return NULL;
}

/* The run with its compressed records replaced by their content, in a temporary file. */
static struct error *decompress_run(struct recording *recording, const struct record_run *run,
                                    struct runtime *runtime, struct record_run *decompressed)
{
	AUTO(decompressor_free) struct decompressor decompressor = {
	    .run = run, .runtime = runtime, .fd = -1, .swap = recording->swap};
	if (!(decompressor.stream = ZSTD_createDStream()))
		out_of_memory();
	TRY(file_open_temporary(&decompressor.fd));
	progress_begin(runtime, "Decompressing", run->bytes.size);
	TRY(copy_records(&decompressor, recording));
	recording->is_cut |= decompressor.stopped;
	if (!decompressor.stopped)
		strbuf_add(&decompressor.whole, decompressor.pending.data, decompressor.pending.size);
	TRY(write_whole(&decompressor, 1));
	struct mapped_file *file = vec_add(&recording->files);
	TRY(file_map_fd(decompressor.fd, run->path, file));
	*decompressed =
	    (struct record_run){.path = run->path,
	                        .bytes = file->bytes,
	                        .ending = run->ending == RUN_EXACT ? RUN_STREAM : run->ending,
	                        .decompressed = true};
	return NULL;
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
	size_t chunks = runtime->threads > 1 ? CHUNKS_WANTED : CHUNKS_OF_ONE_THREAD;
	struct indexer indexer = {.recording = recording,
	                          .segment = segment,
	                          .chunk_size = MIN(MAX(end / chunks, SMALLEST_CHUNK), LARGEST_CHUNK)};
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

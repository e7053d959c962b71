/*
 * Replaces a run's compressed records by their content, once, in a temporary file, so that later
 * passes are parallel and can go to any record. They are pieces of one zstd stream. perf writes it
 * as one frame, which only one thread can read; hotlens begins a new frame every megabyte.
 */
#include "base/output.h"
#include "base/parallel.h"
#include "perfdata/opening.h"
#include "perfdata/packed_stacks.h"

#include <zstd.h>
#include <zstd_errors.h>

#define TEMPORARY_NAME "the temporary file of decompressed records (see TMPDIR)"

enum {
	DECOMPRESS_STEP = 1 << 17,
	WRITE_STEP = 1 << 19,
	/* Stack dumps, the most repetitive data, shrink some hundred times. */
	RATIO_LIMIT = 4000,
	RATIO_FREE_SIZE = 64 << 20,
	/* Only a frame up to this size is read beside others, since it is held in memory. */
	LARGEST_FRAME = 2 * COMPRESSED_FRAME_SIZE,
	FRAME_BATCH_SIZE = 16 << 20, /* of the compressed records */
	MOST_THREADS = 8,            /* more would wait for the file */
};

/* Whole records, as they go to the file. */
struct content {
	struct strbuf records;
	shift_vec shifts; /* within these records */
};

/* One thread's way through a stream. */
struct decoder {
	ZSTD_DStream *stream;
	bool is_in_frame;
	struct strbuf pending;       /* decompressed bytes that do not yet make a whole record */
	struct stack_packer *packer; /* NULL if records stay as they are */
	struct content content;
	const char *damage;
};

struct decompressor {
	struct recording *recording;
	struct runtime *runtime;
	struct record_run run;
	uint32_t segment;
	bool packs, tries_frames, stopped;
	struct decoder decoder;
	uint64_t offset, released; /* in the run */
	uint64_t written, saved;
	int fd;
};

static uint64_t saved_by(const shift_vec *shifts)
{
	return shifts->count ? vec_last(shifts)->saved : 0;
}

static uint64_t original_size(const struct content *content)
{
	return content->records.size + saved_by(&content->shifts);
}

static void decoder_init(struct decoder *decoder, const struct decompressor *decompressor)
{
	if (!(decoder->stream = ZSTD_createDStream()))
		out_of_memory();
	if (!decompressor->packs)
		return;
	decoder->packer = NEW(struct stack_packer);
	sample_reader_init(&decoder->packer->reader, decompressor->recording);
	decoder->packer->reader.keep_deferred = true;
}

static void decoder_free(struct decoder *decoder)
{
	ZSTD_freeDStream(decoder->stream);
	strbuf_free(&decoder->pending);
	strbuf_free(&decoder->content.records);
	vec_free(&decoder->content.shifts);
	if (decoder->packer)
		sample_reader_free(&decoder->packer->reader);
	free(decoder->packer);
}

static void keep_packed(struct decoder *decoder, const struct record *record, uint64_t size)
{
	struct content *content = &decoder->content;
	uint64_t end = original_size(content) + size;
	/* So the result does not depend on what this thread has read before. */
	if (!content->records.size)
		memset(decoder->packer->seen, 0, sizeof decoder->packer->seen);
	if (pack_record(decoder->packer, record, &content->records))
		vec_push(&content->shifts,
		         (struct shift){content->records.size, end - content->records.size});
}

static void keep_whole_records(struct decoder *decoder, bool swap)
{
	struct strbuf *pending = &decoder->pending;
	struct record record = {0};
	enum framing framing;
	size_t at = 0;
	for (uint64_t size; (framing = frame_record((uint8_t *)pending->data + at, pending->size - at,
	                                            swap, &record, &size)) == FRAMING_WHOLE;
	     at += size)
		if (decoder->packer)
			keep_packed(decoder, &record, size);
	if (!decoder->packer)
		strbuf_add(&decoder->content.records, pending->data, at);
	pending->size -= at;
	memmove(pending->data, pending->data + at, pending->size);
	if (framing == FRAMING_GARBAGE || pending->size > RECORD_MAX_SIZE)
		decoder->damage = "it holds a record of an impossible type or size";
}

/* The zstd data of a compressed record; `src` is NULL if it is longer than the record. */
static ZSTD_inBuffer data_of(const struct record *record, bool swap)
{
	struct cursor body = cursor_over(record->body, swap);
	struct bytes data =
	    record->type == RECORD_COMPRESSED2 ? cursor_bytes(&body, cursor_u64(&body)) : record->body;
	return body.overrun ? (ZSTD_inBuffer){0} : (ZSTD_inBuffer){data.data, data.size, 0};
}

/* Adds a little to the content. Returns whether `in` has more to give. */
static bool decompress_step(struct decoder *decoder, ZSTD_inBuffer *in, bool swap)
{
	if (!in->src) {
		decoder->damage = "its data is longer than the record";
		return false;
	}
	ZSTD_outBuffer out = {strbuf_extend(&decoder->pending, DECOMPRESS_STEP), DECOMPRESS_STEP, 0};
	size_t result = ZSTD_decompressStream(decoder->stream, &out, in);
	decoder->pending.size -= out.size - out.pos;
	if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation)
		out_of_memory();
	if (ZSTD_isError(result)) {
		decoder->damage = ZSTD_getErrorName(result);
		return false;
	}
	decoder->is_in_frame = result;
	keep_whole_records(decoder, swap);
	return !decoder->damage && (in->pos < in->size || (out.pos == out.size && result));
}

static bool is_between_frames(const struct decoder *decoder)
{
	return !decoder->is_in_frame && !decoder->pending.size && !decoder->damage;
}

static enum framing record_of_run(const struct decompressor *decompressor, uint64_t at,
                                  struct record *record, uint64_t *size)
{
	struct bytes bytes = decompressor->run.bytes;
	return frame_record(bytes.data + at, bytes.size - at, decompressor->recording->swap, record,
	                    size);
}

static bool exceeds_ratio(const struct decompressor *decompressor, uint64_t added, uint64_t offset)
{
	return decompressor->written + decompressor->saved + added >
	       RATIO_FREE_SIZE + offset * RATIO_LIMIT;
}

/* Counts records that go to the file next, and empties their shifts. */
static void note_written(struct decompressor *decompressor, size_t size, shift_vec *shifts)
{
	struct segment *segment = &decompressor->recording->segments.items[decompressor->segment];
	vec_each (shift, shifts)
		vec_push(&segment->shifts, (struct shift){decompressor->written + shift->from,
		                                          decompressor->saved + shift->saved});
	decompressor->written += size;
	decompressor->saved += saved_by(shifts);
	shifts->count = 0;
}

static struct error *write_content(struct decompressor *decompressor, size_t least)
{
	struct content *content = &decompressor->decoder.content;
	size_t size = content->records.size;
	if (size < least)
		return NULL;
	note_written(decompressor, size, &content->shifts);
	content->records.size = 0;
	return write_all(decompressor->fd, TEMPORARY_NAME, content->records.data, size);
}

/*
 * A compressed record that starts with zstd's magic number may begin a frame. What lies between two
 * such is read on a guess, which counts only if all frames before it ended where they were to.
 */

struct frame {
	uint64_t start, end; /* in the run */
	uint64_t counts[2];  /* of RECORD_COMPRESSED and RECORD_COMPRESSED2 */
	shift_vec shifts;
	bool is_whole;
};

struct frame_batch {
	struct decompressor *decompressor;
	VEC(struct frame) frames;
	struct decoder decoders[MOST_THREADS];
	size_t accepted;
	atomic_bool has_failed;
};

static void frame_batch_free(struct frame_batch *batch)
{
	vec_each (frame, &batch->frames)
		vec_free(&frame->shifts);
	vec_free(&batch->frames);
	for (size_t i = 0; i < MOST_THREADS; i++)
		decoder_free(&batch->decoders[i]);
}

static void find_frames(struct frame_batch *batch)
{
	const struct decompressor *decompressor = batch->decompressor;
	uint64_t start = decompressor->offset;
	struct record record;
	for (uint64_t at = start, size;
	     at - start <= LARGEST_FRAME && start - decompressor->offset < FRAME_BATCH_SIZE &&
	     record_of_run(decompressor, at, &record, &size) == FRAMING_WHOLE;
	     at += size) {
		if (at == start || !record_is_compressed(record.type))
			continue;
		ZSTD_inBuffer data = data_of(&record, decompressor->recording->swap);
		if (data.size >= 4 && load_u32(data.src, HOST_IS_BIG_ENDIAN) == ZSTD_MAGICNUMBER) {
			vec_push(&batch->frames, (struct frame){.start = start, .end = at});
			start = at;
		}
	}
}

static bool decompress_frame(const struct decompressor *decompressor, struct decoder *decoder,
                             struct frame *frame)
{
	bool swap = decompressor->recording->swap;
	struct record record;
	for (uint64_t at = frame->start, size; at < frame->end; at += size) {
		if (record_of_run(decompressor, at, &record, &size) != FRAMING_WHOLE || decoder->damage)
			return false;
		if (!record_is_compressed(record.type)) {
			strbuf_add(&decoder->content.records, decompressor->run.bytes.data + at, size);
			continue;
		}
		frame->counts[record.type == RECORD_COMPRESSED2]++;
		ZSTD_inBuffer in = data_of(&record, swap);
		for (bool more = true; more;) {
			more = decompress_step(decoder, &in, swap);
			if (original_size(&decoder->content) > LARGEST_FRAME)
				return false;
		}
	}
	return is_between_frames(decoder);
}

static struct error *print_frame(void *context, unsigned worker, size_t index, struct strbuf *text)
{
	struct frame_batch *batch = context;
	struct decoder *decoder = &batch->decoders[worker];
	struct frame *frame = &batch->frames.items[index];
	if (batch->has_failed || !is_between_frames(decoder))
		return NULL;
	if (!decoder->stream)
		decoder_init(decoder, batch->decompressor);
	decoder->content.records = *text;
	frame->is_whole = decompress_frame(batch->decompressor, decoder, frame);
	*text = decoder->content.records;
	frame->shifts = decoder->content.shifts;
	decoder->content = (struct content){0};
	return NULL;
}

/* Sees the frames in order, just before each is written. */
static void accept_frame(void *context, struct strbuf *text)
{
	struct frame_batch *batch = context;
	struct decompressor *decompressor = batch->decompressor;
	struct frame *frame = &batch->frames.items[batch->accepted];
	if (batch->has_failed || !frame->is_whole ||
	    exceeds_ratio(decompressor, text->size + saved_by(&frame->shifts), frame->end)) {
		batch->has_failed = true;
		text->size = 0;
		return;
	}
	note_written(decompressor, text->size, &frame->shifts);
	decompressor->recording->record_counts[RECORD_COMPRESSED] += frame->counts[0];
	decompressor->recording->record_counts[RECORD_COMPRESSED2] += frame->counts[1];
	decompressor->runtime->done = decompressor->offset = frame->end;
	file_release_pages(
	    (struct bytes){decompressor->run.bytes.data + frame->start, frame->end - frame->start});
	batch->accepted++;
}

/* Reads the frames ahead on all cores. Whatever goes wrong is left for one thread to find again. */
static struct error *read_frames(struct decompressor *decompressor)
{
	AUTO(frame_batch_free) struct frame_batch batch = {.decompressor = decompressor};
	find_frames(&batch);
	decompressor->tries_frames = false;
	if (!batch.frames.count)
		return NULL;
	TRY(write_content(decompressor, 1));
	struct output file = {.fd = decompressor->fd,
	                      .name = TEMPORARY_NAME,
	                      .rewrite = accept_frame,
	                      .rewrite_context = &batch};
	TRY(parallel_print(MIN(decompressor->runtime->threads, MOST_THREADS), batch.frames.count,
	                   print_frame, &batch, &file));
	decompressor->tries_frames = !batch.has_failed;
	return NULL;
}

static struct error *read_compressed(struct decompressor *decompressor, const struct record *record)
{
	const struct record_run *run = &decompressor->run;
	struct decoder *decoder = &decompressor->decoder;
	uint64_t file_offset = run->file_offset + decompressor->offset;
	decompressor->recording->record_counts[record->type]++;
	ZSTD_inBuffer in = data_of(record, decompressor->recording->swap);
	for (bool more = true; more;) {
		more = decompress_step(decoder, &in, decompressor->recording->swap);
		TRY(write_content(decompressor, WRITE_STEP));
		if (exceeds_ratio(decompressor, original_size(&decoder->content),
		                  decompressor->offset + in.pos))
			return error_at(run->path, file_offset,
			                "the records decompress to more than the limit of %d times their size",
			                RATIO_LIMIT);
	}
	decompressor->stopped = decoder->damage;
	if (decoder->damage)
		runtime_say_error(decompressor->runtime, SEVERITY_DAMAGE,
		                  error_at(run->path, file_offset,
		                           "a compressed record is damaged (%s); the rest is not used",
		                           decoder->damage));
	return NULL;
}

static struct error *read_records(struct decompressor *decompressor, bool is_last)
{
	const struct record_run *run = &decompressor->run;
	decompressor->tries_frames = true;
	while (decompressor->offset < run->bytes.size && !decompressor->stopped) {
		uint64_t at = decompressor->offset, size;
		if (decompressor->tries_frames && is_between_frames(&decompressor->decoder)) {
			TRY(read_frames(decompressor));
			continue;
		}
		struct record record;
		enum framing framing = record_of_run(decompressor, at, &record, &size);
		if (framing != FRAMING_WHOLE) {
			decompressor->stopped = is_last;
			if (is_last)
				index_report_stop(run, at, framing, decompressor->runtime);
			break;
		}
		if (record_is_compressed(record.type))
			TRY(read_compressed(decompressor, &record));
		else
			strbuf_add(&decompressor->decoder.content.records, run->bytes.data + at, size);
		TRY(write_content(decompressor, WRITE_STEP));
		decompressor->runtime->done = decompressor->offset = at + size;
		if (at - decompressor->released > WRITE_STEP) {
			file_release_pages((struct bytes){run->bytes.data + decompressor->released,
			                                  at - decompressor->released});
			decompressor->released = at;
		}
	}
	return NULL;
}

struct error *decompressor_new(struct recording *recording, uint32_t segment,
                               struct runtime *runtime, struct decompressor **result)
{
	struct decompressor *decompressor = *result = NEW(struct decompressor);
	*decompressor = (struct decompressor){
	    .recording = recording, .runtime = runtime, .segment = segment, .fd = -1};
	decompressor->packs =
	    !recording->keeps_bytes && recording_samples(recording, SAMPLE_STACK_USER);
	decoder_init(&decompressor->decoder, decompressor);
	return file_open_temporary(&decompressor->fd);
}

void decompressor_free(struct decompressor *decompressor)
{
	if (!decompressor)
		return;
	decoder_free(&decompressor->decoder);
	close_fd(&decompressor->fd);
	free(decompressor);
}

struct error *decompressor_read(struct decompressor *decompressor, const struct record_run *run,
                                bool is_last, struct spooled *result)
{
	struct decoder *decoder = &decompressor->decoder;
	decompressor->run = *run;
	progress_begin(decompressor->runtime, "Decompressing", run->bytes.size);
	TRY(read_records(decompressor, is_last));
	decompressor->recording->is_cut |= decompressor->stopped;
	if (is_last && !decompressor->stopped)
		strbuf_add(&decoder->content.records, decoder->pending.data, decoder->pending.size);
	TRY(write_content(decompressor, 1));
	*result = (struct spooled){decompressor->fd, decompressor->written, is_last};
	return NULL;
}

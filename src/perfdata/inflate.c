/*
 * Compressed records are pieces of one zstd stream, which only one thread can decompress. That is
 * done once, into a temporary file, so that later passes are parallel and can go to any record.
 */
#include "perfdata/opening.h"

#include <inttypes.h>
#include <zstd.h>
#include <zstd_errors.h>

enum {
	DECOMPRESS_STEP = 1 << 17,
	WRITE_STEP = 1 << 19,
	/* Stack dumps, the most repetitive data, shrink some hundred times. */
	RATIO_LIMIT = 4000,
	RATIO_FREE_SIZE = 64 << 20,
};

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

struct error *decompress_run(struct recording *recording, const struct record_run *run,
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

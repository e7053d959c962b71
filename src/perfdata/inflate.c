/*
 * Compressed records are pieces of one zstd stream, which only one thread can inflate. That is done
 * once, into a temporary file, so that later passes are parallel and can go to any record.
 */
#include "perfdata/opening.h"

#include <inttypes.h>
#include <zstd.h>
#include <zstd_errors.h>

enum {
	INFLATE_STEP = 1 << 17,
	WRITE_STEP = 1 << 19,
	/* Stack dumps, the most repetitive data, shrink some hundred times. */
	RATIO_LIMIT = 4000,
	RATIO_FREE_SIZE = 64 << 20,
};

struct inflater {
	const struct record_run *run;
	struct runtime *runtime;
	ZSTD_DStream *stream;
	struct strbuf whole;   /* records to write */
	struct strbuf pending; /* inflated bytes that do not yet make a whole record */
	uint64_t written;
	int fd;
	bool swap, stopped;
};

static void inflater_free(struct inflater *inflater)
{
	ZSTD_freeDStream(inflater->stream);
	strbuf_free(&inflater->whole);
	strbuf_free(&inflater->pending);
	close_fd(&inflater->fd);
}

static struct error *write_whole(struct inflater *inflater, size_t least)
{
	size_t size = inflater->whole.size;
	if (size < least)
		return NULL;
	inflater->whole.size = 0;
	inflater->written += size;
	return write_all(inflater->fd, "the temporary file of decompressed records (see TMPDIR)",
	                 inflater->whole.data, size);
}

static void give_up(struct inflater *inflater, uint64_t offset, const char *cause)
{
	const struct record_run *run = inflater->run;
	runtime_say_error(inflater->runtime, SEVERITY_DAMAGE,
	                  error_at(run->path, run->file_offset + offset,
	                           "a compressed record is damaged (%s); the rest is not used", cause));
	inflater->stopped = true;
}

static void keep_whole_records(struct inflater *inflater, uint64_t offset)
{
	struct strbuf *pending = &inflater->pending;
	struct record record;
	enum framing framing;
	size_t at = 0;
	for (uint64_t size; (framing = frame_record((uint8_t *)pending->data + at, pending->size - at,
	                                            inflater->swap, &record, &size)) == FRAMING_WHOLE;)
		at += size;
	strbuf_add(&inflater->whole, pending->data, at);
	pending->size -= at;
	memmove(pending->data, pending->data + at, pending->size);
	if (framing == FRAMING_GARBAGE || pending->size > RECORD_MAX_SIZE)
		give_up(inflater, offset, "it holds a record of an impossible type or size");
}

static struct error *inflate_record(struct inflater *inflater, const struct record *record,
                                    uint64_t offset)
{
	struct cursor body = cursor_over(record->body, inflater->swap);
	struct bytes piece =
	    record->type == RECORD_COMPRESSED2 ? cursor_bytes(&body, cursor_u64(&body)) : record->body;
	if (body.overrun)
		give_up(inflater, offset, "its data is longer than the record");
	ZSTD_inBuffer in = {piece.data, piece.size, 0};
	for (bool more = true; more && !inflater->stopped;) {
		ZSTD_outBuffer out = {strbuf_extend(&inflater->pending, INFLATE_STEP), INFLATE_STEP, 0};
		size_t result = ZSTD_decompressStream(inflater->stream, &out, &in);
		inflater->pending.size -= out.size - out.pos;
		if (ZSTD_getErrorCode(result) == ZSTD_error_memory_allocation)
			out_of_memory();
		if (ZSTD_isError(result)) {
			give_up(inflater, offset, ZSTD_getErrorName(result));
			break;
		}
		keep_whole_records(inflater, offset);
		TRY(write_whole(inflater, WRITE_STEP));
		if (inflater->written > RATIO_FREE_SIZE + (offset + in.pos) * RATIO_LIMIT)
			return error_at(inflater->run->path, inflater->run->file_offset + offset,
			                "the records decompress to more than the limit of %d times their size",
			                RATIO_LIMIT);
		more = in.pos < in.size || out.pos == out.size;
	}
	return NULL;
}

static struct error *copy_records(struct inflater *inflater, struct recording *recording)
{
	const struct record_run *run = inflater->run;
	size_t released = 0;
	for (uint64_t at = 0, size; at < run->bytes.size && !inflater->stopped; at += size) {
		struct record record;
		const uint8_t *data = run->bytes.data + at;
		enum framing framing =
		    frame_record(data, run->bytes.size - at, inflater->swap, &record, &size);
		if (framing != FRAMING_WHOLE) {
			index_report_stop(run, at, framing, inflater->runtime);
			inflater->stopped = true;
			break;
		}
		if (record_is_compressed(record.type)) {
			recording->record_counts[record.type]++;
			TRY(inflate_record(inflater, &record, at));
		} else {
			strbuf_add(&inflater->whole, data, size);
			TRY(write_whole(inflater, WRITE_STEP));
		}
		inflater->runtime->done = at;
		if (at - released > WRITE_STEP) {
			file_release_pages((struct bytes){run->bytes.data + released, at - released});
			released = at;
		}
	}
	return NULL;
}

struct error *inflate_run(struct recording *recording, const struct record_run *run,
                          struct runtime *runtime, struct record_run *inflated)
{
	AUTO(inflater_free) struct inflater inflater = {
	    .run = run, .runtime = runtime, .fd = -1, .swap = recording->swap};
	if (!(inflater.stream = ZSTD_createDStream()))
		out_of_memory();
	TRY(file_open_temporary(&inflater.fd));
	progress_begin(runtime, "Decompressing", run->bytes.size);
	TRY(copy_records(&inflater, recording));
	recording->is_cut |= inflater.stopped;
	if (!inflater.stopped)
		strbuf_add(&inflater.whole, inflater.pending.data, inflater.pending.size);
	TRY(write_whole(&inflater, 1));
	struct mapped_file *file = vec_add(&recording->files);
	TRY(file_map_fd(inflater.fd, run->path, file));
	*inflated = (struct record_run){.path = run->path,
	                                .bytes = file->bytes,
	                                .ending = run->ending == RUN_EXACT ? RUN_STREAM : run->ending,
	                                .inflated = true};
	return NULL;
}

/* The container around the records: header, events, compression and features. */
#include "perfdata/writer.h"

#include "perfdata/opening.h"

#include <errno.h>
#include <sys/stat.h>
#include <zstd.h>

enum {
	COMPRESSED_PIECE_SIZE = RECORD_MAX_SIZE - 31,
	/* perf decompresses each record into a buffer whose size the header gives. */
	COMPRESSOR_INPUT_SIZE = 1 << 19,
	COMPRESSION_ZSTD = 1,
};

static void encoder_free(struct encoder *encoder)
{
	strbuf_free(&encoder->bytes);
}

void writer_init(struct writer *writer, int fd, const char *name,
                 const struct writer_options *options)
{
	*writer =
	    (struct writer){.options = *options, .fd = fd, .name = name, .records.swap = options->swap};
	for (size_t feature = 0; feature < FEATURE_LIMIT; feature++)
		writer->features[feature].swap = options->swap;
}

void writer_free(struct writer *writer)
{
	encoder_free(&writer->records);
	for (size_t feature = 0; feature < FEATURE_LIMIT; feature++)
		encoder_free(&writer->features[feature]);
	ZSTD_freeCCtx(writer->compressor);
}

struct encoder *writer_feature(struct writer *writer, enum feature feature)
{
	writer->has_feature[feature] = true;
	return &writer->features[feature];
}

void writer_list_binary(struct writer *writer, const struct listed_binary *binary)
{
	struct encoder *encoder = writer_feature(writer, FEATURE_BUILD_ID);
	size_t begin = encode_record_begin(encoder, RECORD_BUILD_ID, binary->mode | MISC_BUILD_ID_SIZE);
	encode_u32(encoder, binary->pid);
	strbuf_add(&encoder->bytes, binary->build_id.bytes, BUILD_ID_MAX);
	strbuf_add(&encoder->bytes, (uint8_t[]){binary->build_id.size, 0, 0, 0}, 4);
	strbuf_add(&encoder->bytes, binary->path, strlen(binary->path) + 1);
	encode_record_end(encoder, begin);
}

static void encode_ids(struct encoder *encoder, const struct event *event)
{
	vec_each (id, &event->ids)
		encode_u64(encoder, *id);
}

static void describe_events(struct writer *writer)
{
	const struct event *events = writer->events, *end = events + writer->event_count;
	struct encoder *names = writer_feature(writer, FEATURE_EVENT_DESC);
	encode_u32(names, writer->event_count);
	encode_u32(names, events->attr.size);
	uint32_t group_count = 0;
	for (const struct event *event = events; event < end; event++) {
		attr_encode(&event->attr, names->swap, &names->bytes);
		encode_u32(names, event->ids.count);
		encode_feature_string(names, event->name);
		encode_ids(names, event);
		group_count += event->group_size > 1;
	}
	if (!group_count)
		return;
	struct encoder *groups = writer_feature(writer, FEATURE_GROUP_DESC);
	encode_u32(groups, group_count);
	for (const struct event *event = events; event < end; event++) {
		if (event->group_size > 1) {
			encode_feature_string(groups, event->group_name ? event->group_name : "{anon_group}");
			encode_u32(groups, event - events);
			encode_u32(groups, event->group_size);
		}
	}
}

static void start_compressor(struct writer *writer)
{
	if (!(writer->compressor = ZSTD_createCCtx()))
		out_of_memory();
	ZSTD_CCtx_setParameter(writer->compressor, ZSTD_c_compressionLevel,
	                       writer->options.compression_level);
	uint32_t fields[] = {0, COMPRESSION_ZSTD, writer->options.compression_level, 1,
	                     COMPRESSOR_INPUT_SIZE + (2 << 16)};
	for (size_t i = 0; i < ARRAY_COUNT(fields); i++)
		encode_u32(writer_feature(writer, FEATURE_COMPRESSED), fields[i]);
}

static void encode_pipe_start(const struct writer *writer, struct encoder *out)
{
	encode_u64(out, FILE_MAGIC);
	encode_u64(out, PIPE_HEADER_SIZE);
	for (size_t i = 0; i < writer->event_count; i++) {
		size_t begin = encode_record_begin(out, RECORD_ATTR, 0);
		attr_encode(&writer->events[i].attr, out->swap, &out->bytes);
		encode_ids(out, &writer->events[i]);
		encode_record_end(out, begin);
	}
	for (size_t feature = 0; feature < FEATURE_LIMIT; feature++) {
		struct bytes content = encoded(&writer->features[feature]);
		if (!writer->has_feature[feature])
			continue;
		if (feature == FEATURE_TRACING_DATA) {
			size_t begin = encode_record_begin(out, RECORD_TRACING_DATA, 0);
			encode_u32(out, align_up(content.size, 8));
			encode_record_end(out, begin);
			strbuf_add(&out->bytes, content.data, content.size);
			strbuf_repeat(&out->bytes, 0, -content.size % 8);
		} else if (feature == FEATURE_BUILD_ID) {
			strbuf_add(&out->bytes, content.data, content.size);
		} else if (content.size < RECORD_MAX_SIZE - 32) {
			size_t begin = encode_record_begin(out, RECORD_FEATURE, 0);
			encode_u64(out, feature);
			strbuf_add(&out->bytes, content.data, content.size);
			encode_record_end(out, begin);
		}
	}
}

static void encode_file_header(const struct writer *writer, bool finished, struct encoder *out)
{
	uint64_t entry_size = writer->events->attr.size + SECTION_SIZE;
	uint64_t words[FILE_HEADER_SIZE / 8] = {FILE_MAGIC,
	                                        FILE_HEADER_SIZE,
	                                        entry_size,
	                                        writer->attrs_offset,
	                                        entry_size * writer->event_count,
	                                        writer->data_offset,
	                                        writer->data_size,
	                                        finished ? 0 : FILE_UNFINISHED};
	uint64_t *feature_bits = words + ARRAY_COUNT(words) - FEATURE_LIMIT / 64;
	for (size_t feature = 0; finished && feature < FEATURE_LIMIT; feature++)
		feature_bits[feature / 64] |= (uint64_t)writer->has_feature[feature] << feature % 64;
	for (size_t i = 0; i < ARRAY_COUNT(words); i++)
		encode_u64(out, words[i]);
}

static void encode_file_start(struct writer *writer, struct encoder *out)
{
	const struct event *events = writer->events, *end = events + writer->event_count;
	writer->attrs_offset = FILE_HEADER_SIZE;
	for (const struct event *event = events; event < end; event++)
		writer->attrs_offset += 8 * event->ids.count;
	writer->data_offset =
	    writer->attrs_offset + writer->event_count * (events->attr.size + SECTION_SIZE);
	encode_file_header(writer, false, out);
	for (const struct event *event = events; event < end; event++)
		encode_ids(out, event);
	uint64_t ids_offset = FILE_HEADER_SIZE;
	for (const struct event *event = events; event < end; event++) {
		attr_encode(&event->attr, out->swap, &out->bytes);
		encode_u64(out, ids_offset);
		encode_u64(out, 8 * event->ids.count);
		ids_offset += 8 * event->ids.count;
	}
}

static struct error *write_bytes(const struct writer *writer, struct bytes bytes)
{
	return write_with_timeout(writer->fd, writer->name, bytes, writer->options.timeout);
}

struct error *writer_begin(struct writer *writer, const struct event *events, size_t count)
{
	for (const struct event *event = events; writer->options.pipe && event < events + count;
	     event++)
		if (RECORD_HEADER_SIZE + event->attr.size + 8 * event->ids.count > RECORD_MAX_SIZE)
			return error_new("%s: '%s' has %zu counters, one for each thread and CPU, which is "
			                 "more than a stream can list; write to a file, or use -a",
			                 writer->name, event->name, (size_t)event->ids.count);
	writer->events = events;
	writer->event_count = count;
	describe_events(writer);
	if (writer->options.compression_level)
		start_compressor(writer);
	AUTO(encoder_free) struct encoder start = {.swap = writer->options.swap};
	if (writer->options.pipe)
		encode_pipe_start(writer, &start);
	else
		encode_file_start(writer, &start);
	return write_bytes(writer, encoded(&start));
}

struct error *writer_add_plain(struct writer *writer, struct bytes bytes)
{
	writer->data_size += bytes.size;
	return write_bytes(writer, bytes);
}

/* Flushes the stream, so that whatever has been written can be read after a crash. */
static struct error *add_compressed(struct writer *writer, struct bytes records)
{
	AUTO(encoder_free) struct encoder out = {.swap = writer->options.swap};
	AUTO_FREE uint8_t *piece = xmalloc(COMPRESSED_PIECE_SIZE);
	bool old = writer->options.old_compression;
	ZSTD_inBuffer in = {records.data, records.size, 0};
	for (size_t left = 1; left;) {
		ZSTD_outBuffer compressed = {piece, COMPRESSED_PIECE_SIZE, 0};
		left = ZSTD_compressStream2(writer->compressor, &compressed, &in, ZSTD_e_flush);
		if (ZSTD_isError(left))
			return error_new("cannot compress %s: %s", writer->name, ZSTD_getErrorName(left));
		encode_u32(&out, old ? RECORD_COMPRESSED : RECORD_COMPRESSED2);
		encode_u16(&out, 0);
		/* The old record has no length of its own, so it cannot be padded. */
		encode_u16(&out,
		           RECORD_HEADER_SIZE + (old ? compressed.pos : 8 + align_up(compressed.pos, 8)));
		if (!old)
			encode_u64(&out, compressed.pos);
		strbuf_add(&out.bytes, piece, compressed.pos);
		strbuf_repeat(&out.bytes, 0, old ? 0 : -compressed.pos % 8);
	}
	return writer_add_plain(writer, encoded(&out));
}

struct error *writer_add(struct writer *writer, struct bytes records)
{
	if (!writer->compressor)
		return writer_add_plain(writer, records);
	for (size_t at = 0; at < records.size; at += COMPRESSOR_INPUT_SIZE)
		TRY(add_compressed(writer, (struct bytes){records.data + at,
		                                          MIN(records.size - at, COMPRESSOR_INPUT_SIZE)}));
	return NULL;
}

struct error *writer_flush(struct writer *writer)
{
	struct bytes records = encoded(&writer->records);
	writer->records.bytes.size = 0;
	return writer_add(writer, records);
}

static struct error *rewrite_header(const struct writer *writer, bool finished)
{
	AUTO(encoder_free) struct encoder out = {.swap = writer->options.swap};
	encode_file_header(writer, finished, &out);
	if (pwrite(writer->fd, out.bytes.data, out.bytes.size, 0) != FILE_HEADER_SIZE)
		return error_errno(errno, "cannot write to %s", writer->name);
	return NULL;
}

struct error *writer_finish(struct writer *writer)
{
	TRY(writer_flush(writer));
	if (writer->options.pipe)
		return NULL;
	AUTO(encoder_free) struct encoder out = {.swap = writer->options.swap};
	uint64_t offset = writer->data_offset + writer->data_size;
	for (size_t feature = 0; feature < FEATURE_LIMIT; feature++)
		offset += writer->has_feature[feature] ? SECTION_SIZE : 0;
	for (size_t feature = 0; feature < FEATURE_LIMIT; feature++) {
		if (writer->has_feature[feature]) {
			encode_u64(&out, offset);
			encode_u64(&out, writer->features[feature].bytes.size);
			offset += writer->features[feature].bytes.size;
		}
	}
	for (size_t feature = 0; feature < FEATURE_LIMIT; feature++)
		strbuf_add(&out.bytes, writer->features[feature].bytes.data,
		           writer->features[feature].bytes.size);
	TRY(write_bytes(writer, encoded(&out)));
	return rewrite_header(writer, true);
}

struct error *writer_checkpoint(struct writer *writer)
{
	writer->checkpoint_size = writer->data_size;
	return writer->options.pipe ? NULL : rewrite_header(writer, false);
}

/* With an AUXTRACE's payload. 0 if the header cannot be read. */
static uint64_t size_of_written_record(const struct writer *writer, uint64_t offset)
{
	uint8_t start[RECORD_HEADER_SIZE + 8] = {0};
	bool swap = writer->options.swap;
	if (pread(writer->fd, start, sizeof start, offset) < RECORD_HEADER_SIZE)
		return 0;
	bool has_payload = load_u32(start, swap) == RECORD_AUXTRACE;
	return load_u16(start + 6, swap) +
	       (has_payload ? load_u64(start + RECORD_HEADER_SIZE, swap) : 0);
}

struct error *writer_cut_short(struct writer *writer)
{
	writer->records.bytes.size = 0;
	if (writer->options.pipe) /* it may go to a file that has other content */
		return NULL;
	struct stat status;
	if (fstat(writer->fd, &status) != 0)
		return error_errno(errno, "cannot shorten %s", writer->name);
	uint64_t limit = MIN((uint64_t)status.st_size, writer->data_offset + writer->data_size);
	uint64_t end = writer->data_offset + writer->checkpoint_size;
	for (uint64_t size; (size = size_of_written_record(writer, end)) && end + size <= limit;)
		end += size;
	writer->data_size = end - writer->data_offset;
	if (ftruncate(writer->fd, end) != 0)
		return error_errno(errno, "cannot shorten %s", writer->name);
	return writer_checkpoint(writer);
}

struct error *recording_of_events(struct recording *recording, const char *name,
                                  const struct event *events, size_t count, struct runtime *runtime)
{
	*recording = (struct recording){
	    .path = name, .event_of_id = KEY_TABLE(1, 1), .deferred_chains = KEY_TABLE(2, 1)};
	vec_add(&recording->segments)->path = name;
	for (size_t i = 0; i < count; i++) {
		const struct event *event = &events[i];
		TRY(header_add_event(
		    recording, &event->attr,
		    (struct bytes){(const uint8_t *)event->ids.items, 8 * event->ids.count}));
	}
	return describe_recording(recording, runtime);
}

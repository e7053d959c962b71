/*
 * Encodes records from their parsed forms, and writes the container around them: the header,
 * events, compression and features.
 */
#include "perfdata/writer.h"

#include "perfdata/opening.h"

#include <errno.h>
#include <sys/stat.h>
#include <zstd.h>

static void encode_u16(struct encoder *encoder, uint16_t value)
{
	value = load_u16(&value, encoder->swap);
	strbuf_add(&encoder->bytes, &value, sizeof value);
}

void encode_u32(struct encoder *encoder, uint32_t value)
{
	value = load_u32(&value, encoder->swap);
	strbuf_add(&encoder->bytes, &value, sizeof value);
}

void encode_u64(struct encoder *encoder, uint64_t value)
{
	value = load_u64(&value, encoder->swap);
	strbuf_add(&encoder->bytes, &value, sizeof value);
}

static void encode_padded(struct encoder *encoder, struct bytes bytes, size_t size)
{
	strbuf_add(&encoder->bytes, bytes.data, bytes.size);
	strbuf_repeat(&encoder->bytes, 0, size - bytes.size);
}

void encode_string(struct encoder *encoder, const char *text)
{
	strbuf_add(&encoder->bytes, text, strlen(text) + 1);
}

void encode_feature_string(struct encoder *encoder, const char *text)
{
	size_t length = strlen(text), size = align_up(length + 1, 64);
	encode_u32(encoder, size);
	encode_padded(encoder, (struct bytes){(const uint8_t *)text, length}, size);
}

size_t encode_record_begin(struct encoder *encoder, uint32_t type, uint16_t misc)
{
	size_t begin = encoder->bytes.size;
	encode_u32(encoder, type);
	encode_u16(encoder, misc);
	encode_u16(encoder, 0);
	return begin;
}

static void pad_record(struct encoder *encoder, size_t begin)
{
	strbuf_repeat(&encoder->bytes, 0, (begin - encoder->bytes.size) % 8);
}

static void set_record_size(struct encoder *encoder, size_t begin)
{
	uint16_t size = encoder->bytes.size - begin;
	size = load_u16(&size, encoder->swap);
	memcpy(encoder->bytes.data + begin + 6, &size, sizeof size);
}

void encode_record_end(struct encoder *encoder, size_t begin)
{
	pad_record(encoder, begin);
	set_record_size(encoder, begin);
}

static void encode_word_if(struct encoder *encoder, bool present, uint64_t value)
{
	if (present)
		encode_u64(encoder, value);
}

static void encode_halves_if(struct encoder *encoder, bool present, uint32_t first, uint32_t second)
{
	if (present) {
		encode_u32(encoder, first);
		encode_u32(encoder, second);
	}
}

void encode_trailer(struct encoder *encoder, size_t begin, const struct event_attr *attr,
                    const struct record_trailer *trailer)
{
	uint64_t type = attr_has(attr, ATTR_SAMPLE_ID_ALL) ? attr->sample_type : 0;
	pad_record(encoder, begin);
	encode_halves_if(encoder, type & SAMPLE_TID, trailer->pid, trailer->tid);
	encode_word_if(encoder, type & SAMPLE_TIME, trailer->time);
	encode_word_if(encoder, type & SAMPLE_ID, trailer->id);
	encode_word_if(encoder, type & SAMPLE_STREAM_ID, trailer->stream_id);
	encode_halves_if(encoder, type & SAMPLE_CPU, trailer->cpu, 0);
	encode_word_if(encoder, type & SAMPLE_IDENTIFIER, trailer->id);
}

static void encode_mmap(struct encoder *encoder, uint32_t type, uint16_t misc,
                        const struct mmap_record *mmap)
{
	encode_halves_if(encoder, true, mmap->pid, mmap->tid);
	encode_u64(encoder, mmap->start);
	encode_u64(encoder, mmap->size);
	encode_u64(encoder, mmap->page_offset);
	if (type == RECORD_MMAP2 && misc & MISC_MMAP_BUILD_ID) {
		encode_padded(encoder, (struct bytes){&mmap->build_id.size, 1}, 4);
		strbuf_add(&encoder->bytes, mmap->build_id.bytes, BUILD_ID_MAX);
	} else if (type == RECORD_MMAP2) {
		encode_halves_if(encoder, true, mmap->major, mmap->minor);
		encode_u64(encoder, mmap->inode);
		encode_u64(encoder, mmap->inode_generation);
	}
	encode_halves_if(encoder, type == RECORD_MMAP2, mmap->prot, mmap->flags);
	encode_string(encoder, mmap->path);
}

void encode_record(struct encoder *encoder, const struct event_attr *attr, uint32_t type,
                   uint16_t misc, const struct decoded_record *record)
{
	size_t begin = encode_record_begin(encoder, type, misc);
	switch (type) {
	case RECORD_MMAP:
	case RECORD_MMAP2:
		encode_mmap(encoder, type, misc, &record->mmap);
		break;
	case RECORD_COMM:
		encode_halves_if(encoder, true, record->comm.pid, record->comm.tid);
		encode_string(encoder, record->comm.name);
		break;
	case RECORD_FORK:
	case RECORD_EXIT:
		encode_halves_if(encoder, true, record->task.pid, record->task.parent_pid);
		encode_halves_if(encoder, true, record->task.tid, record->task.parent_tid);
		encode_u64(encoder, record->task.time);
		break;
	case RECORD_KSYMBOL:
		encode_u64(encoder, record->ksymbol.address);
		encode_u32(encoder, record->ksymbol.size);
		encode_u16(encoder, record->ksymbol.type);
		encode_u16(encoder, record->ksymbol.flags);
		encode_string(encoder, record->ksymbol.name);
		break;
	case RECORD_CGROUP:
		encode_u64(encoder, record->cgroup.id);
		encode_string(encoder, record->cgroup.path);
		break;
	}
	encode_trailer(encoder, begin, attr, &record->trailer);
	encode_record_end(encoder, begin);
}

void encode_words(struct encoder *encoder, const unaligned_u64 *words, size_t count)
{
	for (size_t i = 0; i < count; i++)
		encode_u64(encoder, words ? words[i] : 0);
}

static void encode_counters(struct encoder *encoder, uint64_t format, const struct sample *sample)
{
	encode_u64(encoder, format & READ_GROUP ? sample->counter_count : sample->counters[0].value);
	encode_word_if(encoder, format & READ_TIME_ENABLED, sample->time_enabled);
	encode_word_if(encoder, format & READ_TIME_RUNNING, sample->time_running);
	for (size_t i = 0; i < sample->counter_count; i++) {
		encode_word_if(encoder, format & READ_GROUP, sample->counters[i].value);
		encode_word_if(encoder, format & READ_ID, sample->counters[i].id);
		encode_word_if(encoder, format & READ_LOST, sample->counters[i].lost);
	}
}

static void encode_branches(struct encoder *encoder, uint64_t kinds, const struct sample *sample)
{
	encode_u64(encoder, sample->branch_count);
	encode_word_if(encoder, kinds & BRANCH_SAMPLE_HW_INDEX, sample->branch_hw_index);
	for (size_t i = 0; i < sample->branch_count; i++) {
		struct branch_entry entry = sample->branches[i];
		bool big_endian = encoder->swap != HOST_IS_BIG_ENDIAN;
		encode_u64(encoder, entry.from);
		encode_u64(encoder, entry.to);
		encode_u64(encoder, big_endian ? branch_flags_mirror(entry.flags, false) : entry.flags);
	}
	if (kinds & BRANCH_SAMPLE_COUNTERS)
		encode_words(encoder, sample->branch_counters, sample->branch_count);
}

static void encode_registers(struct encoder *encoder, uint64_t mask,
                             const struct sample_registers *registers)
{
	encode_u64(encoder, registers->abi);
	if (registers->abi != REGISTERS_NONE)
		encode_words(encoder, registers->values, __builtin_popcountll(mask));
}

static void encode_stack(struct encoder *encoder, struct bytes stack, size_t space)
{
	space = align_up(MAX(space, stack.size), 8);
	encode_u64(encoder, space);
	encode_padded(encoder, stack, space);
	encode_word_if(encoder, space, stack.size);
}

static void encode_tail(struct encoder *encoder, const struct sample *sample)
{
	if (!sample->chain_cut && !sample->user_stack.size)
		return;
	encode_u64(encoder, SAMPLE_TAIL_MARK + sample->chain_cut);
	encode_stack(encoder, sample->user_stack, 0);
}

static void encode_wrapped(struct encoder *encoder, const struct event_attr *attr,
                           const struct sample *sample)
{
	size_t begin = encoder->bytes.size;
	encode_u64(encoder, 0); /* the size, and padding */
	encode_registers(encoder, attr->sample_regs_user, &sample->user_registers);
	encode_tail(encoder, sample);
	uint32_t size = encoder->bytes.size - begin - sizeof size;
	size = load_u32(&size, encoder->swap);
	memcpy(encoder->bytes.data + begin, &size, sizeof size);
}

static void encode_later_fields(struct encoder *encoder, const struct event_attr *attr,
                                const struct sample *sample)
{
	uint64_t type = attr->sample_type;
	if (attr_is_wrapped(attr)) {
		encode_wrapped(encoder, attr, sample);
	} else if (type & SAMPLE_RAW) {
		size_t size = align_up(sample->raw.size + 4, 8) - 4;
		encode_u32(encoder, size);
		encode_padded(encoder, sample->raw, size);
	}
	if (type & SAMPLE_BRANCH_STACK)
		encode_branches(encoder, attr->branch_sample_type, sample);
	if (type & SAMPLE_REGS_USER)
		encode_registers(encoder, attr->sample_regs_user, &sample->user_registers);
	if (type & SAMPLE_STACK_USER)
		encode_stack(encoder, sample->user_stack, sample->user_stack_space);
	encode_word_if(encoder, type & (SAMPLE_WEIGHT | SAMPLE_WEIGHT_STRUCT),
	               sample->weight | (uint64_t)sample->weight2 << 32 |
	                   (uint64_t)sample->weight3 << 48);
	encode_word_if(encoder, type & SAMPLE_DATA_SRC, sample->data_source);
	encode_word_if(encoder, type & SAMPLE_TRANSACTION, sample->transaction);
	if (type & SAMPLE_REGS_INTR)
		encode_registers(encoder, attr->sample_regs_intr, &sample->interrupt_registers);
	encode_word_if(encoder, type & SAMPLE_PHYS_ADDR, sample->physical_address);
	encode_word_if(encoder, type & SAMPLE_CGROUP, sample->cgroup);
	encode_word_if(encoder, type & SAMPLE_DATA_PAGE_SIZE, sample->data_page_size);
	encode_word_if(encoder, type & SAMPLE_CODE_PAGE_SIZE, sample->code_page_size);
	if (type & SAMPLE_AUX) {
		encode_u64(encoder, align_up(sample->aux.size, 8));
		encode_padded(encoder, sample->aux, align_up(sample->aux.size, 8));
	}
	if (attr_is_unwound(attr) && !attr_is_wrapped(attr))
		encode_tail(encoder, sample);
}

void encode_sample(struct encoder *encoder, const struct event_attr *attr,
                   const struct sample *sample)
{
	uint64_t type = attr->sample_type;
	size_t begin = encode_record_begin(encoder, RECORD_SAMPLE, sample->misc | sample->mode);
	encode_word_if(encoder, type & SAMPLE_IDENTIFIER, sample->id);
	encode_word_if(encoder, type & SAMPLE_IP, sample->ip);
	encode_halves_if(encoder, type & SAMPLE_TID, sample->pid, sample->tid);
	encode_word_if(encoder, type & SAMPLE_TIME, sample->time);
	encode_word_if(encoder, type & SAMPLE_ADDR, sample->addr);
	encode_word_if(encoder, type & SAMPLE_ID, sample->id);
	encode_word_if(encoder, type & SAMPLE_STREAM_ID, sample->stream_id);
	encode_halves_if(encoder, type & SAMPLE_CPU, sample->cpu, 0);
	encode_word_if(encoder, type & SAMPLE_PERIOD, sample->period);
	if (type & SAMPLE_READ)
		encode_counters(encoder, attr->read_format, sample);
	if (type & SAMPLE_CALLCHAIN) {
		encode_u64(encoder, sample->chain_count);
		encode_words(encoder, sample->chain, sample->chain_count);
	}
	encode_later_fields(encoder, attr, sample);
	encode_record_end(encoder, begin);
}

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
	/* pprof's converter wants the name itself padded. Among other records, the whole too. */
	size_t name_begin = encoder->bytes.size;
	encode_string(encoder, binary->path);
	pad_record(encoder, name_begin);
	if (writer->options.pipe)
		pad_record(encoder, begin);
	set_record_size(encoder, begin);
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
static struct error *add_compressed(struct writer *writer, struct bytes records, bool ends_frame)
{
	AUTO(encoder_free) struct encoder out = {.swap = writer->options.swap};
	AUTO_FREE uint8_t *piece = xmalloc(COMPRESSED_PIECE_SIZE);
	bool old = writer->options.old_compression;
	ZSTD_inBuffer in = {records.data, records.size, 0};
	for (size_t left = 1; left;) {
		ZSTD_outBuffer compressed = {piece, COMPRESSED_PIECE_SIZE, 0};
		left = ZSTD_compressStream2(writer->compressor, &compressed, &in,
		                            ends_frame ? ZSTD_e_end : ZSTD_e_flush);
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

/* Returns where the first record ends that fills the frame; 0 if none does. */
static size_t find_frame_end(struct writer *writer, struct bytes records)
{
	uint64_t at = writer->overhang;
	while (at <= records.size) {
		if (at && writer->frame_size + at >= COMPRESSED_FRAME_SIZE) {
			writer->overhang = 0;
			return at;
		}
		if (at == records.size)
			break;
		bool has_header = records.size - at >= RECORD_HEADER_SIZE;
		uint16_t size = has_header ? load_u16(records.data + at + 6, writer->options.swap) : 0;
		at = size ? at + size : UINT64_MAX;
	}
	writer->overhang = at == UINT64_MAX ? at : at - records.size;
	return 0;
}

/* Frames of whole records let a reader use all cores. To perf they are still one stream. */
struct error *writer_add(struct writer *writer, struct bytes records)
{
	if (!writer->compressor)
		return writer_add_plain(writer, records);
	while (records.size) {
		struct bytes piece = {records.data, MIN(records.size, COMPRESSOR_INPUT_SIZE)};
		size_t frame_end = find_frame_end(writer, piece);
		piece.size = frame_end ?: piece.size;
		TRY(add_compressed(writer, piece, frame_end));
		writer->frame_size = frame_end ? 0 : writer->frame_size + piece.size;
		records = (struct bytes){records.data + piece.size, records.size - piece.size};
	}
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

/* The size includes an AUXTRACE's payload. It is 0 if the header cannot be read. */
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

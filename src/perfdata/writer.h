/* Writes perf.data, as a file or a pipe stream, in either byte order. */
#pragma once

#include "perfdata/records.h"
#include "perfdata/sample.h"

/* Bytes being put together in a recording's byte order. */
struct encoder {
	struct strbuf bytes;
	bool swap;
};

void encode_u32(struct encoder *encoder, uint32_t value);
void encode_u64(struct encoder *encoder, uint64_t value);
void encode_string(struct encoder *encoder, const char *text); /* with its NUL */

/* Appends zeros if `words` is NULL. */
void encode_words(struct encoder *encoder, const unaligned_u64 *words, size_t count);

#define ENCODE_WORDS(encoder, ...)                         \
	encode_words(encoder, (const uint64_t[]){__VA_ARGS__}, \
	             sizeof((const uint64_t[]){__VA_ARGS__}) / sizeof(uint64_t))

static inline struct bytes encoded(const struct encoder *encoder)
{
	return (struct bytes){(const uint8_t *)encoder->bytes.data, encoder->bytes.size};
}

/* A feature's length-prefixed, padded string. */
void encode_feature_string(struct encoder *encoder, const char *text);

/* Starts a record and returns its place, for encode_record_end to pad it and fill in its size. */
size_t encode_record_begin(struct encoder *encoder, uint32_t type, uint16_t misc);
void encode_record_end(struct encoder *encoder, size_t begin);

/* Pads the fields and appends the trailer, if the event has sample_id_all. */
void encode_trailer(struct encoder *encoder, size_t begin, const struct event_attr *attr,
                    const struct record_trailer *trailer);

/* A whole record of any type that struct decoded_record has a member for. */
void encode_record(struct encoder *encoder, const struct event_attr *attr, uint32_t type,
                   uint16_t misc, const struct decoded_record *record);

/* A whole RECORD_SAMPLE, whose misc field is sample->misc | sample->mode. */
void encode_sample(struct encoder *encoder, const struct event_attr *attr,
                   const struct sample *sample);

struct writer_options {
	bool pipe, swap;
	int compression_level; /* 0 for none */
	bool old_compression;  /* RECORD_COMPRESSED, which perf 6.1 reads, for RECORD_COMPRESSED2 */
	struct write_timeout timeout;
};

struct writer {
	struct writer_options options;
	int fd;
	const char *name;
	/* Append whole records here; writer_flush writes them. */
	struct encoder records;
	/* Fill these before writer_finish, or for a pipe before writer_begin. */
	struct encoder features[FEATURE_LIMIT];
	bool has_feature[FEATURE_LIMIT];
	uint64_t data_offset, data_size;

	const struct event *events;
	size_t event_count;
	uint64_t attrs_offset, checkpoint_size;
	struct ZSTD_CCtx_s *compressor;
	uint64_t frame_size; /* of the records in the open zstd frame */
	uint64_t overhang;   /* what the last record still lacks; UINT64_MAX if that is not known */
};

/* `fd` stays the caller's; `name` is for messages. */
void writer_init(struct writer *writer, int fd, const char *name,
                 const struct writer_options *options);
void writer_free(struct writer *writer);

/* Marks the feature as present and returns its section, to append to. */
struct encoder *writer_feature(struct writer *writer, enum feature feature);
void writer_list_binary(struct writer *writer, const struct listed_binary *binary);

/*
 * Writes the header and the events, which must outlive the writer; their names and groups become
 * features. From here on the output is readable, as an unfinished recording.
 */
struct error *writer_begin(struct writer *writer, const struct event *events, size_t count)
    MUST_CHECK;

/* Writes writer->records, compressed if the options say so, and empties it. */
struct error *writer_flush(struct writer *writer) MUST_CHECK;

/* Writes records that are held elsewhere. One may continue in the next call. */
struct error *writer_add(struct writer *writer, struct bytes records) MUST_CHECK;

/* Writes bytes that are never compressed: tool records, and AUXTRACE with its payload. */
struct error *writer_add_plain(struct writer *writer, struct bytes bytes) MUST_CHECK;

/* Flushes, and in a file writes the features and the final header. */
struct error *writer_finish(struct writer *writer) MUST_CHECK;

/*
 * Makes a file's header count the records so far, which must be whole, so that perf too can read
 * them if the file is never finished.
 */
struct error *writer_checkpoint(struct writer *writer) MUST_CHECK;

/* Cuts a file back to its last whole record after a failed write, and leaves it unfinished. */
struct error *writer_cut_short(struct writer *writer) MUST_CHECK;

/* A recording that has only events, with which to parse records on their way to a writer. */
struct error *recording_of_events(struct recording *recording, const char *name,
                                  const struct event *events, size_t count, struct runtime *runtime)
    MUST_CHECK;

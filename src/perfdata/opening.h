/* The steps of recording_open, for this folder only. */
#pragma once

#include "perfdata/recording.h"
#include "perfdata/spool.h"

enum {
	POSITION_OFFSET_BITS = 48, /* the bits above them number the segment */
	SEGMENT_LIMIT = 65535,
	COMPRESSED_FRAME_SIZE = 1 << 20, /* how much of its records the writer puts in a zstd frame */
};

static inline const struct segment *segment_at(const struct recording *recording, uint64_t position)
{
	return &recording->segments.items[position >> POSITION_OFFSET_BITS];
}

/* Where a segment's record would lie if no stack before it were packed. */
uint64_t segment_unpacked_offset(const struct segment *segment, uint64_t offset);

enum framing {
	FRAMING_WHOLE,
	FRAMING_CUT,     /* the bytes end inside the record */
	FRAMING_GARBAGE, /* no record has such a header */
};

/* Reads the header of the record at `at`; `size` is the distance to the next one. */
static inline enum framing frame_record(const uint8_t *at, size_t left, bool swap,
                                        struct record *record, uint64_t *size)
{
	if (UNLIKELY(left < RECORD_HEADER_SIZE))
		return FRAMING_CUT;
	uint32_t type = load_u32(at, swap);
	uint16_t misc = load_u16(at + 4, swap);
	uint64_t own_size = load_u16(at + 6, swap), payload_size = 0;
	if (UNLIKELY(type - 1 >= RECORD_TYPE_LIMIT)) {
		if (type <= RECORD_SIMPLEPERF_START || type >= RECORD_SIMPLEPERF_END)
			return FRAMING_GARBAGE;
		own_size |= (uint64_t)misc << 16;
	}
	if (UNLIKELY(own_size < RECORD_HEADER_SIZE))
		return FRAMING_GARBAGE;
	if (UNLIKELY(own_size > left))
		return FRAMING_CUT;
	if (UNLIKELY(type == RECORD_AUXTRACE) && own_size >= 16)
		payload_size = load_u64(at + 8, swap);
	else if (UNLIKELY(type == RECORD_TRACING_DATA) && own_size >= 12)
		payload_size = align_up(load_u32(at + 8, swap), 8);
	if (UNLIKELY(payload_size > left - own_size))
		return FRAMING_CUT;
	record->type = type;
	record->misc = misc;
	record->body = (struct bytes){at + RECORD_HEADER_SIZE, own_size - RECORD_HEADER_SIZE};
	record->payload = (struct bytes){at + own_size, payload_size};
	*size = own_size + payload_size;
	return FRAMING_WHOLE;
}

static inline bool record_is_compressed(uint32_t type)
{
	return type == RECORD_COMPRESSED || type == RECORD_COMPRESSED2;
}

/* record_walk_next, inlined for the scan. */
static inline bool record_walk_step(struct record_walk *walk, struct record *record)
{
	uint64_t size;
	if (frame_record(walk->at, walk->end - walk->at, walk->swap, record, &size) != FRAMING_WHOLE)
		return false;
	record->position = walk->position;
	walk->at += size;
	walk->position += size;
	return true;
}

/* Records still to be indexed. */
struct record_run {
	const char *path;
	struct bytes bytes;
	uint64_t file_offset;
	enum {
		RUN_EXACT,      /* the header gives its size, so a cut record is damage */
		RUN_STREAM,     /* it ends where the input does */
		RUN_KNOWN_SHORT /* the user has been told that it is cut or unfinished */
	} ending;
	bool decompressed;
};

/* Adds an event from a file's header or from a pipe's record. */
struct error *header_add_event(struct recording *recording, const struct event_attr *attr,
                               struct bytes ids) MUST_CHECK;

/* The mapping of a file that grows. A zeroed one has none. */
struct growing_map {
	size_t slot; /* in recording.files, plus one */
	struct bytes bytes;
};

/* Makes `bytes` all of the file. What was mapped before stays so until the recording is closed. */
struct error *growing_map_update(struct growing_map *map, struct recording *recording,
                                 const struct spooled *file) MUST_CHECK;

/* How far the index has come in a run, whose bytes may grow between the steps. */
struct run_index {
	struct record_run run;
	uint32_t segment, decompressed_segment;
	bool is_past_header;
	struct decompressor *decompressor; /* NULL before the first compressed record */
	struct growing_map decompressed;
};

enum index_goal {
	INDEX_HEADER, /* the records of a stream that come before its samples */
	INDEX_SO_FAR, /* the whole records that are there */
	INDEX_ALL,    /* the same, and tell why if bytes are left */
};

/* These add a run's segments, chunks and side records. */
struct error *index_begin(struct run_index *index, struct recording *recording,
                          const struct record_run *run) MUST_CHECK;
struct error *index_advance(struct run_index *index, struct recording *recording,
                            enum index_goal goal, struct runtime *runtime) MUST_CHECK;

/* Reports why no more records can be read at `offset` of the run. */
void index_report_stop(const struct record_run *run, uint64_t offset, enum framing framing,
                       struct runtime *runtime);

/* `segment` is the one that the content will be. Free the decompressor even after an error. */
struct error *decompressor_new(struct recording *recording, uint32_t segment,
                               struct runtime *runtime, struct decompressor **result) MUST_CHECK;
void decompressor_free(struct decompressor *decompressor);

/* Goes on in a run that starts with a compressed record, and gives the file of the content. */
struct error *decompressor_read(struct decompressor *decompressor, const struct record_run *run,
                                bool is_last, struct spooled *result) MUST_CHECK;

/*
 * Reads events, names, groups, binaries and losses, from features and side records. It starts
 * afresh each time.
 */
struct error *describe_recording(struct recording *recording, struct runtime *runtime) MUST_CHECK;

/* Finds what each chunk needs from before it, for leader sampling. */
void counters_carry(struct recording *recording);

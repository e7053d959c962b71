/*
 * An open recording. Whatever form it came in (file, pipe, folder, compressed, bundle), its
 * records lie in mapped segments and each has a position by which it can be read again. Opening
 * makes the one pass over the record headers; afterwards a recording is read-only.
 */
#pragma once

#include "arch/arch.h"
#include "base/arena.h"
#include "base/build_id.h"
#include "base/file.h"
#include "base/key_table.h"
#include "base/runtime.h"
#include "bundle/reader.h"
#include "perfdata/event.h"

enum {
	EVENT_LIMIT = 65535
};

/* From an offset of a segment on, packed stacks have made its records lie this much earlier. */
struct shift {
	uint64_t from, saved;
};

typedef VEC(struct shift) shift_vec;

/* A run of whole records. */
struct segment {
	const char *path;
	struct bytes bytes;
	uint64_t position;    /* of its first byte; in a plain file, positions are file offsets */
	uint64_t file_offset; /* of its first byte, unless decompressed */
	bool decompressed;
	shift_vec shifts;
};

struct record {
	uint32_t type;
	uint16_t misc;
	uint64_t position;
	struct bytes body;    /* after the header, trailer included */
	struct bytes payload; /* what follows AUXTRACE and TRACING_DATA, beyond the record's own size */
};

/* The last value of a counter before a chunk, for leader sampling. */
struct carried_counter {
	uint64_t id, tid, value;
};

/* A piece of a segment that one worker can read without the others. */
struct chunk {
	uint64_t position, size;
	size_t first_counter, counter_count; /* in recording.carried_counters */
};

/* An entry of the build-id table. */
struct listed_binary {
	const char *path;
	struct build_id build_id;
	int32_t pid;
	uint8_t mode; /* enum cpu_mode */
};

/* The file header's own numbers; zero in a pipe. */
struct file_layout {
	uint64_t data_offset, data_size;
};

struct recording {
	const char *path; /* as the user gave it */
	bool is_pipe, is_folder, is_simpleperf;
	bool is_cut;           /* it lacks its end, or may */
	bool swap;             /* written in the other byte order */
	bool keeps_bytes;      /* set it before reading on, and no copy of a stack is packed */
	struct unread *unread; /* NULL once all records have been read */
	struct stat status;
	struct file_layout layout;
	struct bundle_reader *bundle; /* that it came in, or NULL */
	VEC(struct bytes) shards;     /* a folder's data.N */

	VEC(struct event) events;
	/* Raw sections by enum feature, from the header or a pipe; data is NULL for an absent one. */
	struct bytes features[FEATURE_LIMIT];
	const struct arch *arch; /* NULL if unknown */
	VEC(struct listed_binary) binaries;
	struct bytes embedded_kallsyms;

	VEC(struct segment) segments;
	VEC(struct chunk) chunks;
	/* In file order: all but samples, deferred chains, round marks and switches without a trace. */
	u64_vec side_records;
	uint64_t record_counts[RECORD_TOOL_END], unknown_records; /* compressed ones too */
	uint64_t lost_records, lost_samples; /* as LOST and LOST_SAMPLES count them */

	/* For the readers of this folder. */
	struct key_table event_of_id;                 /* id: event */
	u64_vec deferred_records, describing_records; /* positions */
	size_t described;                             /* how many of the latter have been read */
	struct key_table deferred_chains;             /* tid, cookie: position */
	VEC(struct carried_counter) carried_counters;
	struct key_table earlier_readings;   /* position, counter: value. Empty if they are in order */
	int sample_id_word, trailer_id_word; /* from the start and from the end; -1 if there is none */
	VEC(struct mapped_file) files;
	struct arena arena;
};

/* Since Linux 6.0 the recorder repeats at the end, as lost samples, what LOST records told. */
static inline uint64_t recording_lost(const struct recording *recording)
{
	return MAX(recording->lost_records, recording->lost_samples);
}

/*
 * "-" is standard input. A recording that is cut short or damaged part-way opens with what can be
 * saved, and the runtime is told. Close the recording even after an error.
 */
struct error *recording_open(struct recording *recording, const char *path, struct runtime *runtime)
    MUST_CHECK;
void recording_close(struct recording *recording);

/*
 * Opens only what describes a recording: a file's header, or the records of a stream that come
 * before its samples. The other two read on, and may move its events and the bytes of its segments.
 */
struct error *recording_open_header(struct recording *recording, const char *path,
                                    struct runtime *runtime) MUST_CHECK;
struct error *recording_read_rest(struct recording *recording, struct runtime *runtime) MUST_CHECK;

/* Adds what a pipe has delivered by `until` (monotonic), or the next thing after that. */
struct error *recording_read_more(struct recording *recording, uint64_t until,
                                  struct runtime *runtime) MUST_CHECK;

/* Whether it is a stream that is still open, and whose samples can be used as they come. */
bool recording_is_arriving(const struct recording *recording);

/* An error if one of its files has been written to since it was opened. */
struct error *recording_check_unchanged(const struct recording *recording) MUST_CHECK;

/* The record at a position that came from this recording. */
struct record recording_record_at(const struct recording *recording, uint64_t position);

/* An error that names the file and the place of a position. */
struct error *recording_error(const struct recording *recording, uint64_t position,
                              const char *format, ...) PRINTF_LIKE(3) MUST_CHECK;

/* Returns the error for a malformed feature section, which is given by its first byte. */
struct error *recording_section_error(const struct recording *recording, const uint8_t *section,
                                      const char *name) MUST_CHECK;

/* Steps through every record of a chunk. */
struct record_walk {
	const uint8_t *at, *end;
	uint64_t position;
	bool swap;
};

struct record_walk recording_walk(const struct recording *recording, const struct chunk *chunk);
bool record_walk_next(struct record_walk *walk, struct record *record);

/* Gives back the memory of a chunk that has been read. */
void recording_release(const struct recording *recording, const struct chunk *chunk);

/*
 * Releases a chunk for workers that take the chunks in order, at most `lag` at a time. A fault maps
 * the pages beside it too, so those of earlier chunks have come back.
 */
void recording_release_behind(const struct recording *recording, const struct chunk *chunk,
                              size_t lag);

/* Releases any bytes at a position, with the pages that the kernel maps in beside them. */
void recording_release_around(const struct recording *recording, uint64_t position, uint64_t size);

/*
 * recording_record_at for positions in ascending order. `chunk` starts at the first and follows
 * them, releasing those that it leaves.
 */
struct record recording_record_onward(const struct recording *recording, uint64_t position,
                                      const struct chunk **chunk);

/* Returns the event that an id belongs to, or NO_ID. */
uint32_t recording_event_of_id(const struct recording *recording, uint64_t id);

/* Tells whether any event's samples hold any of the fields. */
bool recording_samples(const struct recording *recording, uint64_t fields);

/* A cursor over a feature's section, which is empty if the feature is absent. */
static inline struct cursor recording_feature(const struct recording *recording,
                                              enum feature feature)
{
	return cursor_over(recording->features[feature], recording->swap);
}

/* Reads a feature's length-prefixed string; "" and an overrun if it is malformed. */
const char *cursor_feature_string(struct cursor *cursor);

/* Returns a feature that is one string, such as FEATURE_HOSTNAME; NULL if absent. */
const char *recording_feature_string(const struct recording *recording, enum feature feature);

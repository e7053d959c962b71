/* What the files of the recorder share. */
#pragma once

#include "base/parallel.h"
#include "record/binaries.h"
#include "record/recorder.h"
#include "record/ring.h"

/* The samples of one round of a live recorder. */
struct batch {
	uint64_t time;              /* a monotonic_now() */
	uint64_t first_sample_time; /* by the events' clock; UINT64_MAX without samples */
	struct strbuf records;
};

struct recorder {
	const struct record_options *options;
	struct host host;
	struct target target;
	struct sampling_plan plan;
	ring_vec rings;
	VEC(struct event) events; /* as the file lists them */

	int poll_fd;
	size_t living; /* polled counters whose tasks have not ended */
	uint64_t start_time;
	size_t switches_done;
	bool is_on, is_live, has_failed;

	pthread_mutex_t lock; /* over what follows, and the host and the rings */
	struct writer writer; /* a live recorder's holds its task and mapping records, unwritten */
	VEC(struct batch) batches;
	struct {
		uint64_t folded_at, last_record_time;
		struct key_table missing; /* tid: when it was first found gone, with no record of its end */
	} live;
	struct binary_set binaries;
	struct recording layout; /* for parsing */
	struct sample_reader reader;
	struct strbuf scratch;
	u64_vec trace_offsets; /* of each RECORD_AUXTRACE in the file */
	uint64_t first_sample_time, last_sample_time;
	struct record_totals totals;
	bool was_full; /* some ring may have had no room for a record */
};

/* drain.c: empties all rings into the file or a new batch. The caller holds the lock. */
struct error *recorder_drain(struct recorder *recorder) MUST_CHECK;

/* Whether samples of any later time may need the record. */
bool record_is_lasting(uint32_t type);

/* Of a whole record in this machine's byte order. */
struct record record_in_memory(struct bytes whole);

/* live.c: recorder_forget, and the same by the options' limits. The caller holds the lock. */
void live_forget(struct recorder *recorder, uint64_t before);
void live_trim(struct recorder *recorder);

/* Writes writer.records, which are of the kinds that must not be compressed. */
struct error *recorder_flush_plain(struct recorder *recorder) MUST_CHECK;

/* Adds the features that depend on what was recorded. */
void recorder_describe_content(struct recorder *recorder, struct writer *writer);

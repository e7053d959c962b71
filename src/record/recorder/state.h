/* What the files of the recorder share. */
#pragma once

#include "record/counters.h"
#include "record/off_cpu/off_cpu.h"
#include "record/recorder/binaries.h"
#include "record/recorder/end_watch.h"
#include "record/recorder/held_trace.h"
#include "record/recorder/history.h"
#include "record/recorder/recorder.h"
#include "record/recorder/unwinder.h"

enum {
	LONGEST_FOLD_SECONDS = 10
};

/* The samples of one round of a live recorder. */
struct batch {
	uint64_t time;              /* a monotonic_now() */
	uint64_t first_sample_time; /* by the events' clock; UINT64_MAX without samples */
	uint64_t samples;
	struct strbuf records;
};

struct recorder {
	const struct record_options *options;
	struct host host;
	struct target target;
	struct sampling_plan plan;
	ring_vec rings;
	VEC(struct event) events;      /* as the file lists them */
	struct ring_queue *queue;      /* NULL unless stacks are unwound or several files are written */
	struct recording queue_layout; /* the queue's, where there is no unwinder */
	struct end_watch *end_watch;   /* NULL unless stacks are unwound */

	int poll_fd;
	size_t living; /* polled counters whose tasks have not ended */
	uint64_t start_time;
	size_t switches_done;
	bool is_on, is_live, has_failed;

	pthread_mutex_t lock; /* over what follows, and the host and the rings */
	struct writer writer; /* a live recorder's holds only features */
	VEC(struct batch) batches;
	struct live_limits limits;
	struct history history; /* kept if it is live or rotates */
	uint64_t folded_at, piece_start;
	uint64_t written_samples;      /* of those that --overwrite kept */
	uint64_t start_size;           /* of the records with which the piece began */
	u64_vec lost_before;           /* by counter: what earlier pieces have told of */
	VEC(struct held_trace) traces; /* by ring, for -S */
	struct binary_set binaries;
	struct recorder_unwinder *unwinder;
	struct off_cpu *off_cpu; /* NULL without --off-cpu */
	struct recording layout; /* for parsing */
	struct sample_reader reader;
	struct strbuf scratch;
	u64_vec trace_offsets; /* of each RECORD_AUXTRACE in the file */
	uint64_t first_sample_time, last_sample_time;
	struct record_totals totals;
	bool is_in_loop; /* of recorder_run, so that another drain will follow */
	bool was_full;   /* some ring may have had no room for a record */
};

void recorder_note_binaries(struct recorder *recorder, struct bytes records);

void recorder_fold_history(struct recorder *recorder);

/* Leaves the set of binaries with only the processes that the history still has. */
void recorder_renew_binaries(struct recorder *recorder);

/* Forgets and folds what lies beyond the options' limits. The caller holds the lock. */
void recorder_trim(struct recorder *recorder);

/* The kernel reports a loss with the next record that fits, so only counters hold the last. */
void recorder_add_lost_counts(struct recorder *recorder);

void recorder_warn_of_losses(struct recorder *recorder);

void recorder_open_writer(const struct recorder *recorder, struct writer *writer,
                          const struct record_output *output);

/* Writes writer.records, which are of the kinds that must not be compressed. */
struct error *recorder_flush_plain(struct recorder *recorder) MUST_CHECK;

/* Empties all rings into the file or a new batch. The caller holds the lock. */
struct error *recorder_drain(struct recorder *recorder) MUST_CHECK;

/* Adds the features that depend on what was recorded. */
void recorder_describe_content(struct recorder *recorder, struct writer *writer);

/*
 * One recording, from options to a finished file: open, begin, run, finish, close.
 *
 * A live recorder has no file. It keeps what it reads in memory; while one thread is in
 * recorder_run, others may call recorder_snapshot and recorder_forget.
 */
#pragma once

#include "base/file.h"
#include "perfdata/run_times.h"
#include "record/events/memory_events.h"
#include "record/events/sampling.h"
#include "record/workload.h"

enum synthesis {
	SYNTHESIZE_ALL,
	SYNTHESIZE_TASKS, /* without their mappings */
	SYNTHESIZE_CGROUPS,
	SYNTHESIZE_NOTHING,
};

/* These limit what a live recorder keeps of samples, and of tasks and mappings that have ended. */
struct live_limits {
	uint64_t span; /* in nanoseconds; 0 keeps everything */
	uint64_t size; /* in bytes */
};

/* When the next file begins. A signal or the control channel can always ask for it. */
struct rotation {
	bool is_wanted;
	uint64_t size, span; /* in bytes and nanoseconds; 0 for no limit */
	uint64_t most_files; /* 0 keeps all */
};

/* With -S, a trace is held in memory, and its newest part is written on request. */
struct snapshot_request {
	bool is_wanted, at_exit;
	uint64_t size; /* 0 for that of the trace's buffer */
};

struct record_options {
	event_words events; /* none for the best that the machine has */
	struct memory_request memory;
	struct target_options target;
	struct sampling_options sampling;
	u64_vec switch_times; /* in ms: events start off, and go on and off at these; none for on */
	bool starts_off;      /* until the control channel enables the events */
	const char *control;  /* as control_open takes it */
	struct rotation rotation;
	struct snapshot_request snapshot;
	bool overwrites; /* it is live, and keeps as much as its rings hold */
	bool stamps_name, copies_kcore;
	int compression_level;
	uint64_t priority; /* the SCHED_FIFO priority of the reading thread; 0 for none */
	uint64_t max_size; /* in bytes; 0 for no limit */
	struct live_limits live;
	enum synthesis synthesis;
	bool no_build_ids, all_build_ids;
	const char *cache_folder; /* NULL to leave the build-id cache alone */
	char *const *argv;        /* for the header; may be NULL */
};

struct recorder;

/*
 * Reads the options, which must outlive the recorder, and opens nothing yet. `command` is the pid
 * of a command that waits to exec, or 0. Close the recorder even after an error.
 */
struct error *recorder_plan(struct recorder **recorder, const struct record_options *options,
                            int command, struct runtime *runtime) MUST_CHECK;

/* Returns the events as the kernel gets them or, after recorder_open, as it took them. */
const selector_vec *recorder_events(const struct recorder *recorder);

/* Opens the events and maps their buffers. */
struct error *recorder_open(struct recorder *recorder) MUST_CHECK;

struct record_output {
	int fd; /* stays the caller's */
	const char *name;
	bool is_stream;
	struct write_timeout timeout;
};

/* Writes the header and what already exists, and starts the events. NULL makes it live. */
struct error *recorder_begin(struct recorder *recorder, const struct record_output *output)
    MUST_CHECK;

/* Tells it that someone else has turned its events on or off. */
void recorder_note_switch(struct recorder *recorder, bool on);

enum recorder_stop {
	STOP_ASKED,     /* recorder_run may be called again */
	STOP_PIECE_DUE, /* the same, after recorder_rotate or recorder_write_kept */
	STOP_TASKS_ENDED,
	STOP_SIZE_REACHED,
};

/* Records until `stop_fd` can be read, the watched tasks have ended or the file is large enough. */
struct error *recorder_run(struct recorder *recorder, int stop_fd, enum recorder_stop *stop)
    MUST_CHECK;

/* Call it just before the command starts, and again when the run is over. */
void recorder_read_stopwatch(struct recorder *recorder, const struct workload *workload);

/*
 * Finishes the file and goes on in another, which begins with the tasks and mappings so far. The
 * events keep running. `has_switched` says whether the first file is whole and no longer in use.
 */
struct error *recorder_rotate(struct recorder *recorder, const struct record_output *output,
                              bool *has_switched) MUST_CHECK;

/* Writes what a live recorder has kept as a whole recording, and forgets those samples. */
struct error *recorder_write_kept(struct recorder *recorder, const struct record_output *output)
    MUST_CHECK;

/* Writes the parts of the trace that -S holds. */
struct error *recorder_write_traces(struct recorder *recorder) MUST_CHECK;

struct record_totals {
	uint64_t samples, lost, throttles, cut_traces, trace_bytes, shortened_stacks;
	struct run_times times;
	uint64_t bytes, uncompressed_bytes;
	uint64_t kept_since, read_at; /* what a live recorder holds, as two monotonic_now() */
};

/* Stops the events, completes the file (also after a failed run) and reports losses. */
struct error *recorder_finish(struct recorder *recorder, struct record_totals *totals) MUST_CHECK;

/*
 * A whole recording in a memory file, which session_open reads as /proc/self/fd/FD: all tasks and
 * mappings, and the samples that were read after `since`, a monotonic_now() or 0. The caller closes
 * the file. `totals` are those since the beginning.
 */
struct error *recorder_snapshot(struct recorder *recorder, uint64_t since, int *fd,
                                struct record_totals *totals) MUST_CHECK;

/* Frees the samples that were read before a monotonic_now(). */
void recorder_forget(struct recorder *recorder, uint64_t before);

void recorder_close(struct recorder **recorder);

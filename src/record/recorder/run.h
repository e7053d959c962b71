/* A run of `record` has a workload, a recorder, and the file or stream that it writes. */
#pragma once

#include "record/control.h"
#include "record/recorder/kcore_folder.h"
#include "record/recorder/pieces.h"
#include "record/recorder/recorder.h"
#include "record/workload.h"

/* Give the first members to RECORD_RUN_INIT, and close the run even after an error. */
struct record_run {
	const struct record_options *options;
	struct runtime *runtime;
	const char *path; /* NULL for perf.data, or for standard output if that is a pipe */
	bool is_dry;      /* nothing is opened */
	void (*piece_written)(const char *name);         /* not the last; may be NULL */
	void (*list_events)(const selector_vec *events); /* for the control channel's `evlist` */

	struct workload workload;
	struct recorder *recorder;
	struct record_output output;
	struct pending_file file; /* keeps a temporary name until the recording has begun */
	struct kcore_folder folder;
	struct pieces pieces;
	uint64_t earlier_files; /* finished before the present one, kept or not */
	struct control control;
	int requests_fd; /* readable when the signals or the control channel are */
	int device_fd;
	int former_flags; /* of a stream, which others may share; -1 while they are unchanged */
};

#define RECORD_RUN_INIT(...)                                                \
	{__VA_ARGS__,       .workload = WORKLOAD_INIT, .control = CONTROL_INIT, \
	 .requests_fd = -1, .device_fd = -1,           .former_flags = -1}

/* Forks the command, which then waits, and plans the events. */
struct error *record_run_plan(struct record_run *run, const string_vec *command) MUST_CHECK;

/* Opens the events and the output, and writes the header. */
struct error *record_run_begin(struct record_run *run) MUST_CHECK;

/* Lets the command go, and records until it ends or the user stops it. */
struct error *record_run_finish(struct record_run *run, struct record_totals *totals) MUST_CHECK;

/* Leaves the command's status in the workload. */
void record_run_close(struct record_run *run);

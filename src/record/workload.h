/* The command that `record` or `stat` runs, and the signals that end a measurement. */
#pragma once

#include "base/error.h"
#include "base/runtime.h"
#include "base/vec.h"

#include <signal.h>
#include <sys/resource.h>

/* The nanoseconds for which a thread ran, and for which it waited for a CPU. */
struct schedstat {
	uint64_t running, runnable;
};

/* Reads the text of a thread's file of that name. NULL gives zeros. */
struct schedstat schedstat_parse(const char *text);

struct workload {
	int signal_fd; /* readable when the command ends, or when the user wants to stop */
	sigset_t former_mask;
	struct rlimit former_file_limit; /* opening counters may raise it */
	int stop_signal;                 /* 0 until one has come */
	bool takes_requests;             /* set first: SIGUSR2 is caught too */
	bool is_requested;               /* it has come; the caller clears this */
	bool from_terminal;              /* the command has then had it too */

	const char *name;
	pid_t pid;        /* 0 without a command, or once it has ended */
	int gate_fd;      /* the command waits until a byte is sent here, and answers if exec fails */
	int status;       /* as a shell gives it */
	int fatal_signal; /* 0 if it exited */
	struct rusage usage;
	uint64_t ended_at; /* by CLOCK_MONOTONIC */
	struct schedstat first_thread;
};

#define WORKLOAD_INIT ((struct workload){.signal_fd = -1, .gate_fd = -1})

/* From here on, Ctrl-C, SIGTERM and SIGHUP only make `signal_fd` readable. No thread may exist. */
struct error *workload_catch_signals(struct workload *workload) MUST_CHECK;

/* Forks the command, if there are any words, and holds it before its exec. */
struct error *workload_prepare(struct workload *workload, const string_vec *words,
                               bool spare_stdout) MUST_CHECK;

/* Lets the command exec, and fails if that does. */
struct error *workload_start(struct workload *workload) MUST_CHECK;

/* Reads the signals that have come. True if the command has ended or the user wants to stop. */
bool workload_is_over(struct workload *workload);

/* Tells whether the user wants to stop. Takes no signal, so `signal_fd` stays readable. */
bool workload_is_asked_to_stop(const void *workload);

/* Returns false if the time ran out first; -1 waits for ever. */
bool workload_await_signal(const struct workload *workload, int milliseconds);

/* Waits for the command to end by itself, or for a signal to stop. */
void workload_wait(struct workload *workload);

/*
 * Ends a measurement: names the signal that killed the command, or ends the command if it still
 * runs. One that we end although the user did not ask for that gets the status 0.
 */
void workload_finish(struct workload *workload, struct runtime *runtime);

/* Ends the command if it still runs, and stops catching signals. */
void workload_close(struct workload *workload);

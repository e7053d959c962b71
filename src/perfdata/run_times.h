/*
 * How long a recorded run took, and how that divides into user code, the kernel and waiting. It is
 * stored as an EVENT_UPDATE record of a kind of its own, which perf skips in files and pipes alike.
 * Its 64-bit words are EVENT_UPDATE_RUN_TIMES, an event's id, the scope, and the elapsed, user,
 * system and runnable time.
 */
#pragma once

#include "perfdata/writer.h"

enum run_scope {
	RUN_OF_COMMAND, /* from its start to its end, with the children that it waited for */
	RUN_OF_TASKS,   /* running processes or threads, for as long as they were watched */
	RUN_OF_CPUS,    /* all that the watched CPUs did */
	RUN_OF_UNKNOWN, /* only the elapsed time is known */
};

/* In nanoseconds. */
struct run_times {
	uint64_t elapsed, user, system;
	uint64_t runnable; /* waiting for a CPU; estimated for threads and children that have ended */
	enum run_scope scope;
};

/* `event` is any event of the recording. */
void encode_run_times(struct encoder *encoder, const struct event *event,
                      const struct run_times *times);

/* Returns false if the recording does not hold them, as perf's do not. */
bool recording_run_times(const struct recording *recording, struct run_times *times);

/* Shares that add up to 1. Threads that ran side by side hide the waits of the others. */
struct run_division {
	double user, kernel, waiting;
};

/* Returns false unless the times are those of a command or of tasks. */
bool run_divide(const struct run_times *times, struct run_division *division);

/* Tells whether any event that takes samples takes them in the kernel too. */
bool recording_samples_kernel(const struct recording *recording);

/* Notes it if most of the run was waiting, or in a kernel that the events do not sample. */
void run_say_missed(const struct recording *recording, const struct run_times *times,
                    struct runtime *runtime);

/* Appends "1.52 s elapsed, 0.30 s user, 0.01 s system". */
void run_times_describe(const struct run_times *times, struct strbuf *text);

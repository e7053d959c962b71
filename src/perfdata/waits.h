/*
 * How `record --off-cpu` stores a thread's time. A wait is a sample of the event offcpu-time, taken
 * at its end, whose period is its length and whose stream id is its kind. The rest of the time is
 * in CPU spans, which are EVENT_UPDATE records of a kind that perf skips. Their 64-bit words are
 * EVENT_UPDATE_CPU_SPANS and an event's id, and for each span pid << 32 | tid, its end, and its
 * running and runnable time. Waits below the threshold are summed by thread and stack, ten times a
 * second.
 */
#pragma once

#include "perfdata/writer.h"

static inline bool record_is_switch(uint32_t type)
{
	return type == RECORD_SWITCH || type == RECORD_SWITCH_CPU_WIDE;
}

/* The numbers are stored in recordings. */
enum wait_kind {
	WAIT_NONE, /* on a CPU; in a stored wait, that its kernel frames tell the kind */
	WAIT_LOCK,
	WAIT_SLEEP,
	WAIT_DISK,
	WAIT_PIPE,
	WAIT_CHILD,
	WAIT_FAULT,
	WAIT_CPU,
	WAIT_OTHER,
	WAIT_SHORT, /* over before its stack could be read */
	WAIT_KINDS,
};

/* A wait without a stack that is shorter than this, in nanoseconds, is WAIT_SHORT. */
enum {
	SHORT_WAIT = 1000000
};

/* Returns words such as "pipe or socket". */
const char *wait_kind_name(enum wait_kind kind);

/* Returns the kind of wait that a function of the kernel stands for, or WAIT_NONE. */
enum wait_kind wait_kind_of_function(const char *name);

/* The nanoseconds for which a thread was not blocked, since its previous span. */
struct cpu_span {
	uint64_t end;
	uint64_t running, runnable;
	int32_t pid, tid;
};

typedef VEC(struct cpu_span) cpu_span_vec;

void encode_cpu_spans(struct encoder *encoder, const struct event *event,
                      const cpu_span_vec *spans);
void recording_read_cpu_spans(const struct recording *recording, cpu_span_vec *spans);

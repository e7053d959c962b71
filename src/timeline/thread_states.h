/*
 * Follows each thread from running to runnable to blocked, and so turns context switches into waits
 * and CPU spans. The recorder does this as it goes; a reader does it for the recordings of others.
 */
#pragma once

#include "perfdata/waits.h"

enum thread_step {
	STEP_FORK,
	STEP_EXEC,
	STEP_RUN,
	STEP_PREEMPT,
	STEP_BLOCK,
	STEP_EXIT,
	STEP_LAST_STACK,    /* the stack with which a thread is about to leave the CPU */
	STEP_BLOCKED_STACK, /* a stack that was read from outside, between `since` and `time` */
};

static inline enum thread_step thread_step_of_switch(uint16_t misc)
{
	return !(misc & MISC_SWITCH_OUT)    ? STEP_RUN
	       : misc & MISC_SWITCH_PREEMPT ? STEP_PREEMPT
	                                    : STEP_BLOCK;
}

struct thread_event {
	uint64_t time, since;
	uint64_t stack; /* any number but 0 by which the caller knows it; STEP_BLOCK may bring one */
	int32_t pid, tid;
	enum thread_step step;
};

typedef VEC(struct thread_event) thread_event_vec;

/* A record without a time lists a task that was there before. */
static inline bool thread_event_is_real(const struct thread_event *event)
{
	return event->tid > 0 && event->time && event->time != UINT64_MAX;
}

/* Returns false unless the record changes the state of a thread. `damage` may then be set. */
bool thread_event_read(const struct recording *recording, const struct record *record,
                       struct thread_event *event, struct error **damage);

struct wait {
	uint64_t end, length;
	uint64_t stack; /* 0 if it has none */
	int32_t pid, tid;
};

enum run_state {
	STATE_UNSEEN,
	STATE_RUNNING,
	STATE_RUNNABLE,
	STATE_BLOCKED,
	STATE_ENDED,
};

struct thread_state {
	enum run_state state;
	bool is_busy;
	uint64_t entered, counted; /* when the state began, and up to when it has been counted */
	uint64_t stack;
	struct cpu_span span;
};

/* Set the first two members to THREAD_STATES_INIT. The caller may empty `spans` at any time. */
struct thread_states {
	void (*take_wait)(void *context, const struct wait *wait);
	void *context;
	cpu_span_vec spans;
	struct key_table ids; /* tid */
	VEC(struct thread_state) threads;
	uint32_t recent_ids[64]; /* guesses, by the low bits of a tid */
	u32_vec busy;            /* the threads that have time for a span */
	uint64_t span_start;
};

#define THREAD_STATES_INIT(...) ((struct thread_states){__VA_ARGS__, .ids = KEY_TABLE(1, 0)})

/* Follows the next event in order of time. No span gets very long. */
void thread_states_step(struct thread_states *states, const struct thread_event *event);

/* Takes the events up to `until` out of the vector, and follows them. */
void thread_states_follow(struct thread_states *states, thread_event_vec *events, uint64_t until);

/* Ends a span for each thread that has run since its last. */
void thread_states_end_spans(struct thread_states *states, uint64_t time);

/* Gives what has passed of each wait in progress, if that is at least `least` nanoseconds. */
void thread_states_end_waits(struct thread_states *states, uint64_t time, uint64_t least);

void thread_states_free(struct thread_states *states);

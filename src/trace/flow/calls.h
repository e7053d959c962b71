/*
 * Call stacks rebuilt from calls and returns. A thread's trace is spread over pieces and CPUs, so a
 * first round notes what each stretch of it does to the stack, and those notes are then replayed in
 * time order to give every stretch the stack that it starts with.
 */
#pragma once

#include "trace/trace.h"

enum call_step_kind {
	STEP_CALL,
	STEP_RETURN,
	STEP_FORGET,
};

struct call_step {
	uint64_t address; /* to return to */
	enum call_step_kind kind;
};

typedef VEC(struct call_step) call_step_vec;

struct call_tracker {
	struct trace_reader *reader;
	call_step_vec steps;          /* outermost first; only calls, except while measuring */
	struct call_stretch **link;   /* to the piece's next stretch */
	struct call_stretch *stretch; /* being measured */
};

/* Before and after the measuring round. */
void calls_prepare(struct trace_pass *pass);
void calls_replay(struct trace_pass *pass);

void calls_begin_piece(struct call_tracker *tracker, const struct trace_piece *piece);
void calls_end_piece(struct call_tracker *tracker);

/* The thread starts to run, or goes on after a pause. */
void calls_begin_stretch(struct call_tracker *tracker, uint64_t thread, uint64_t time);
void calls_step(struct call_tracker *tracker, enum call_step_kind kind, uint64_t address);

/* Reads where a thread is blocked from /proc and its memory, which its own user may do. */
#pragma once

#include "perfdata/waits.h"

struct blocked_thread {
	enum wait_kind kind;
	uint64_t stack_pointer, pc;
	size_t stack_size; /* as copied */
};

/*
 * Copies at most `room` bytes of the stack. Returns 0, EAGAIN if the thread is running, or another
 * reason. The thread may wake at any moment, so the caller must check that it has not.
 */
int blocked_thread_read(int proc_depth, int tid, struct blocked_thread *thread, void *stack,
                        size_t room);

/* Returns the letter of its state, as ps shows it, or 0 if the thread is gone. */
char thread_state_letter(int folder);

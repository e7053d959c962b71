/*
 * Some libraries can be crashed by the untrusted bytes that they must be given. While such a call
 * runs, the program's handler of crashes can learn which input to blame.
 */
#pragma once

#include <signal.h>
#include <stdbool.h>

/* Lives on the caller's stack. */
struct risky_call {
	stack_t former_stack;
	char handler_stack[64 << 10]; /* the crash may be an overflow of the thread's own */
};

void risky_call_begin(struct risky_call *call, const char *blame);
void risky_call_end(struct risky_call *call);

/* Returns the input of the call that this thread is in, or NULL. A signal handler may ask. */
const char *risky_call_blame(void);

/*
 * A mapped file that shrinks raises SIGBUS, which ends the program. While a thread that must go on
 * has switched this on, the handler gives it zeros for the missing pages instead.
 */
void lost_pages_tolerate(bool on);
bool lost_pages_are_tolerated(void);

#include "base/risky_call.h"

#include <stddef.h>

/* NOLINTNEXTLINE(*-non-const-global-variables): a signal handler has no other way to be told */
static _Thread_local const char *volatile current_blame;
/* NOLINTNEXTLINE(*-non-const-global-variables): the same */
static _Thread_local volatile bool tolerates_lost_pages;

void risky_call_begin(struct risky_call *call, const char *blame)
{
	stack_t stack = {.ss_sp = call->handler_stack, .ss_size = sizeof call->handler_stack};
	sigaltstack(&stack, &call->former_stack);
	current_blame = blame;
}

void risky_call_end(struct risky_call *call)
{
	current_blame = NULL;
	sigaltstack(&call->former_stack, NULL);
}

const char *risky_call_blame(void)
{
	return current_blame;
}

void lost_pages_tolerate(bool on)
{
	tolerates_lost_pages = on;
}

bool lost_pages_are_tolerated(void)
{
	return tolerates_lost_pages;
}

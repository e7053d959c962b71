/* The functions at which stacks begin. A stack that reaches one is whole. */
#pragma once

#include "image/image.h"

enum stack_entry {
	ENTRY_NONE,
	ENTRY_OF_THREAD,
	/* These call on another stack than their own, so their rules mislead. */
	ENTRY_OF_NEW_STACK,
	ENTRY_OF_SIDE_STACK, /* it waits for the call, and frame pointers may lead to its callers */
};

/* The symbol may be NULL. */
enum stack_entry stack_entry_of(const struct symbol *symbol);

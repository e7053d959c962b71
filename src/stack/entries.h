/* The functions at which stacks begin. A stack that reaches one is whole. */
#pragma once

#include "image/image.h"

enum stack_entry {
	ENTRY_NONE,
	ENTRY_OF_THREAD,
	/* A fiber's, or a function that calls on another stack than its own: its rules mislead. */
	ENTRY_OF_NEW_STACK,
};

/* The symbol may be NULL. */
enum stack_entry stack_entry_of(const struct symbol *symbol);

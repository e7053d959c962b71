#pragma once

#include "query/scan/profile.h"

/* The copy borrows the contents of the stacks, and has no `stack_storage`. Not for STACK_BRANCH. */
void profile_copy(struct profile *copy, const struct profile *profile);

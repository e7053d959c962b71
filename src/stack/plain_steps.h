/*
 * Nearly every caller's frame is plain: its CFA is a register plus an offset, and what it saved
 * lies in words beside that. A run of such frames is unwound by one look-up each.
 */
#pragma once

#include "stack/machine.h"
#include "stack/walker.h"

struct plain_step *plain_steps_new(void);

/*
 * Adds frames from `caller` on for as long as they are plain and all is well with them, and leaves
 * `caller` and the machine at the first that is not. Returns the site of the last that it added, or
 * NULL.
 */
const struct code_site *take_plain_steps(struct stack_walker *walker, struct machine *machine,
                                         struct frame *caller);

/*
 * To get huge pages, programs put an anonymous copy of their text over the text. That code is still
 * the binary's. Unmapping is not recorded, so a copy must be told from JIT code that only took the
 * place of an unloaded library.
 */
#pragma once

#include "timeline/history.h"

/*
 * Tells whether an anonymous mapping is such a copy of what `space` has there. `program` is the
 * image that the process executes, or NO_ID.
 */
bool is_copy_of_text(const struct timeline *timeline, uint32_t space, uint32_t program,
                     const struct mapping *anonymous);

/*
 * In the list of a process that already ran, a copy is a hole between two parts of its binary. If
 * the mapping `id` is the second part, this returns the space with the hole filled; else `space`.
 */
uint32_t fill_copied_text(struct timeline *timeline, uint32_t space, uint32_t id);

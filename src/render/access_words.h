/* The remarks about memory that follow an instruction, in text and in the browser. */
#pragma once

#include "view/access_profile.h"

#include <inttypes.h>

/* For the heading of an annotation; takes the address. */
#define LINE_NARROWING "only accesses to cache line %#" PRIx64

/*
 * Appends `lead`, then "12 loads, 40 cycles: 75% L1, 25% local HITM; 3 stores; board.limit"; and
 * with `types`, "data-type: struct board +0x8 (consumed)". Nothing if there is nothing to say.
 */
void render_accesses(const struct access_profile *accesses, bool types,
                     const struct function *function, uint64_t address, const char *lead,
                     struct strbuf *text);

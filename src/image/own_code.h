/*
 * Tells the user's own code from the standard library, the runtime, an interpreter and the kernel.
 * Other libraries count as the user's, since they are what the user chose to call.
 */
#pragma once

#include "image/lines.h"

/* False for the sources of the standard libraries of C, C++, Rust, Go and Python. */
bool source_is_own(const char *path);

/* False for the kernel, the system's C and C++ libraries, interpreters and virtual machines. */
bool image_is_own(struct image *image);

/* Where a real or inlined function is declared; NULL if the debug information does not say. */
const char *function_source_path(struct image *image, const struct symbol *symbol,
                                 const struct inlined_call *inlined);

/*
 * Judges a function by its binary, then by its source path, and by its name if that path is not
 * known. `inlined` is NULL for the real function, and `image` and `symbol` where they are unknown.
 */
bool function_is_own(struct image *image, const struct symbol *symbol,
                     const struct inlined_call *inlined);

/*
 * Finds the user's line at an address: the innermost, or else the call that an inlined library
 * function came from. If there is none, returns false and gives the innermost line.
 */
bool image_own_line_at(struct image *image, uint64_t address, struct source_position *position);

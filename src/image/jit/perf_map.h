/* The text of a perf-PID.map, which lives in image->perf_map. */
#pragma once

#include "image/image.h"

struct jit_dump;

struct error *perf_map_read(struct image *image, const char *path) MUST_CHECK;

/* Makes symbols of the lines, except where the dump (or NULL) has code. */
void perf_map_add_symbols(struct image *image, const struct jit_dump *dump);

/* Linked under the name perf, hotlens leaves what it lacks or refuses to another perf. */
#pragma once

#include "base/error.h"

/*
 * The first perf from entry number `*entry` of $PATH on that is not this program, for the caller to
 * free; or NULL. Afterwards `*entry` is the one after it.
 */
char *next_perf_find(size_t *entry);

/*
 * Becomes that perf; returns NULL if there is none. `request` names what is asked of it. A `reason`
 * is first printed, as one line.
 */
struct error *next_perf_run(char **argv, const char *const *request, const char *reason) MUST_CHECK;

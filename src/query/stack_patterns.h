/* The options that search a profile's stacks for functions whose names match a regular expression.
 */
#pragma once

#include "query/profile.h"

/* Checks the expression alone, so that a mistake is told before any work. */
struct error *pattern_check(const char *pattern) MUST_CHECK;

/* Drops the frames below the outermost match; the sample then belongs to that function. */
void profile_ignore_callees(struct profile *profile, const char *pattern);

/* By stack: the location of the first match from one end, or NO_ID. The caller frees it. */
uint32_t *profile_find_parents(const struct profile *profile, const char *pattern, bool outermost);

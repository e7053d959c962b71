/* Searches stacks for functions, by a regular expression or by name. */
#pragma once

#include "query/function_name.h"
#include "query/scan/profile.h"

#include <regex.h>

/* Checks the expression alone, so that a mistake is told before any work. */
struct error *pattern_check(const char *pattern) MUST_CHECK;

enum pattern_kind {
	PATTERN_REGEX,  /* has been checked, and may match any frame */
	PATTERN_CALLER, /* a function's name, which only a caller may match */
};

/* A pattern remembers its verdicts, so each thread needs its own. */
struct frame_pattern {
	enum pattern_kind kind;
	regex_t regex;
	struct function_name name;
	enum name_fit least_fit;   /* of a caller; at first FIT_CLONE */
	struct key_table verdicts; /* by symbol */
};

void frame_pattern_init(struct frame_pattern *pattern, const char *text, enum pattern_kind kind);
void frame_pattern_free(struct frame_pattern *pattern);

bool stack_matches(struct stack stack, struct image_set *images, struct frame_pattern *pattern);

/* Sets `hidden` for each counted key whose stack does not match. */
void profile_hide_unmatched(const struct profile *profile, struct frame_pattern *pattern,
                            bool *hidden);

/* Drops the frames below the outermost match; the sample then belongs to that function. */
void profile_ignore_callees(struct profile *profile, const char *pattern);

/* By stack: the location of the first match from one end, or NO_ID. The caller frees it. */
uint32_t *profile_find_parents(const struct profile *profile, const char *pattern, bool outermost);

/* Folds the standard library, the runtime and the kernel into the nearest frame of the user's. */
#pragma once

#include "query/frames.h"

#include <regex.h>

/* A judge remembers its verdicts, so each thread needs its own. */
struct own_judge {
	bool has_pattern;
	regex_t pattern;
	struct key_table verdicts; /* by inlined function, symbol or image */
};

/*
 * An empty `pattern` leaves the choice to image/own_code.h. Any other is a regular expression that
 * has been checked, and picks the functions whose source path, binary or name it matches.
 */
void own_judge_init(struct own_judge *judge, const char *pattern);
void own_judge_free(struct own_judge *judge);

/* Whether the function is the user's. */
bool own_judge_says(struct own_judge *judge, struct function_ref function);

/*
 * Leaves only the user's frames in each stack, and gives each sample to the innermost of them. A
 * sample with no such frame keeps its function and loses its callers. No total changes. Call it
 * between logical_frames_look_up and logical_frames_name. If no function is the user's, it changes
 * nothing and returns false.
 */
bool fold_into_own_frames(struct logical_frames *logical_frames, struct profile *profile,
                          const char *pattern);

/* Follows the words "no function". */
static inline const char *why_nothing_is_folded(const char *pattern)
{
	return *pattern ? "matches the pattern" : "lies outside the runtime and the standard library";
}

/* Gives each sample to the innermost inlined function at its address, and folds nothing. */
void give_samples_to_inlined(struct logical_frames *logical_frames);

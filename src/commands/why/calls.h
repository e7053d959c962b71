/* The costs that a program causes outside its own code, summed at the calls that cause them. */
#pragma once

#include "commands/why/why.h"

/* Appends the sums of the CPU's event, or of the waits. */
void why_sum_calls(struct why *why, uint32_t event, ranked_finding_vec *sums);

/* Whether a function's time counts at its callers, and not in its own loops. */
bool function_is_summed(struct image *image, const struct symbol *symbol);

/* Fills in the path to a finding, and the user's line if its function is a library's template. */
void why_find_path(struct why *why, struct ranked_finding *ranked);

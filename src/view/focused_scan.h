/*
 * A scan that counts by address only inside the functions of one name. The tables of a full scan
 * outgrow the caches; these hold a few hundred rows.
 */
#pragma once

#include "view/sampled.h"

struct focus {
	const char *name;
	bool includes_kernel; /* whose symbols are slow to load */
	bool joins_cold;      /* a function and its cold part are counted for either name */
	bool needs_lines;     /* starts reading debug information as soon as a function is found */
};

/*
 * Builds a profile that has little more than its totals, and fills `functions` with those of that
 * name that have samples. Of the query, only the filter and wants_image are used.
 */
struct error *scan_focused(struct profile *profile, struct sampled_functions *functions,
                           struct session *session, const struct query *query,
                           const struct focus *focus) MUST_CHECK;

/* The options of annotate that say more than perf's layouts do. */
#pragma once

#include "cli/options.h"
#include "listing/listing.h"

struct explain_settings {
	bool all, cases, loops, inlines, lines, calls, branches, exact;
};

extern const struct option_spec explain_options[];

bool explain_is_asked(const struct explain_settings *settings);

/* enum analysis_part; 0 for perf's layouts. */
uint32_t explain_parts(const struct explain_settings *settings,
                       const struct analysis_inputs *inputs);

/* The options of annotate that are about data, and what they add to a run. */
#pragma once

#include "cli/command.h"
#include "render/annotate_text.h"

struct memory_settings {
	const char *cache_line;
	const char *data_type; /* "" for all */
	bool accesses, operand_types;
};

extern const struct option_spec memory_options[];

struct error *memory_settings_settle(struct memory_settings *settings, bool has_no_recording,
                                     struct selection_options *selection,
                                     struct session_options *session) MUST_CHECK;

/* What narrows the samples, for a heading; or NULL. Free it. */
char *narrowing_of(const struct selection *selection);

/* The error for a filter on a cache line that leaves no sample. */
struct error *untouched_line(const char *path, const struct selection *selection) MUST_CHECK;

/* All of --data-type. `function` may be NULL. */
struct error *annotate_types(const struct invocation *invocation,
                             const struct session_options *input,
                             const struct selection_options *typed, const char *function,
                             const char *type, const struct annotate_style *style) MUST_CHECK;

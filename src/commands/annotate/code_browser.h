/* The report and annotation browsers, as commands and other views open them. */
#pragma once

#include "commands/report/stages.h"
#include "listing/listing.h"
#include "tui/tui.h"

/* What all annotations of one run share. Keys change the style, and the change lasts. */
struct code_browser {
	struct tui *tui;
	struct annotate_style style; /* its parts are shown where the recording has them */
	enum syntax syntax;
	struct source_cache *sources;
	struct disassembler *disassembler; /* made when first needed, if NULL; the owner frees it */
	struct strbuf search;              /* the owner frees it */
	bool hides_jumps, shows_addresses, shows_locations, shows_cycle_range, searches_back;
	bool shows_whole_names;
};

/* Starts loading it, the first time. */
struct disassembler *browser_disassembler(struct code_browser *browser);

/* The samples that an annotation counts, in every function that is reached from it. */
struct code_scope {
	const char *heading;               /* what narrows them, as "only thread 7"; or NULL */
	struct session *session;           /* with no recording, only its images */
	const struct profile *profile;     /* has DIM_LOCATION; NULL with no recording */
	const struct selection *selection; /* which of the profile's samples count */
	struct report_stages *late_stacks; /* while another thread reads the call stacks; or NULL */
	const uint32_t *events;            /* a column for each */
	size_t event_count;
	const struct code_scope *wider;       /* what the w key switches to and from; or NULL */
	const struct code_scope *next_events; /* for the e key; or NULL */
	/* The functions for < and >; if there are none, all with samples, by heat. */
	const struct code_target *targets;
	size_t target_count;
	bool opens_with_accesses; /* as after the M key */
};

/* What has been gathered and read for some scopes, which must not change while it lives. */
struct code_visit {
	struct code_browser *browser;
	VEC(struct code_samples *) samples;
};

void code_visit_free(struct code_visit *visit);

/* Shows a function until the user leaves it; fails if its code cannot be read. */
struct error *browse_code(struct code_visit *visit, const struct code_scope *scope,
                          struct code_target target) MUST_CHECK;

/* A report of samples that keep coming. */
struct live_report {
	unsigned interval_ms;
	/*
	 * Frees the report and builds it again in place with these options, from the same session or a
	 * new one. The cursor, folds and zooms are kept. Not called while another view is open.
	 */
	struct error *(*refresh)(void *context, struct report *report,
	                         const struct report_options *options);
	void (*describe)(void *context, struct line *line); /* a line under the title; may be NULL */
	const struct tui_action *actions; /* more keys, with view->context; may be NULL */
	void *context;
};

/*
 * Shows a report, which it groups and builds again as the user asks; afterwards that can only be
 * freed. `live` may be NULL.
 */
struct error *browse_report(struct code_browser *browser, struct report *report,
                            const struct live_report *live) MUST_CHECK;

/* The same from the first stage on, which is built: each replaces the last when it is ready. */
struct error *browse_report_stages(struct code_browser *browser, struct report_stages *stages)
    MUST_CHECK;

/* The same for a row of a report, which may stand for several versions that a JIT compiled. */
struct error *browse_hottest_version(struct code_visit *visit, const struct code_scope *scope,
                                     struct code_target target) MUST_CHECK;

/*
 * A report in stages, for a recording whose stacks take several times as long as its flat report.
 * Every stage counts all samples, so a figure that two of them have is the same in both.
 */
#pragma once

#include "base/parallel.h"
#include "commands/report/report.h"

enum report_stage {
	STAGE_FUNCTIONS, /* flat, and too coarse to annotate */
	STAGE_ADDRESSES, /* flat */
	STAGE_STACKS,    /* all that the options ask for */
	STAGE_COUNT,
};

/* A zeroed one may be freed. It must not move. */
struct report_stages {
	struct staged_report {
		struct session *session;
		struct report_options options;
		struct once built;
		struct report report;
		struct error *error;
	} stages[STAGE_COUNT];
	struct job job;
	atomic_bool is_abandoned;
};

bool report_is_worth_staging(const struct session *session, const struct report_options *options);

void report_stages_init(struct report_stages *stages, struct session *session,
                        const struct report_options *options);

/* Builds the remaining stages on another thread. */
void report_stages_start(struct report_stages *stages);

bool report_stage_is_built(const struct report_stages *stages, enum report_stage stage);

/* Waits for the stage, or builds it. */
struct error *report_stages_get(struct report_stages *stages, enum report_stage stage,
                                struct report **report) MUST_CHECK;

void report_stages_free(struct report_stages *stages);

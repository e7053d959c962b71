/*
 * A report's twin is the same report, folded into own code if that is not, and unfolded if it is.
 * The browser keeps both, so that its key only changes which one is shown.
 */
#pragma once

#include "base/parallel.h"
#include "commands/report/report.h"

/* A zeroed one may be dropped. It must not move. */
struct report_twin {
	struct report *report;  /* NULL until it is started */
	struct report *vacated; /* where it is built, if not in `room` */
	struct report room;
	const struct profile *counted;
	struct session *session;
	struct report_options options;
	struct selection selection;
	struct job job;
	struct error *error;
};

/*
 * Builds it on another thread, unless it has been started. It shows `selection`, whose parts are
 * borrowed, and folds by `pattern`. The profile of `shown` must stay until the twin is waited for.
 */
void report_twin_start(struct report_twin *twin, const struct report *shown,
                       const struct selection *selection, const char *pattern);

/* Gives NULL if it has not been started. */
struct error *report_twin_wait(struct report_twin *twin, struct report **report) MUST_CHECK;

void report_twin_drop(struct report_twin *twin);

/* What a report of wall time opens with: each thread's totals, and where the longest waits are. */
#pragma once

#include "query/selection.h"
#include "query/wall.h"

enum {
	SITE_FRAMES = 6
};

/* The waits of one kind under the same innermost functions. */
struct wait_site {
	enum wait_kind kind;
	const char *functions[SITE_FRAMES]; /* the innermost first; NULL past the last */
	uint64_t length;
};

/* A zeroed one is empty. */
struct wall_summary {
	thread_total_vec threads;
	size_t hidden_threads;       /* the idle ones, which come last, if they are left out */
	VEC(struct wait_site) sites; /* the longest first */
	uint64_t total;              /* of the selected time, waiting or not */
	struct arena arena;
};

/* With `hides_idle`, first narrows the selection to the threads that are not idle. */
struct error *wall_summary_build(struct wall_summary *summary, struct session *session,
                                 struct selection *selection, bool hides_idle) MUST_CHECK;
void wall_summary_free(struct wall_summary *summary);

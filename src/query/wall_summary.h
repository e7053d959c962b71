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

/* Lists the threads. A selection with no filter on tasks loses the idle ones, unless `keeps_idle`.
 */
void wall_summary_choose_threads(struct wall_summary *summary, const struct session *session,
                                 struct selection *selection, bool keeps_idle);
struct error *wall_summary_find_sites(struct wall_summary *summary, struct session *session,
                                      const struct selection *selection) MUST_CHECK;
void wall_summary_free(struct wall_summary *summary);

/* The settings of `diff`. */
#pragma once

#include "cli/report.h"
#include "render/diff_text.h"

/* What makes the table perf's own, once it is typed; the configuration only sets the defaults. */
struct compute_setting {
	struct diff_compute compute;
	bool is_typed;
};

struct order_setting {
	uint64_t side;
	bool is_typed;
};

struct diff_settings {
	struct report_settings report; /* for the options that the two share */
	struct compute_setting compute;
	struct order_setting order;
	const char *sort, *event, *annotate, *old_prefix;
	double percent_limit, fail_above; /* negative if not given */
	unsigned dividers;                /* how many times --vs is given */
	enum choice intervals;
	bool calibrate, baseline_only, periods, formulas, json;
	bool configured_relative;
};

struct error *run_diff(struct invocation *invocation, void *settings) MUST_CHECK;

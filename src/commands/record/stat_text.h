/* The layouts of `perf stat`. */
#pragma once

#include "base/strbuf.h"
#include "record/counting/counts.h"

struct count_style {
	const char *separator; /* NULL for columns */
	bool is_json, lists_runs, hides_summary_word;
	const char *thousands; /* between groups of digits; may be empty */
};

/* The line above the columns of intervals. */
void counts_interval_heading(const struct count_table *table, const struct count_style *style,
                             struct strbuf *text);

void counts_text(const struct count_table *table, const struct count_style *style,
                 struct strbuf *text);

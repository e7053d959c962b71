/* A report in the layout of `perf report --stdio`. */
#pragma once

#include "base/output.h"
#include "commands/report/exact.h"
#include "table/text.h"

#define HEADER_HINT \
	"# To display the perf.data header info, please use --header/--header-only options.\n#\n"

struct report_style {
	const char *separator;   /* NULL for aligned columns */
	const char *time_slices; /* as typed; or NULL */
	u32_vec widths;          /* by column; 0 for its own */
	uint64_t row_limit;      /* of each table; 0 for none */
	bool quiet, has_header, color;
};

struct error *report_print(const struct report *report, const struct report_style *style,
                           struct output *output) MUST_CHECK;

/* In place of its rows, for a report with total_cycles. */
struct error *report_print_blocks(const struct report *report, const struct report_style *style,
                                  struct output *output) MUST_CHECK;

struct error *exact_report_print(const struct exact_report *report,
                                 const struct report_style *style, struct output *output)
    MUST_CHECK;

/* Without the comments before and after them. */
struct error *report_print_tables(const struct report *report, const struct report_style *style,
                                  struct output *output) MUST_CHECK;

/* The parts, for this folder. */

/* "# Samples: ..." and the lines after it. */
void report_put_title(const struct report *report, const struct report_table *table,
                      const struct report_style *style, struct strbuf *text);

/* What comes before the first table, and after the last. */
void report_put_opening(const struct report *report, const struct report_style *style,
                        struct strbuf *text);
void report_put_closing(const struct report *report, const struct report_style *style,
                        struct strbuf *text);

/* "cycles", or "anon group { cycles, instructions }". */
void report_put_event_names(const struct report *report, const struct report_table *table,
                            struct strbuf *text);

void report_put_graph(const struct report *report, const struct report_row *row,
                      const struct report_style *style, struct strbuf *text);

/* " (predicted:50.0% cycles:3)", after a frame of a branch history. */
void put_branch_stats(const struct branch_stats *stats, const struct arch *arch,
                      struct strbuf *text);

static inline struct table_text report_writer(const struct table *table,
                                              const struct report_style *style, struct strbuf *text)
{
	return (struct table_text){table, text, style->separator, style->color,
	                           .pads_last_title = true};
}

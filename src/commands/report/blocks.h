/* The blocks of a report on branches, by the cycles that they took: report --total-cycles. */
#pragma once

#include "commands/report/report.h"
#include "table/table.h"

struct block_row {
	struct image *image;
	const struct symbol *symbol;
	struct timed_block block;
};

struct block_table {
	VEC(struct block_row) rows; /* those that reach the limit, most cycles first */
	uint64_t cycles;            /* of every branch, in a known function or not */
	uint64_t average_cycles;    /* the sum of each block's average */
	bool full_paths;
	struct table table;
};

/* For the table's first event. The report must have total_cycles, and `blocks` must not move. */
void block_table_build(struct block_table *blocks, const struct report *report,
                       const struct report_table *table);
void block_table_free(struct block_table *blocks);

/* Fails if the report has branches, and none with a count of cycles. */
struct error *block_report_check(const struct report *report) MUST_CHECK;

/* A report's figures and keys as the cells of a table, whose rows are those of report.rows. */
#pragma once

#include "commands/report/report.h"
#include "table/table.h"

/* A table column's `data` is its struct column, and `part` is an event's member number. */
enum report_field {
	REPORT_KEY,
	REPORT_MEASURE,
	REPORT_SUM,   /* `index` is an enum sum, and there is no `data` */
	REPORT_SHARE, /* that sum as a share of the event's period */
	REPORT_NOTHING,
};

struct cell report_cell(const struct cell_request *request);

/* Makes a column for each key and measure that these events have. Front ends give the widths. */
struct table report_columns_table(const struct report *report, const struct report_table *events);

static inline const struct column *report_column_of(const struct table_column *column)
{
	return column->data;
}

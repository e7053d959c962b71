/* The instructions and calls of each function, counted in an instruction trace. */
#pragma once

#include "commands/report/report.h"
#include "query/scan/exact.h"
#include "table/table.h"

struct exact_row {
	struct image *image;
	const struct symbol *symbol; /* NULL for all of the image's code that has none */
	const char *name;
	uint64_t instructions;
	uint64_t calls; /* traced calls of it, and jumps from other functions to its start */
};

struct exact_report {
	VEC(struct exact_row) rows; /* most instructions first */
	uint64_t instructions;      /* what the shares are of */
};

/* Heeds the options' filters and limit. Free the report even after an error. */
struct error *exact_report_build(struct exact_report *report, struct session *session,
                                 const struct report_options *options) MUST_CHECK;
void exact_report_free(struct exact_report *report);

struct table exact_report_table(const struct exact_report *report);

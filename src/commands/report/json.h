/* `report --json` and `mem report --json` */
#pragma once

#include "commands/report/exact.h"
#include "table/json_values.h"

/* With options.total_cycles, the tables hold blocks in place of rows. */
struct error *print_report_json(const struct report *report, struct output *output) MUST_CHECK;

struct error *print_exact_report_json(const struct exact_report *report,
                                      const struct session *session, struct output *output)
    MUST_CHECK;

/* The nodes of a row's call tree, as an array in which each follows its parent. */
void json_call_graph(struct json *json, const char *name, const struct report *report,
                     const struct report_row *row);

/* For this folder: the members "keys" and, if the row has a tracepoint's, "fields". */
void json_row_keys(struct json *json, const struct report *report, const struct report_table *table,
                   const struct report_row *row);

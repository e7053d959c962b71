/* Writes a table as JSON: a row is an object, and each column that has a name is a member. */
#pragma once

#include "base/json.h"
#include "table/table.h"

/* Writes nothing for a blank cell. */
void json_cell(struct json *json, const char *name, struct cell cell);

/* Adds a row's members to an open object. */
void json_table_row(struct json *json, const struct table *table, size_t row, size_t part);

/* Writes an array of all rows, each on its own line. */
void json_table(struct json *json, const char *name, const struct table *table);

#include "table/json.h"

#include "base/text.h"

enum {
	DECIMALS = 6
};

void json_cell(struct json *json, const char *name, struct cell cell)
{
	if (cell.type == CELL_UNKNOWN)
		json_null(json, name);
	else if (cell.type == CELL_TEXT)
		json_string(json, name, cell.text);
	else if (cell.type == CELL_BOOL)
		json_bool(json, name, cell.count);
	else if (cell.type == CELL_COUNT)
		json_unsigned(json, name, cell.count);
	else if (cell.type == CELL_INTEGER)
		json_signed(json, name, cell.integer);
	else if (cell.type == CELL_ADDRESS)
		json_address(json, name, cell.address);
	else if (cell.json_decimals == ALL_DECIMALS)
		json_double(json, name, cell.real);
	else if (cell.type != CELL_BLANK)
		json_rounded(json, name, cell.real, cell.json_decimals ?: DECIMALS);
}

void json_table_row(struct json *json, const struct table *table, size_t row, size_t part)
{
	AUTO(strbuf_free) struct strbuf scratch = {0};
	const char *group = NULL;
	vec_each (column, &table->columns) {
		if (!column->name)
			continue;
		bool continues = group && column->group && text_equal(group, column->group);
		if (group && !continues)
			json_end_object(json);
		if (column->group && !continues)
			json_object(json, column->group);
		group = column->group;
		json_cell(json, column->name, table_cell(table, column, row, part, &scratch));
	}
	if (group)
		json_end_object(json);
}

void json_table(struct json *json, const char *name, const struct table *table)
{
	json_array(json, name);
	for (size_t row = 0; row < table->row_count; row++) {
		json_new_line(json);
		json_object(json, NULL);
		json_table_row(json, table, row, 0);
		json_end_object(json);
	}
	json_end_array(json);
}

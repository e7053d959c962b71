/*
 * A row's keys as typed values. Each holds only what its key tells apart: the rest of the row's
 * subject is one of many, and which one depends on the threads.
 */
#include "base/text.h"
#include "query/data_places.h"
#include "render/json/report.h"

struct cell {
	struct json *json;
	const struct key_context *context;
	const struct sort_key *key;
	struct subject subject;
	const char *text;
};

static uint64_t word_of(const struct cell *cell)
{
	return key_word(cell->context, cell->key, cell->subject);
}

static uint32_t place_of(const struct cell *cell)
{
	return key_place(cell->context, cell->key, cell->subject);
}

static void put_text(const struct cell *cell)
{
	json_string(cell->json, NULL, cell->text);
}

/* "unknown", "-" and a CPU of -1 say that there is no such number. */
static void put_number(const struct cell *cell)
{
	uint64_t number;
	if (text_to_u64(cell->text, 10, &number))
		json_unsigned(cell->json, NULL, number);
	else
		json_null(cell->json, NULL);
}

static void put_word(const struct cell *cell)
{
	json_unsigned(cell->json, NULL, word_of(cell));
}

static void put_address(const struct cell *cell)
{
	json_address(cell->json, NULL, word_of(cell));
}

static void put_task(const struct cell *cell)
{
	bool is_process = text_equal(cell->key->name, "tgid");
	json_object(cell->json, NULL);
	json_signed(cell->json, "id", (int32_t)(word_of(cell) >> (is_process ? 32 : 0)));
	json_string(cell->json, "comm", strchr(cell->text, ':') + 1);
	json_end_object(cell->json);
}

static void put_function(const struct cell *cell)
{
	const struct places *places = cell->context->places;
	const struct location *location = place_location(places, place_of(cell));
	json_object(cell->json, NULL);
	json_function(cell->json, location, place_name(places, place_of(cell), places->row_scope),
	              place_detail(places, place_of(cell)).inlined);
	if (cell->key->traits & KEY_BY_ADDRESS && location->symbol)
		json_unsigned(cell->json, "offset", location->address - location->symbol->start);
	json_end_object(cell->json);
}

static void put_line(const struct cell *cell)
{
	json_object(cell->json, NULL);
	json_string(cell->json, "text", cell->text);
	json_position(cell->json, "position",
	              place_detail(cell->context->places, place_of(cell)).position);
	json_end_object(cell->json);
}

static void put_file(const struct cell *cell)
{
	const struct source_file *file =
	    place_detail(cell->context->places, place_of(cell)).position.file;
	json_string(cell->json, NULL, file ? file->path : NULL);
}

static void put_data(const struct cell *cell)
{
	uint64_t address;
	struct location data = key_data(cell->context, cell->key, cell->subject, &address);
	json_object(cell->json, NULL);
	json_string(cell->json, "name",
	            data.symbol ? image_symbol_name(data.image, data.symbol) : NULL);
	if (data.symbol)
		json_unsigned(cell->json, "offset", data.address - data.symbol->start);
	else
		json_address(cell->json, "address", address);
	json_end_object(cell->json);
}

static void put_ipc(const struct cell *cell)
{
	const struct symbol *symbol = place_location(cell->context->places, place_of(cell))->symbol;
	const struct function_runs *function = block_profile_find(cell->context->blocks, symbol);
	struct ipc_summary summary = function ? function->ipc : (struct ipc_summary){0};
	json_object(cell->json, NULL);
	json_if_known(cell->json, "ipc", summary.ipc);
	json_percent(cell->json, "coverage_percent", summary.coverage);
	json_end_object(cell->json);
}

typedef void cell_writer(const struct cell *cell);

static cell_writer *writer_of(const struct sort_key *key)
{
	static const struct {
		const char *name;
		cell_writer *put;
	} named[] = {
	    {"pid", put_task},        {"tid", put_task},           {"tgid", put_task},
	    {"cpu", put_number},      {"socket", put_number},      {"symbol_size", put_number},
	    {"dso_size", put_number}, {"cycles", put_number},      {"weight", put_number},
	    {"ins_lat", put_number},  {"p_stage_cyc", put_number}, {"retire_lat", put_number},
	    {"time", put_word},       {"addr", put_address},       {"phys_daddr", put_address},
	    {"srcfile", put_file},    {"symbol_daddr", put_data},  {"dcacheline", put_data},
	    {"ipc_lbr", put_ipc},
	};
	if (key->traits & (KEY_MODE_AND_NAME | KEY_BY_ADDRESS))
		return put_function;
	if (key->format == format_number || key->format == format_page_size)
		return put_word;
	if (key->traits & KEY_BY_LINE)
		return put_line;
	for (size_t i = 0; i < ARRAY_COUNT(named); i++)
		if (text_equal(key->name, named[i].name))
			return named[i].put;
	return put_text;
}

static bool shows(const struct report_table *table, const struct report_row *row,
                  const struct column *column)
{
	return column->key && row->texts[column->key_index] && report_table_has(table, column) &&
	       !text_equal(column->key->name, "ipc_null");
}

void json_row_keys(struct json *json, const struct report *report, const struct report_table *table,
                   const struct report_row *row)
{
	struct subject subject =
	    row_subject(&report->levels.items[row->level], report_row_data(report, row));
	bool has_fields = false;
	json_object(json, "keys");
	vec_each (column, &report->columns) {
		if (!shows(table, row, column))
			continue;
		has_fields |= column->key->field != NULL;
		if (column->key->field)
			continue;
		json_name(json, column->key->name);
		writer_of(column->key)(&(struct cell){json, &report->keys, column->key, subject,
		                                      row->texts[column->key_index]});
	}
	json_end_object(json);
	if (!has_fields)
		return;
	/* Apart, since a field may be called "pid" or "comm". */
	json_object(json, "fields");
	vec_each (column, &report->columns) {
		if (shows(table, row, column) && column->key->field) {
			json_name(json, column->key->name);
			json_string(json, NULL, row->texts[column->key_index]);
		}
	}
	json_end_object(json);
}

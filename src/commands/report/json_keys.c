/*
 * A row's keys as typed values. Each holds only what its key tells apart: the rest of the row's
 * subject is one of many, and which one depends on the threads.
 */
#include "commands/report/json.h"
#include "query/field_refs.h"

struct key_cell {
	struct json *json;
	const struct key_context *context;
	const struct sort_key *key;
	struct subject subject;
	const char *text;
};

static uint32_t key_frame_of(const struct key_cell *cell)
{
	return key_frame(cell->context, cell->key, cell->subject);
}

static void put_text(const struct key_cell *cell)
{
	json_string(cell->json, NULL, cell->text);
}

static void put_number(const struct key_cell *cell)
{
	uint64_t number = cell->key->number(cell->context, cell->key, cell->subject);
	if (number == UNKNOWN_NUMBER)
		json_null(cell->json, NULL);
	else
		json_unsigned(cell->json, NULL, number);
}

static void put_address(const struct key_cell *cell)
{
	json_address(cell->json, NULL, key_word(cell->context, cell->key, cell->subject));
}

static void put_task(const struct key_cell *cell)
{
	int32_t id = (int32_t)cell->key->number(cell->context, cell->key, cell->subject);
	json_object(cell->json, NULL);
	json_signed(cell->json, "id", id);
	json_string(cell->json, "comm", key_task_name(cell->context, id, &(struct name_room){0}));
	json_end_object(cell->json);
}

static void put_function(const struct key_cell *cell)
{
	const struct logical_frames *logical_frames = cell->context->logical_frames;
	const struct location *location = frame_location(logical_frames, key_frame_of(cell));
	json_object(cell->json, NULL);
	json_function(cell->json, location,
	              logical_frame_name(logical_frames, key_frame_of(cell), logical_frames->row_scope),
	              logical_frame(logical_frames, key_frame_of(cell)).inlined);
	if (cell->key->traits & KEY_BY_ADDRESS && location->symbol)
		json_unsigned(cell->json, "offset", location->address - location->symbol->start);
	json_end_object(cell->json);
}

static void put_line(const struct key_cell *cell)
{
	json_object(cell->json, NULL);
	json_string(cell->json, "text", cell->text);
	json_position(cell->json, "position",
	              logical_frame(cell->context->logical_frames, key_frame_of(cell)).position);
	json_end_object(cell->json);
}

static void put_file(const struct key_cell *cell)
{
	const struct source_file *file =
	    logical_frame(cell->context->logical_frames, key_frame_of(cell)).position.file;
	json_string(cell->json, NULL, file ? file->path : NULL);
}

static void put_data(const struct key_cell *cell)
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

static void put_ipc(const struct key_cell *cell)
{
	const struct symbol *symbol =
	    frame_location(cell->context->logical_frames, key_frame_of(cell))->symbol;
	const struct function_runs *function = block_profile_find(cell->context->blocks, symbol);
	struct ipc_summary summary = function ? function->ipc : (struct ipc_summary){0};
	json_object(cell->json, NULL);
	json_if_known(cell->json, "ipc", summary.ipc);
	json_percent(cell->json, "coverage_percent", summary.coverage);
	json_end_object(cell->json);
}

static void (*const writers[KEY_TYPE_NONE])(const struct key_cell *cell) = {
    [KEY_TYPE_TEXT] = put_text,         [KEY_TYPE_NUMBER] = put_number,
    [KEY_TYPE_ADDRESS] = put_address,   [KEY_TYPE_TASK] = put_task,
    [KEY_TYPE_FUNCTION] = put_function, [KEY_TYPE_LINE] = put_line,
    [KEY_TYPE_FILE] = put_file,         [KEY_TYPE_DATA] = put_data,
    [KEY_TYPE_IPC] = put_ipc,
};

static bool shows(const struct report_table *table, const struct report_row *row,
                  const struct column *column)
{
	return column->key && row->texts[column->key_index] && report_table_has(table, column) &&
	       column->key->type != KEY_TYPE_NONE;
}

void json_row_keys(struct json *json, const struct report *report, const struct report_table *table,
                   const struct report_row *row)
{
	struct subject subject = report_row_subject(report, row);
	bool has_fields = false;
	json_object(json, "keys");
	vec_each (column, &report->columns) {
		if (!shows(table, row, column))
			continue;
		has_fields |= column->key->field != NULL;
		if (column->key->field)
			continue;
		json_name(json, column->key->name);
		writers[column->key->type](&(struct key_cell){json, &report->keys, column->key, subject,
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

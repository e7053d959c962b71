#include "commands/diff/json.h"

#include "commands/diff/cells.h"
#include "commands/diff/text.h"
#include "table/json.h"
#include "table/json_values.h"

static void begin(struct json *json, const char *kind, const struct diff_inputs *inputs)
{
	json_document_begin(json, kind);
	json_percent(json, "confidence_percent", 100 - 100 * CHANGE_RISK);
	json_array(json, "sides");
	vec_each (side, &inputs->sides) {
		json_object(json, NULL);
		json_array(json, "paths");
		for (uint32_t run = 0; run < side->count; run++)
			json_string(json, NULL, inputs->paths.items[side->first + run]);
		json_end_array(json);
		json_end_object(json);
	}
	json_end_array(json);
}

static void put_event(struct json *json, const struct diff_event *event)
{
	static const char *const units[] = {
	    [COST_COUNT] = "events", [COST_CYCLES] = "cycles", [COST_NANOSECONDS] = "nanoseconds"};
	json_string(json, "event", event->name);
	json_string(json, "unit", units[event->cost]);
}

static void put_change(struct json *json, const struct change *change)
{
	for (enum diff_field field = DIFF_BEFORE; field <= DIFF_VERDICT; field++)
		json_cell(json, diff_columns[field].name, change_cell(change, field));
}

static void put_runs(struct json *json, struct runs runs)
{
	json_array(json, "runs");
	for (size_t run = 0; run < runs.count; run++) {
		json_object(json, NULL);
		json_unsigned(json, "samples", runs.costs[run].counts.samples);
		json_unsigned(json, "period", runs.costs[run].counts.period);
		json_end_object(json);
	}
	json_end_array(json);
}

static void put_result(struct json *json, enum gate_result gate)
{
	static const char *const results[] = {[GATE_PASSED] = "passed",
	                                      [GATE_UNSURE] = "unsure",
	                                      [GATE_UNDECIDED] = "unsure",
	                                      [GATE_FAILED] = "failed"};
	json_string(json, "gate", results[gate]);
}

static void put_figures(struct json *json, const struct diff *diff, const struct diff_table *table,
                        const struct diff_row *row)
{
	json_array(json, "sides");
	for (size_t side = 0; side < diff->inputs->sides.count; side++) {
		json_object(json, NULL);
		json_cell(json, diff_columns[DIFF_SHARE].name,
		          diff_cell(diff, table, row, side, DIFF_SHARE));
		put_runs(json, diff_row_runs(diff, table, row, side));
		json_end_object(json);
	}
	json_end_array(json);
	json_array(json, "changes");
	for (size_t side = 1; side < diff->inputs->sides.count; side++) {
		json_object(json, NULL);
		put_change(json, &row->comparisons[side].change);
		json_cell(json, diff_columns[DIFF_COMPUTED].name,
		          diff_cell(diff, table, row, side, DIFF_COMPUTED));
		put_result(json, row->comparisons[side].gate);
		if (row->comparisons[side].against_others) {
			json_object(json, "against_others");
			put_change(json, row->comparisons[side].against_others);
			json_end_object(json);
		}
		json_end_object(json);
	}
	json_end_array(json);
}

static void put_row(struct json *json, const struct diff *diff, const struct diff_table *table,
                    const struct diff_row *row)
{
	json_new_line(json);
	json_object(json, NULL);
	json_object(json, "keys");
	for (size_t key = 0; key < diff->keys.count; key++)
		json_string(json, diff->keys.items[key].key->name,
		            row->texts[key] + strspn(row->texts[key], " "));
	json_end_object(json);
	json_mode(json, row->mode);
	put_figures(json, diff, table, row);
	json_end_object(json);
}

static void put_gate(struct json *json, const struct diff *diff)
{
	if (!diff->inputs->has_gate) {
		json_null(json, "gate");
		return;
	}
	json_object(json, "gate");
	json_double(json, "limit_percent", diff->options.fail_above);
	json_unsigned(json, "judged", diff->judged);
	json_unsigned(json, "failed", diff->failed);
	json_unsigned(json, "undecided", diff->undecided);
	json_end_object(json);
}

static void put_elapsed(struct json *json, const struct diff *diff)
{
	json_array(json, "elapsed");
	for (size_t side = 1; diff->elapsed.comparisons && side < diff->inputs->sides.count; side++) {
		json_object(json, NULL);
		put_change(json, &diff->elapsed.comparisons[side].change);
		put_result(json, diff->elapsed.comparisons[side].gate);
		json_end_object(json);
	}
	json_end_array(json);
}

struct error *print_diff_json(const struct diff *diff, struct output *output)
{
	AUTO(strbuf_free) struct strbuf text = {0};
	struct json json = {.out = &text};
	begin(&json, "diff", diff->inputs);
	json_string(&json, "compute", diff_method_name(diff->options.compute.method));
	json_bool(&json, "children", diff->options.children);
	put_gate(&json, diff);
	put_elapsed(&json, diff);
	json_array(&json, "tables");
	vec_each (table, &diff->tables) {
		json_object(&json, NULL);
		put_event(&json, table->event);
		json_bool(&json, "calibrated", table->is_calibrated);
		json_object(&json, "total");
		put_figures(&json, diff, table, &table->total);
		json_end_object(&json);
		json_array(&json, "rows");
		vec_each (row, &table->rows) {
			put_row(&json, diff, table, row);
			TRY(output_drain(output, &text));
		}
		json_end_array(&json);
		json_end_object(&json);
	}
	json_end_array(&json);
	return json_finish(&json, NULL, diff->inputs->runtime, output);
}

static void put_version(struct json *json, const struct code_version *version)
{
	json_object(json, NULL);
	json_binary(json, "binary", version->image);
	json_array(json, "symbols");
	vec_each (listing, &version->listings) {
		json_string(json, NULL, listing->function.symbol->name);
		if (listing->function.cold)
			json_string(json, NULL, listing->function.cold->name);
	}
	json_end_array(json);
	json_end_object(json);
	if (version->session)
		image_set_say_problems(version->session->images);
}

static void put_line(struct json *json, const char *name, const struct version_line *line)
{
	if (!line) {
		json_null(json, name);
		return;
	}
	json_object(json, name);
	json_position(json, "position", line->position);
	json_string(json, "text", line->text);
	json_end_object(json);
}

static void put_instruction(struct json *json, const char *name, const struct code_version *version,
                            uint32_t place)
{
	if (place == NO_ID) {
		json_null(json, name);
		return;
	}
	const struct version_instruction *item = &version->instructions.items[place];
	AUTO(strbuf_free) struct strbuf text = {0};
	put_version_instruction(&text, item);
	json_object(json, name);
	json_address(json, "address", item->instruction->address);
	json_string(json, "text", strbuf_string(&text));
	json_unsigned(json, "samples", item->counts.samples);
	json_unsigned(json, "period", item->counts.period);
	json_end_object(json);
}

static void put_code_row(struct json *json, const struct diff_code *code,
                         const struct code_row *row)
{
	json_new_line(json);
	json_object(json, NULL);
	put_line(json, "old", row->lines[0]);
	put_line(json, "new", row->lines[1]);
	put_change(json, &row->change);
	json_array(json, "instructions");
	for (uint32_t i = 0; i < row->instructions.count; i++) {
		struct aligned_pair pair = code->pairs.items[row->instructions.first + i];
		json_object(json, NULL);
		put_instruction(json, "old", &code->versions[0], pair.at[0]);
		put_instruction(json, "new", &code->versions[1], pair.at[1]);
		json_end_object(json);
	}
	json_end_array(json);
	json_end_object(json);
}

struct error *print_diff_code_json(const struct diff_code *code, struct output *output)
{
	AUTO(strbuf_free) struct strbuf text = {0};
	struct json json = {.out = &text};
	begin(&json, "diff-annotate", code->inputs);
	put_event(&json, code->event);
	json_string(&json, "function", code->wanted.name);
	json_array(&json, "versions");
	put_version(&json, &code->versions[0]);
	put_version(&json, &code->versions[1]);
	json_end_array(&json);
	json_object(&json, "total");
	put_change(&json, &code->change);
	json_end_object(&json);
	json_array(&json, "lines");
	vec_each (row, &code->rows) {
		put_code_row(&json, code, row);
		TRY(output_drain(output, &text));
	}
	json_end_array(&json);
	return json_finish(&json, NULL, code->inputs->runtime, output);
}

#include "commands/report/json.h"

#include "base/text.h"
#include "commands/report/blocks.h"
#include "commands/report/cells.h"
#include "table/json.h"

enum {
	FLAT_BATCH = 512,
	TREE_BATCH = 4,
};

struct table_writer {
	const struct report *report;
	const struct report_table *table;
	u32_vec rows; /* those of the top level that are shown */
	struct table values;
};

/* The basic figures are written for every row, whatever the columns are. */
static struct table values_table(const struct report *report, const struct report_table *events,
                                 struct arena *arena)
{
	static const struct table_column basic[] = {
	    {"samples", .field = REPORT_SUM, .index = SUM_SAMPLES},
	    {"period", .field = REPORT_SUM, .index = SUM_PERIOD},
	    {"percent", .field = REPORT_SHARE, .index = SUM_PERIOD},
	    {"children_period", .field = REPORT_SUM, .index = SUM_CHILDREN},
	    {"children_percent", .field = REPORT_SHARE, .index = SUM_CHILDREN},
	};
	struct table table = {report, report_cell, .row_count = report->rows.count};
	table_add_columns(&table, basic, ARRAY_COUNT(basic) - (report->options.children ? 0 : 2));
	vec_each (column, &report->columns) {
		const struct measure *measure = column->measure;
		if (!measure || measure->sum <= SUM_CHILDREN ||
		    (measure_needs_children(measure) && !report->options.children))
			continue;
		bool is_percent = measure->kind == MEASURE_SHARE || measure->kind == MEASURE_RATE;
		const char *name = arena_printf(arena, "%s%s", measure->name, is_percent ? "_percent" : "");
		vec_push(&table.columns,
		         (struct table_column){measure->family ? measure->header : name,
		                               .field = report_table_has(events, column) ? REPORT_MEASURE
		                                                                         : REPORT_NOTHING,
		                               .group = measure->family ? name : NULL, .data = column});
	}
	return table;
}

static void put_row(const struct table_writer *writer, struct json *json,
                    const struct report_row *row)
{
	const struct report *report = writer->report;
	json_object(json, NULL);
	json_row_keys(json, report, writer->table, row);
	json_array(json, "values");
	for (size_t member = 0; member < writer->table->events.count; member++) {
		json_object(json, NULL);
		json_table_row(json, &writer->values, row - report->rows.items, member);
		json_end_object(json);
	}
	json_end_array(json);
	if (report_row_has_tree(report, row))
		json_call_graph(json, "call_graph", report, row);
	if (row->level + 1 < report->levels.count) {
		json_array(json, "rows");
		for (uint32_t i = 0; i < row->children.count; i++) {
			const struct report_row *child = &report->rows.items[row->children.first + i];
			if (report_row_reaches_limit(report, child)) {
				json_new_line(json);
				put_row(writer, json, child);
			}
		}
		json_end_array(json);
	}
	json_end_object(json);
}

static struct error *put_top_row(const void *context, unsigned worker, size_t index,
                                 struct json *json)
{
	(void)worker;
	const struct table_writer *writer = context;
	put_row(writer, json, &writer->report->rows.items[writer->rows.items[index]]);
	return NULL;
}

static struct error *print_rows(struct json *json, const struct report *report,
                                const struct report_table *table, struct output *output)
{
	AUTO_VEC u32_vec rows = {0};
	for (uint32_t id = table->rows.first; id < table->rows.first + table->rows.count; id++)
		if (report_row_reaches_limit(report, &report->rows.items[id]))
			vec_push(&rows, id);
	AUTO(arena_free) struct arena arena = {0};
	AUTO(table_free) struct table values = values_table(report, table, &arena);
	struct table_writer writer = {report, table, rows, values};
	size_t batch = report_has_graphs(report) || report->options.hierarchy ? TREE_BATCH : FLAT_BATCH;
	json_array(json, "rows");
	TRY(json_print_items(json, (struct json_items){rows.count, batch, put_top_row, &writer},
	                     report->session->runtime->threads, output));
	json_end_array(json);
	return NULL;
}

static void put_block_end(struct json *json, const char *name, struct image *image,
                          uint64_t address)
{
	json_object(json, name);
	json_address(json, "address", address);
	json_position(json, "position", image_line_at(image, address));
	json_end_object(json);
}

static void put_blocks(struct json *json, const struct report *report,
                       const struct report_table *table)
{
	AUTO(block_table_free) struct block_table blocks;
	block_table_build(&blocks, report, table);
	json_unsigned(json, "cycles", blocks.cycles);
	json_array(json, "blocks");
	vec_each (row, &blocks.rows) {
		json_new_line(json);
		json_object(json, NULL);
		json_string(json, "function", image_symbol_name(row->image, row->symbol));
		json_string(json, "binary", image_short_name(row->image));
		if (row->block.has_start)
			put_block_end(json, "start", row->image, row->block.start);
		put_block_end(json, "end", row->image, row->block.end);
		json_table_row(json, &blocks.table, row - blocks.rows.items, 0);
		json_end_object(json);
	}
	json_end_array(json);
}

static void put_events(struct json *json, const struct report *report,
                       const struct report_table *table)
{
	json_unsigned(json, "samples", table->samples);
	json_array(json, "events");
	for (size_t member = 0; member < table->events.count; member++) {
		json_object(json, NULL);
		json_string(json, "name",
		            session_event(report->session, table->events.items[member])->name);
		json_unsigned(json, "period", table->totals[member * report->plan.sums.words + SUM_PERIOD]);
		json_end_object(json);
	}
	json_end_array(json);
}

struct error *print_report_json(const struct report *report, struct output *output)
{
	static const char *const units[] = {
	    [UNIT_SAMPLE] = "sample", [UNIT_WEIGHTED] = "access", [UNIT_BRANCH] = "branch"};
	const struct report_options *options = &report->options;
	AUTO(strbuf_free) struct strbuf text = {0};
	struct json json = {.out = &text};
	json_document_begin(&json, options->total_cycles ? "blocks" : "report");
	json_recordings(&json, report->session);
	if (!options->total_cycles)
		json_string(&json, "unit", units[options->unit]);
	if (!options->total_cycles && report_has_graphs(report))
		json_string(&json, "call_order", options->graph.caller_first ? "caller" : "callee");
	json_array(&json, "tables");
	vec_each (table, &report->tables) {
		json_new_line(&json);
		json_object(&json, NULL);
		put_events(&json, report, table);
		if (options->total_cycles)
			put_blocks(&json, report, table);
		else
			TRY(print_rows(&json, report, table, output));
		json_end_object(&json);
	}
	json_end_array(&json);
	return json_finish(&json, report->session, report->session->runtime, output);
}

struct error *print_exact_report_json(const struct exact_report *report,
                                      const struct session *session, struct output *output)
{
	AUTO(strbuf_free) struct strbuf text = {0};
	struct json json = {.out = &text};
	json_document_begin(&json, "exact");
	json_recordings(&json, session);
	json_unsigned(&json, "instructions", report->instructions);
	AUTO(table_free) struct table table = exact_report_table(report);
	json_table(&json, "functions", &table);
	return json_finish(&json, session, session->runtime, output);
}

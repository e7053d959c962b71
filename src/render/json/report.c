#include "render/json/report.h"

#include "base/text.h"
#include "view/block_report.h"

enum {
	FLAT_BATCH = 512,
	TREE_BATCH = 4,
};

struct table_writer {
	const struct report *report;
	const struct report_table *table;
	u32_vec rows; /* those of the top level that are shown */
};

/* These are written for every row, whatever the columns are. */
static bool is_basic(const struct measure *measure)
{
	return measure->sum == SUM_SAMPLES || measure->sum == SUM_PERIOD ||
	       measure->sum == SUM_CHILDREN;
}

static void put_measure(struct json *json, const struct measure *measure, double value)
{
	bool is_percent = measure->kind == MEASURE_SHARE || measure->kind == MEASURE_RATE;
	AUTO_FREE char *name = xasprintf("%s%s", measure->name, is_percent ? "_percent" : "");
	json_rounded(json, name, value, 6);
}

/* Returns the last column of the family. */
static const struct column *put_family(const struct table_writer *writer, struct json *json,
                                       const struct report_row *row, size_t member,
                                       const struct column *column)
{
	const struct report *report = writer->report;
	const char *family = column->measure->name;
	AUTO_FREE char *name = xasprintf("%s_percent", family);
	json_object(json, name);
	for (; column <= vec_last(&report->columns) && column->measure && column->measure->family &&
	       text_equal(column->measure->name, family);
	     column++)
		if (report_table_has(writer->table, column))
			json_percent(json, column->measure->header,
			             report_measure(report, row, column->measure, member));
	json_end_object(json);
	return column - 1;
}

static void put_values(const struct table_writer *writer, struct json *json,
                       const struct report_row *row, size_t member)
{
	const struct report *report = writer->report;
	const uint64_t *sums = report_row_sums(report, row, member);
	uint64_t whole = writer->table->totals[member * report->plan.sums.words + SUM_PERIOD];
	json_object(json, NULL);
	json_counts(json, (struct counts){sums[SUM_SAMPLES], sums[SUM_PERIOD]},
	            percent_of(sums[SUM_PERIOD], whole));
	if (report->options.children) {
		json_unsigned(json, "children_period", sums[SUM_CHILDREN]);
		json_percent(json, "children_percent", percent_of(sums[SUM_CHILDREN], whole));
	}
	for (size_t i = 0; i < report->columns.count; i++) {
		const struct column *column = &report->columns.items[i];
		const struct measure *measure = column->measure;
		if (!measure || is_basic(measure) ||
		    (measure->sum == SUM_LATENCY_CHILDREN && !report->options.children))
			continue;
		if (measure->family)
			i = put_family(writer, json, row, member, column) - report->columns.items;
		else
			put_measure(json, measure, report_measure(report, row, measure, member));
	}
	json_end_object(json);
}

static void put_row(const struct table_writer *writer, struct json *json,
                    const struct report_row *row)
{
	const struct report *report = writer->report;
	json_object(json, NULL);
	json_row_keys(json, report, writer->table, row);
	json_array(json, "values");
	for (size_t member = 0; member < writer->table->events.count; member++)
		put_values(writer, json, row, member);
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
	struct table_writer writer = {report, table, rows};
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
		double percent = percent_of(row->block.cycles, blocks.cycles);
		uint64_t average = row->block.cycles / row->block.count;
		if (percent < report->options.percent_limit)
			continue;
		json_new_line(json);
		json_object(json, NULL);
		json_string(json, "function", image_symbol_name(row->image, row->symbol));
		json_string(json, "binary", image_short_name(row->image));
		if (row->block.has_start)
			put_block_end(json, "start", row->image, row->block.start);
		put_block_end(json, "end", row->image, row->block.end);
		json_unsigned(json, "cycles", row->block.cycles);
		json_percent(json, "percent", percent);
		json_unsigned(json, "average_cycles", average);
		json_percent(json, "average_percent", percent_of(average, blocks.average_cycles));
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
	json_array(&json, "functions");
	vec_each (row, &report->rows) {
		json_new_line(&json);
		json_object(&json, NULL);
		json_string(&json, "name", row->symbol ? row->name : NULL);
		json_string(&json, "binary", image_short_name(row->image));
		json_unsigned(&json, "instructions", row->instructions);
		json_percent(&json, "percent", exact_row_share(report, row));
		json_unsigned(&json, "calls", row->calls);
		json_end_object(&json);
	}
	json_end_array(&json);
	return json_finish(&json, session, session->runtime, output);
}

/* The lines of the report browser. */
#include "base/text.h"
#include "commands/report/browser.h"
#include "commands/report/cells.h"
#include "commands/report/text.h"
#include "commands/report/wall_text.h"
#include "tui/table_lines.h"

#include <inttypes.h>

enum {
	INDENT = 3,
	GAP = 2,
	/* A long name far down the list would take room from all those above it. */
	MEASURED_ROWS = 200,
	PERCENT_WIDTH = 7,
};

void measure_columns(struct report_view *self)
{
	const struct report_table *events = shown_table(self);
	table_free(&self->table);
	if (!events)
		return;
	self->table = report_columns_table(self->report, events);
	vec_each (column, &self->table.columns) {
		const struct measure *measure = report_column_of(column)->measure;
		if (!measure)
			continue;
		column->part_width = measure->kind == MEASURE_SHARE ? PERCENT_WIDTH : (int)measure->width;
		column->width = column->parts * (column->part_width + 1) - 1;
	}
	struct id_range rows = {events->rows.first, MIN(events->rows.count, MEASURED_ROWS)};
	table_fit_rows(&self->table, rows.first, rows.first + rows.count, 1, screen_width);
	find_partings(self, rows);
}

static void put_title(const struct report_view *self, const struct report_table *table,
                      struct line *line)
{
	const struct report *report = self->report;
	AUTO(strbuf_free) struct strbuf text = {0};
	uint64_t period = 0;
	for (size_t member = 0; member < table->events.count; member++)
		period += table->totals[member * report->plan.sums.words + SUM_PERIOD];
	report_put_event_names(report, table, &text);
	if (self->stages)
		line_puts(line, LOOK_PLAIN, "(reading call stacks...) ");
	if (report->tables.count > 1)
		line_printf(line, LOOK_PLAIN, "[%td/%zu] ", table - report->tables.items + 1,
		            report->tables.count);
	line_printf(line, LOOK_PLAIN,
	            "Samples: %" PRIu64 " of event%s '%s', Event count (approx.): %" PRIu64,
	            table->samples, table->events.count > 1 ? "s" : "", strbuf_string(&text), period);
}

void put_report_state(const struct report_view *self, line_vec *lines)
{
	const struct report_options *options = &self->report->options;
	AUTO(strbuf_free) struct strbuf text = {0};
	vec_each (zoom, &self->zooms) {
		strbuf_puts(&text, ", only ");
		describe_zoom(zoom, &text);
	}
	/* A zoom takes the place of an option of its kind. */
	struct selection given = self->given;
	const struct selection *zoomed = &self->zoomed;
	given.symbol_text = zoomed->symbol_text ? NULL : given.symbol_text;
	given.comms.entries.count = zoomed->comms.entries.count ? 0 : given.comms.entries.count;
	given.dsos.entries.count = zoomed->dsos.entries.count ? 0 : given.dsos.entries.count;
	given.pids.count = zoomed->pids.count ? 0 : given.pids.count;
	given.tids.count = zoomed->tids.count ? 0 : given.tids.count;
	AUTO(strbuf_free) struct strbuf filters = {0};
	selection_describe(&given, &filters);
	if (filters.size)
		strbuf_printf(&text, ", %s", strbuf_string(&filters));
	if (options->own_code)
		strbuf_puts(&text, ", own code, with the runtime folded into it");
	if (options->relative)
		strbuf_puts(&text, ", shares of what is shown");
	if (options->percent_limit > 0)
		strbuf_printf(&text, ", from %g%% up", options->percent_limit);
	if (options->group_sort_index)
		strbuf_printf(&text, ", by event %" PRIu64, options->group_sort_index);
	if (options->stacks.source != STACK_BEST)
		strbuf_printf(&text, ", %s stacks", stack_source_word(options->stacks.source));
	if (text.size)
		line_printf(vec_add(lines), LOOK_STRUCTURE, "Showing%s", strbuf_string(&text) + 1);
}

/* The keys of a hierarchy share one column. */
static void put_headers(const struct report_view *self, struct line *line)
{
	const char *joint = "";
	line_pad(line, GAP);
	vec_each (column, &self->table.columns) {
		if (column->field == REPORT_KEY && self->report->options.hierarchy) {
			line_printf(line, LOOK_STRONG, "%s%s", joint,
			            column->title + strspn(column->title, " "));
			joint = " / ";
		} else {
			line_put_title(line, column);
		}
	}
}

void put_report_head(struct tui_view *view, line_vec *lines)
{
	const struct report_view *self = report_view_of(view);
	const struct report_table *table = shown_table(self);
	if (table)
		put_title(self, table, vec_add(lines));
	else
		line_puts(vec_add(lines), LOOK_PLAIN, "No samples");
	if (self->live && self->live->describe)
		self->live->describe(self->live->context, vec_add(lines));
	put_report_state(self, lines);
	if (self->outline.start_up.count && !self->outline.shows_start_up)
		line_printf(vec_add(lines), LOOK_FAINT, "%zu %s are hidden; U shows them",
		            self->outline.start_up.count,
		            self->outline.has_passing_frames ? "frames that only pass their time on"
		                                             : "start-up frames");
	const struct wall_summary *waits = self->report->options.wall_summary;
	for (size_t i = 0;
	     waits && !self->zooms.count && !self->hides_headers && i < wall_site_lines(waits); i++) {
		AUTO(strbuf_free) struct strbuf text = {0};
		wall_put_site(waits, i, &text);
		line_puts(vec_add(lines), LOOK_PLAIN, strbuf_string(&text));
	}
	if (table && !self->hides_headers)
		put_headers(self, lines_add_headings(lines));
}

static void put_frame(const struct report_view *self, const struct outline_item *item,
                      struct line *line)
{
	const struct report *report = self->report;
	const struct graph_options *graph = &report->options.graph;
	const struct call_tree *tree = &self->outline.trees.items[item->row];
	AUTO(strbuf_free) struct strbuf text = {0};
	AUTO_VEC u32_vec logical_frames = {0};
	if (!item->frame) {
		struct cell figure = report_node_cell(report, tree, &tree->nodes.items[item->node]);
		line_put_cell(line, figure, 0);
		line_puts(line, figure.look, " ");
	}
	if (graph->layout == GRAPH_FOLDED)
		call_chain_frames(tree, item->node, &logical_frames);
	else
		vec_push(&logical_frames, item->frame_id);
	vec_each (frame_id, &logical_frames) {
		struct image *image = frame_location(&report->logical_frames, *frame_id)->image;
		strbuf_puts(&text, frame_id == logical_frames.items ? "" : ";");
		call_frame_label(&report->keys, graph->node_kind, *frame_id, &text);
		if (self->names_binaries && image)
			strbuf_printf(&text, " (%s)", image_short_name(image));
	}
	if (graph->branch_counts && tree->stats.count && graph->layout <= GRAPH_FRACTAL)
		put_branch_stats(
		    &tree->stats.items[tree->nodes.items[item->node].first_stats + item->frame],
		    report->session->recording.arch, &text);
	line_puts(line, LOOK_PLAIN, strbuf_string(&text));
}

void put_report_item(struct tui_view *view, size_t index, struct line *line)
{
	const struct report_view *self = report_view_of(view);
	const struct outline_item *item = &self->outline.items.items[index];
	line_pad(line, (int)item->depth * INDENT);
	line_printf(line, LOOK_PLAIN, "%c ", item->sign);
	if (item->node != NO_ID) {
		put_frame(self, item, line);
		return;
	}
	int indent = line->width;
	line_put_row(line, &self->table, item->row);
	show_parting(self, item->row, indent, line);
}

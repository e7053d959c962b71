/* A report's columns and rows as text. */
#include "commands/report/text.h"

#include "base/parallel.h"
#include "base/text.h"
#include "commands/report/blocks.h"
#include "commands/report/cells.h"
#include "table/text.h"

#include <inttypes.h>

enum {
	ROW_BATCH = 512,
	FETCH_STEP = 6,
	HIERARCHY_STEP = 3,
	ADDRESS_WIDTH = 16,
};

struct sheet {
	const struct report *report;
	const struct report_table *events;
	const struct report_style *style;
	const bool *has_unnamed; /* by the report's column */
	struct table table;
	struct arena arena;
	u32_vec rows;         /* in the order of printing */
	u32_vec batch_starts; /* in `rows`, and their count */
};

/*
 * Sorted rows lie all over memory, so what the next ones point to is fetched ahead in two steps.
 * GCC drops a call of a function that only prefetches.
 */
static inline __attribute__((always_inline)) void fetch_ahead(const struct report *report,
                                                              size_t id)
{
	if (id + 2 * FETCH_STEP >= report->rows.count)
		return;
	const struct report_row *near = &report->rows.items[id + FETCH_STEP], *far = near + FETCH_STEP;
	__builtin_prefetch(far->texts);
	__builtin_prefetch(report_row_data(report, far));
	__builtin_prefetch(&report_row_data(report, far)->sums);
	for (size_t key = 0; key < report->plan.keys.count; key++)
		__builtin_prefetch(near->texts[key]);
	__builtin_prefetch(report_row_data(report, near)->sums);

	/* The width of a data symbol needs the row's bucket, and then that bucket's location. */
	const struct profile *profile = report->keys.profile;
	if (profile->dimensions & BIT(DIM_DATA_LOCATION)) {
		const uint64_t *words =
		    profile->buckets + report_row_subject(report, near).bucket * profile->bucket_words;
		__builtin_prefetch(words);
		__builtin_prefetch(words + profile->bucket_words - 1);
		size_t sooner = report_row_subject(report, near - FETCH_STEP / 2).bucket;
		__builtin_prefetch(bucket_location(profile, sooner, DIM_DATA_LOCATION));
	}
}

static struct cell without_indent(struct cell cell)
{
	size_t indent = strspn(cell.text, " ");
	cell.least_width = indent ? strlen(cell.text) : 0;
	cell.text += indent;
	return cell;
}

static uint16_t room_for_offset(const struct report *report, size_t id, const struct sort_key *key)
{
	const struct report_row *row = &report->rows.items[id];
	struct subject subject = report_row_subject(report, row);
	uint64_t address;
	struct location named =
	    key->type == KEY_TYPE_DATA
	        ? key_data(&report->keys, key, subject, &address)
	        : *frame_location(&report->logical_frames, key_frame(&report->keys, key, subject));
	size_t name = named.symbol ? strlen(image_symbol_name(named.image, named.symbol)) : 0;
	return MIN(name + key->least_width, UINT16_MAX);
}

/* perf's text has its own precision for some figures, and leaves room for any offset in a name. */
static struct cell text_cell(const struct cell_request *request)
{
	const struct report *report = request->model;
	const struct column *column = report_column_of(request->column);
	struct cell cell = report_cell(request);
	if (column->key) {
		if (!column->key_index)
			fetch_ahead(report, request->row);
		if (cell.text && report->options.hierarchy)
			cell = without_indent(cell);
		if (cell.text && column->key->traits & KEY_ROOM_FOR_OFFSET)
			cell.least_width = room_for_offset(report, request->row, column->key);
	} else if (cell.type == CELL_UNKNOWN) {
		cell.look = LOOK_PLAIN;
	} else if (column->measure->family) {
		cell = cell_percent(cell.real, 1);
	} else if (column->measure->like_key && cell.type == CELL_REAL) {
		cell = cell_count((uint64_t)cell.real);
	}
	return cell;
}

static void list_shown_rows(struct sheet *sheet, struct id_range range)
{
	size_t limit = sheet->style->row_limit ?: SIZE_MAX;
	for (uint32_t id = range.first; id < range.first + range.count; id++) {
		const struct report_row *row = &sheet->report->rows.items[id];
		if (sheet->rows.count < limit && report_row_reaches_limit(sheet->report, row)) {
			vec_push(&sheet->rows, id);
			list_shown_rows(sheet, row->children);
		}
	}
}

/* Finds, by table and then by column, whether the key's frame has no symbol in any row. */
static bool *find_unnamed(const struct report *report)
{
	bool *has_unnamed = NEW_ARRAY(bool, report->tables.count * report->columns.count);
	const struct row_set *leaves = vec_last(&report->levels);
	for (size_t index = 0; index < report->columns.count; index++) {
		const struct sort_key *key = report->columns.items[index].key;
		if (!key || !(key->traits & KEY_BY_IMAGE))
			continue;
		vec_each (row, &leaves->rows) {
			bool *found = &has_unnamed[row->table * report->columns.count + index];
			*found =
			    *found || !frame_location(&report->logical_frames,
			                              key_frame(&report->keys, key, row_subject(leaves, row)))
			                   ->symbol;
		}
	}
	return has_unnamed;
}

/* perf leaves room for an address in the column of binaries if any sample has no symbol. */
static bool leaves_room_for_address(const struct sheet *sheet, const struct column *column)
{
	return sheet->has_unnamed[column - sheet->report->columns.items] && !sheet->style->separator &&
	       !sheet->style->widths.count && !sheet->report->options.selection->dsos.entries.count;
}

static bool is_figure(const struct table_column *column)
{
	return column->flags & COLUMN_SPACED;
}

static void lay_out_key(const struct sheet *sheet, struct table_column *column)
{
	const struct sort_key *key = report_column_of(column)->key;
	column->width =
	    leaves_room_for_address(sheet, report_column_of(column)) ? ADDRESS_WIDTH : key->least_width;
	if (key->dimension == DIM_TIME && sheet->report->options.keys.nanoseconds)
		column->width += 4;
	if (key->traits & KEY_FIXED_WIDTH)
		column->flags &= ~COLUMN_FITS;
	if (key->field)
		column->flags &= ~COLUMN_TITLE_LEFT;
	if (!(key->traits & (KEY_RAGGED | KEY_RIGHT_ALIGNED)))
		column->flags |= COLUMN_PADS_LINE;
	if (sheet->report->options.hierarchy)
		column->flags |= COLUMN_LEFT;
}

static void lay_out_measure(struct sheet *sheet, struct table_column *column)
{
	const struct measure *measure = report_column_of(column)->measure;
	column->width = measure->width;
	column->flags =
	    measure->like_key ? COLUMN_LEFT | COLUMN_TITLE_LEFT | COLUMN_PADS_LINE : COLUMN_SPACED;
	if (!measure->family)
		return;
	const struct measure *before =
	    column == sheet->table.columns.items ? NULL : report_column_of(column - 1)->measure;
	column->upper = measure->family;
	if (sheet->style->separator || !before || !before->family ||
	    !text_equal(before->family, measure->family))
		return;
	column->flags |= COLUMN_CONTINUES | COLUMN_NO_GAP;
	column[-1].upper = arena_printf(&sheet->arena, " %s ", measure->family);
}

static void apply_given_width(const struct sheet *sheet, struct table_column *column)
{
	const struct report *report = sheet->report;
	const struct measure *measure = report_column_of(column)->measure;
	size_t index = report_column_of(column) - report->columns.items;
	int given = index < sheet->style->widths.count ? sheet->style->widths.items[index] : 0;
	if (given)
		column->width = measure ? MAX(given, (int)strlen(column->title)) : given;
	if (given && !measure)
		column->flags |= COLUMN_CLIPS;
	if (!measure || measure->like_key)
		return;
	column->part_width = sheet->style->separator ? 0 : column->width;
	if (report->options.selection->grouping != GROUPS_NONE)
		column->width = MAX(column->width, column->parts * (int)measure->width);
}

static void lay_out(struct sheet *sheet)
{
	const struct report *report = sheet->report;
	struct table *table = &sheet->table;
	*table = report_columns_table(report, sheet->events);
	table->get = text_cell;
	size_t kept = 0;
	vec_each (column, &table->columns)
		if (!report_column_of(column)->elided)
			table->columns.items[kept++] = *column;
	table->columns.count = kept;
	vec_each (column, &table->columns) {
		if (column->field == REPORT_KEY)
			lay_out_key(sheet, column);
		else
			lay_out_measure(sheet, column);
	}
	/* Every row widens the columns, as in perf, also one that is not shown. */
	for (size_t first = sheet->events->rows.first, end = first + sheet->events->rows.count;;) {
		table_fit_rows(table, first, end, report->session->runtime->threads, NULL);
		if (first == end || !report->rows.items[first].children.count)
			break;
		struct id_range last = report->rows.items[end - 1].children;
		first = report->rows.items[first].children.first;
		end = last.first + last.count;
	}
	vec_each (column, &table->columns)
		apply_given_width(sheet, column);
	list_shown_rows(sheet, sheet->events->rows);
}

static bool in_level(const struct table_column *column, const struct sheet *sheet, size_t level)
{
	if (column->field == REPORT_KEY)
		return level == report_column_of(column)->level;
	return !is_figure(column) && level == sheet->report->levels.count - 1;
}

static int hierarchy_indent(const struct sheet *sheet)
{
	return sheet->style->separator ? 0 : (sheet->report->levels.count - 1) * HIERARCHY_STEP;
}

static void put_nested_row(const struct sheet *sheet, struct table_text *writer, size_t id)
{
	const struct report_row *row = &sheet->report->rows.items[id];
	struct strbuf *text = writer->out;
	int figures_width = 2;
	strbuf_repeat(text, ' ', (ptrdiff_t)row->level * HIERARCHY_STEP);
	vec_each (column, &sheet->table.columns) {
		if (!is_figure(column))
			continue;
		strbuf_puts(text, figures_width > 2 || !writer->separator ? table_gap(writer) : "");
		table_put_cell(writer, column, id, column == vec_last(&sheet->table.columns));
		figures_width += column->width + 2;
	}
	strbuf_repeat(text, ' ', hierarchy_indent(sheet));
	vec_each (column, &sheet->table.columns) {
		if (in_level(column, sheet, row->level)) {
			strbuf_puts(text, table_gap(writer));
			table_put_cell(writer, column, id, true);
		}
	}
	strbuf_putc(text, '\n');
	bool any_shown = !row->children.count;
	for (uint32_t i = 0; i < row->children.count && !any_shown; i++)
		any_shown = report_row_reaches_limit(sheet->report,
		                                     &sheet->report->rows.items[row->children.first + i]);
	if (!any_shown) {
		int indent = sheet->style->separator
		                 ? 0
		                 : hierarchy_indent(sheet) + (row->level + 1) * HIERARCHY_STEP;
		strbuf_printf(text, "%*sno entry >= %.2f%%\n", indent + figures_width, "",
		              sheet->report->options.percent_limit);
	}
}

static void put_nested_headings(const struct sheet *sheet, const char *gap, struct strbuf *text)
{
	AUTO(strbuf_free) struct strbuf rule = {0};
	strbuf_printf(text, "# %*s", hierarchy_indent(sheet), "");
	strbuf_repeat(&rule, '.', hierarchy_indent(sheet));
	const char *joint = "";
	vec_each (column, &sheet->table.columns) {
		if (!is_figure(column))
			continue;
		strbuf_printf(text, "%*s%s", column->width, column->title, gap);
		strbuf_puts(&rule, joint);
		strbuf_repeat(&rule, '.', column->width);
		joint = sheet->style->separator ? gap : "..";
	}
	size_t start = text->size, widest = 0;
	for (size_t level = 0; level < sheet->report->levels.count; level++) {
		size_t width = level * HIERARCHY_STEP;
		joint = level ? " / " : "";
		vec_each (column, &sheet->table.columns) {
			if (!in_level(column, sheet, level))
				continue;
			strbuf_printf(text, "%s%s", joint, column->title + strspn(column->title, " "));
			width += column->width + (*joint == '+');
			joint = "+";
		}
		widest = MAX(widest, width);
	}
	strbuf_puts(&rule, gap);
	strbuf_repeat(&rule, '.', MAX(widest, text->size - start));
	strbuf_printf(text, "\n# %s\n#\n", strbuf_string(&rule));
}

static struct error *put_batch(void *context, unsigned worker, size_t batch, struct strbuf *text)
{
	(void)worker;
	const struct sheet *sheet = context;
	const struct report *report = sheet->report;
	AUTO(table_text_free) struct table_text writer =
	    report_writer(&sheet->table, sheet->style, text);
	for (size_t i = sheet->batch_starts.items[batch]; i < sheet->batch_starts.items[batch + 1];
	     i++) {
		const struct report_row *row = &report->rows.items[sheet->rows.items[i]];
		if (report->options.hierarchy)
			put_nested_row(sheet, &writer, sheet->rows.items[i]);
		else
			table_put_row(&writer, sheet->rows.items[i]);
		if (report_row_has_tree(report, row))
			report_put_graph(report, row, sheet->style, text);
	}
	return NULL;
}

static void sheet_free(struct sheet *sheet)
{
	table_free(&sheet->table);
	arena_free(&sheet->arena);
	vec_free(&sheet->rows);
	vec_free(&sheet->batch_starts);
}

static struct error *print_table(const struct report *report, const struct report_table *table,
                                 const struct report_style *style, const bool *has_unnamed,
                                 struct strbuf *text, struct output *output)
{
	AUTO(sheet_free) struct sheet sheet = {report, table, style, .has_unnamed = has_unnamed};
	struct table_text writer = report_writer(&sheet.table, style, text);
	lay_out(&sheet);
	if (!style->quiet) {
		report_put_title(report, table, style, text);
		if (report->options.hierarchy)
			put_nested_headings(&sheet, table_gap(&writer), text);
		else
			table_put_heading(&writer);
	}
	TRY(output_write(output, text));
	/* A row with a call tree is work enough for a batch of its own. */
	for (size_t i = 0, weight = ROW_BATCH; i < sheet.rows.count; i++) {
		if (weight >= ROW_BATCH) {
			vec_push(&sheet.batch_starts, i);
			weight = 0;
		}
		weight +=
		    report_row_has_tree(report, &report->rows.items[sheet.rows.items[i]]) ? ROW_BATCH : 1;
	}
	vec_push(&sheet.batch_starts, sheet.rows.count);
	strbuf_puts(text, "\n\n");
	return parallel_print(report->session->runtime->threads, sheet.batch_starts.count - 1,
	                      put_batch, &sheet, output);
}

struct error *report_print_tables(const struct report *report, const struct report_style *style,
                                  struct output *output)
{
	AUTO(strbuf_free) struct strbuf text = {0};
	AUTO_FREE bool *has_unnamed = find_unnamed(report);
	for (size_t i = 0; i < report->tables.count; i++)
		TRY(print_table(report, &report->tables.items[i], style,
		                has_unnamed + i * report->columns.count, &text, output));
	return output_write(output, &text);
}

struct error *report_print(const struct report *report, const struct report_style *style,
                           struct output *output)
{
	AUTO(strbuf_free) struct strbuf text = {0};
	report_put_opening(report, style, &text);
	TRY(output_write(output, &text));
	TRY(report_print_tables(report, style, output));
	report_put_closing(report, style, &text);
	return output_write(output, &text);
}

struct error *report_print_blocks(const struct report *report, const struct report_style *style,
                                  struct output *output)
{
	AUTO(strbuf_free) struct strbuf text = {0};
	report_put_opening(report, style, &text);
	vec_each (table, &report->tables) {
		AUTO(block_table_free) struct block_table blocks;
		block_table_build(&blocks, report, table);
		AUTO(table_text_free) struct table_text writer = report_writer(&blocks.table, style, &text);
		if (!style->quiet) {
			report_put_title(report, table, style, &text);
			table_put_heading(&writer);
		}
		table_put_rows(&writer);
	}
	report_put_closing(report, style, &text);
	return output_write(output, &text);
}

struct error *exact_report_print(const struct exact_report *report,
                                 const struct report_style *style, struct output *output)
{
	AUTO(strbuf_free) struct strbuf text = {0};
	AUTO(table_free) struct table table = exact_report_table(report);
	AUTO(table_text_free) struct table_text writer = {&table, &text, style->separator, style->color,
	                                                  .colors_only_values = true};
	if (!style->separator)
		table_fit(&table);
	if (!style->quiet) {
		strbuf_printf(&text, "# Instructions: %" PRIu64 " (exact)\n#\n# ", report->instructions);
		table_put_titles(&writer, TITLES_MAIN);
		strbuf_puts(&text, "\n#\n");
	}
	table_put_rows(&writer);
	return output_write(output, &text);
}

/* A report's columns and rows as text. */
#include "render/report_text.h"

#include "base/parallel.h"
#include "base/text.h"
#include "render/colors.h"

enum {
	ROW_BATCH = 512,
	FETCH_STEP = 4,
	HIERARCHY_STEP = 3,
	ADDRESS_WIDTH = 16,
};

struct laid_column {
	const struct column *column;
	int width;
	int cell_width; /* of a measure: of each event's figure */
	bool clips;
};

struct sheet {
	const struct report *report;
	const struct report_table *table;
	const struct report_style *style;
	const char *gap;
	VEC(struct laid_column) columns;
	pthread_mutex_t widths_lock;
	u32_vec rows;         /* in the order of printing */
	u32_vec batch_starts; /* in `rows`, and their count */
};

void put_percent(struct strbuf *text, double percent, const char *margin, int width, bool color)
{
	const char *escape = color ? percent_color(percent) : NULL;
	strbuf_puts(text, escape ? escape : "");
	strbuf_puts(text, margin);
	strbuf_two_decimals(text, percent, width);
	strbuf_puts(text, escape ? "%\033[m" : "%");
}

/* Sorted rows lie all over memory, so what the next ones point to is fetched ahead in two steps. */
static void fetch_ahead(const struct report *report, size_t id)
{
	if (id + 2 * FETCH_STEP >= report->rows.count)
		return;
	const struct report_row *near = &report->rows.items[id + FETCH_STEP], *far = near + FETCH_STEP;
	__builtin_prefetch(far->texts);
	__builtin_prefetch((const char *)far->texts + 64);
	__builtin_prefetch(&report_row_data(report, far)->sums);
	__builtin_prefetch(report_row_data(report, near)->sums);
}

/* Every row widens the columns, as in perf, also one that is not shown. */
static void widen_for(const struct sheet *sheet, struct id_range range, int *widths,
                      struct strbuf *scratch)
{
	for (uint32_t id = range.first; id < range.first + range.count; id++) {
		const struct report_row *row = &sheet->report->rows.items[id];
		fetch_ahead(sheet->report, id);
		for (size_t i = 0; i < sheet->columns.count; i++) {
			const struct column *column = sheet->columns.items[i].column;
			const char *cell = column->key ? row->texts[column->key_index] : NULL;
			if (!cell || column->key->traits & KEY_FIXED_WIDTH)
				continue;
			scratch->size = 0;
			strbuf_puts_visible(scratch, cell);
			widths[i] = MAX(widths[i], (int)scratch->size);
			if (column->key->traits & KEY_ROOM_FOR_OFFSET && cell[4] != '0')
				widths[i] =
				    MAX(widths[i], (int)(strcspn(cell + 4, "+") + column->key->least_width));
		}
		widen_for(sheet, row->children, widths, scratch);
	}
}

static void widen_for_batch(void *context, unsigned worker, size_t batch)
{
	(void)worker;
	struct sheet *sheet = context;
	struct id_range rows = sheet->table->rows;
	uint32_t skipped = batch * ROW_BATCH;
	AUTO_FREE int *widths = NEW_ARRAY(int, sheet->columns.count);
	AUTO(strbuf_free) struct strbuf scratch = {0};
	widen_for(sheet, (struct id_range){rows.first + skipped, MIN(rows.count - skipped, ROW_BATCH)},
	          widths, &scratch);
	LOCK_SCOPE(&sheet->widths_lock);
	for (size_t i = 0; i < sheet->columns.count; i++)
		sheet->columns.items[i].width = MAX(sheet->columns.items[i].width, widths[i]);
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

/* perf leaves room for an address in the column of binaries if any sample has no symbol. */
static bool leaves_room_for_address(const struct sheet *sheet, const struct sort_key *key)
{
	if (!(key->traits & KEY_BY_IMAGE) || sheet->style->separator || sheet->style->widths.count ||
	    sheet->report->options.filter->dsos.entries.count)
		return false;
	const struct row_set *leaves = vec_last(&sheet->report->levels);
	vec_each (row, &leaves->rows) {
		uint32_t place = key_place(&sheet->report->keys, key, row_subject(leaves, row));
		if (&sheet->report->tables.items[row->table] == sheet->table &&
		    !place_location(&sheet->report->places, place)->symbol)
			return true;
	}
	return false;
}

static void lay_out(struct sheet *sheet)
{
	const struct report *report = sheet->report;
	vec_each (column, &report->columns) {
		if (column->elided || !report_table_has(sheet->table, column))
			continue;
		int least = column->key ? column->key->least_width : column->measure->width;
		if (column->key && leaves_room_for_address(sheet, column->key))
			least = ADDRESS_WIDTH;
		if (column->key && column->key->dimension == DIM_TIME && report->options.keys.nanoseconds)
			least += 4;
		int width = MAX(least, (int)strlen(column->header));
		vec_push(&sheet->columns, (struct laid_column){column, width, width, false});
	}
	parallel_each(report->session->runtime->threads,
	              (sheet->table->rows.count + ROW_BATCH - 1) / ROW_BATCH, widen_for_batch, sheet);
	list_shown_rows(sheet, sheet->table->rows);
	vec_each (laid, &sheet->columns) {
		size_t index = laid->column - report->columns.items;
		int given = index < sheet->style->widths.count ? sheet->style->widths.items[index] : 0;
		const struct measure *measure = laid->column->measure;
		laid->clips = given;
		if (given)
			laid->width = laid->cell_width =
			    measure ? MAX(given, (int)strlen(laid->column->header)) : given;
		if (measure && !measure->like_key && report->options.grouping != GROUPS_NONE)
			laid->width = MAX(laid->width, (int)(sheet->table->events.count * measure->width));
	}
}

static bool is_figure(const struct laid_column *laid)
{
	return laid->column->measure && !laid->column->measure->like_key;
}

static const char *family_of(const struct laid_column *laid)
{
	return laid->column->measure ? laid->column->measure->family : NULL;
}

/* The columns of one family have no gaps between them. */
static bool continues_family(const struct sheet *sheet, const struct laid_column *laid)
{
	return !sheet->style->separator && laid != sheet->columns.items && family_of(laid) &&
	       family_of(laid - 1) && text_equal(family_of(laid), family_of(laid - 1));
}

static const char *gap_before(const struct sheet *sheet, const struct laid_column *laid)
{
	return laid == sheet->columns.items || continues_family(sheet, laid) ? "" : sheet->gap;
}

static void put_aligned(struct strbuf *text, const char *cell, int width, bool right)
{
	strbuf_printf(text, right ? "%*.*s" : "%-*.*s", width, width, cell);
}

static void put_figures(const struct sheet *sheet, const struct laid_column *laid,
                        const struct report_row *row, struct strbuf *text)
{
	const struct report *report = sheet->report;
	const struct measure *measure = laid->column->measure;
	int width = sheet->style->separator ? 0 : laid->cell_width - 1;
	size_t start = text->size, escapes = 0;
	for (size_t member = 0; member < sheet->table->events.count; member++) {
		double value = report_measure(report, row, measure, member);
		if ((measure->sum == SUM_CHILDREN || measure->sum == SUM_LATENCY_CHILDREN) &&
		    !report->options.children) {
			strbuf_printf(text, " %*s", width, "N/A");
		} else if (measure->family) {
			strbuf_printf(text, " %*.1f%%", MAX(width - 1, 0), value);
		} else if (measure->kind == MEASURE_SHARE) {
			put_percent(text, value, " ", width - 1, sheet->style->color);
			escapes += sheet->style->color && percent_color(value)
			               ? strlen(percent_color(value)) + strlen("\033[m")
			               : 0;
		} else if (measure->kind == MEASURE_COUNT) {
			strbuf_putc(text, ' ');
			strbuf_decimal(
			    text, report_row_sums(report, row, member)[report->plan.sums.word[measure->sum]],
			    width, ' ');
		} else {
			strbuf_printf(text, " %*.1f", width, value);
		}
	}
	if (laid != vec_last(&sheet->columns))
		strbuf_repeat(text, ' ', laid->width - (ptrdiff_t)(text->size - start - escapes));
}

static void put_key_text(const struct sheet *sheet, const struct laid_column *laid,
                         const char *cell, struct strbuf *text)
{
	size_t start = text->size;
	strbuf_puts_visible(text, cell);
	if (laid->clips && text->size - start > (size_t)laid->width) {
		text->size = start + laid->width;
		while (text->size > start && (text->data[text->size] & 0xc0) == 0x80)
			text->size--;
	}
	strbuf_hide_separator(text, start, sheet->style->separator);
}

static void put_key(const struct sheet *sheet, const struct laid_column *laid,
                    const struct report_row *row, bool last, struct strbuf *text)
{
	const struct column *column = laid->column;
	size_t start = text->size;
	if (column->measure) {
		double value = report_measure(sheet->report, row, column->measure, 0);
		if (column->measure->kind == MEASURE_RATE)
			strbuf_printf(text, "%.1f%%", value);
		else
			strbuf_decimal(text, (uint64_t)value, 0, ' ');
	} else {
		const char *cell = row->texts[column->key_index];
		if (sheet->report->options.hierarchy)
			cell += strspn(cell, " ");
		else if (column->key->traits & KEY_RIGHT_ALIGNED)
			strbuf_repeat(text, ' ', laid->width - (ptrdiff_t)strlen(cell));
		put_key_text(sheet, laid, cell, text);
	}
	bool ragged = column->key && column->key->traits & (KEY_RAGGED | KEY_RIGHT_ALIGNED);
	if (!last || !ragged)
		strbuf_repeat(text, ' ', laid->width - (ptrdiff_t)(text->size - start));
}

static void put_flat_row(const struct sheet *sheet, const struct report_row *row,
                         struct strbuf *text)
{
	vec_each (laid, &sheet->columns) {
		if ((laid != sheet->columns.items || !sheet->style->separator) &&
		    !continues_family(sheet, laid))
			strbuf_puts(text, sheet->gap);
		if (is_figure(laid))
			put_figures(sheet, laid, row, text);
		else
			put_key(sheet, laid, row, laid == vec_last(&sheet->columns), text);
	}
	strbuf_putc(text, '\n');
}

static bool in_level(const struct laid_column *laid, const struct sheet *sheet, size_t level)
{
	if (is_figure(laid))
		return false;
	return level == (laid->column->key ? laid->column->level : sheet->report->levels.count - 1);
}

static int hierarchy_indent(const struct sheet *sheet)
{
	return sheet->style->separator ? 0 : (sheet->report->levels.count - 1) * HIERARCHY_STEP;
}

static void put_nested_row(const struct sheet *sheet, const struct report_row *row,
                           struct strbuf *text)
{
	int figures_width = 2;
	strbuf_repeat(text, ' ', (ptrdiff_t)row->level * HIERARCHY_STEP);
	vec_each (laid, &sheet->columns) {
		if (!is_figure(laid))
			continue;
		strbuf_puts(text, figures_width > 2 || !sheet->style->separator ? sheet->gap : "");
		put_figures(sheet, laid, row, text);
		figures_width += laid->width + 2;
	}
	strbuf_repeat(text, ' ', hierarchy_indent(sheet));
	vec_each (laid, &sheet->columns) {
		if (in_level(laid, sheet, row->level)) {
			strbuf_puts(text, sheet->gap);
			put_key(sheet, laid, row, true, text);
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

static void put_family_headings(const struct sheet *sheet, struct strbuf *text)
{
	size_t start = text->size;
	bool any = false;
	strbuf_puts(text, "# ");
	vec_each (laid, &sheet->columns) {
		const char *name = family_of(laid) ? family_of(laid) : "";
		int width = laid->width, parts = 1;
		strbuf_puts(text, gap_before(sheet, laid));
		for (; laid != vec_last(&sheet->columns) && continues_family(sheet, laid + 1); parts++)
			width += (++laid)->width;
		int dashes = parts > 1 ? width - (int)strlen(name) - 2 : 0;
		strbuf_repeat(text, '-', dashes / 2);
		strbuf_printf(text, parts > 1 ? " %*s " : "%*s", parts > 1 ? 0 : width, name);
		strbuf_repeat(text, '-', dashes - dashes / 2);
		any |= name[0];
	}
	strbuf_putc(text, '\n');
	text->size = any ? text->size : start;
}

static void put_flat_headings(const struct sheet *sheet, struct strbuf *text)
{
	put_family_headings(sheet, text);
	strbuf_puts(text, "# ");
	vec_each (laid, &sheet->columns) {
		strbuf_puts(text, gap_before(sheet, laid));
		put_aligned(text, laid->column->header, laid->width,
		            is_figure(laid) || (laid->column->key && laid->column->key->field));
	}
	strbuf_putc(text, '\n');
	if (sheet->style->separator)
		return;
	strbuf_puts(text, "# ");
	vec_each (laid, &sheet->columns) {
		strbuf_puts(text, gap_before(sheet, laid));
		strbuf_repeat(text, '.', laid->width);
	}
	strbuf_puts(text, "\n#\n");
}

static void put_nested_headings(const struct sheet *sheet, struct strbuf *text)
{
	AUTO(strbuf_free) struct strbuf rule = {0};
	strbuf_printf(text, "# %*s", hierarchy_indent(sheet), "");
	strbuf_repeat(&rule, '.', hierarchy_indent(sheet));
	const char *joint = "";
	vec_each (laid, &sheet->columns) {
		if (!is_figure(laid))
			continue;
		put_aligned(text, laid->column->header, laid->width, true);
		strbuf_puts(text, sheet->gap);
		strbuf_puts(&rule, joint);
		strbuf_repeat(&rule, '.', laid->width);
		joint = sheet->style->separator ? sheet->gap : "..";
	}
	size_t start = text->size, widest = 0;
	for (size_t level = 0; level < sheet->report->levels.count; level++) {
		size_t width = level * HIERARCHY_STEP;
		joint = level ? " / " : "";
		vec_each (laid, &sheet->columns) {
			if (!in_level(laid, sheet, level))
				continue;
			strbuf_printf(text, "%s%s", joint,
			              laid->column->header + strspn(laid->column->header, " "));
			width += laid->width + (*joint == '+');
			joint = "+";
		}
		widest = MAX(widest, width);
	}
	strbuf_puts(&rule, sheet->gap);
	strbuf_repeat(&rule, '.', MAX(widest, text->size - start));
	strbuf_printf(text, "\n# %s\n#\n", strbuf_string(&rule));
}

static struct error *put_batch(void *context, unsigned worker, size_t batch, struct strbuf *text)
{
	(void)worker;
	const struct sheet *sheet = context;
	const struct report *report = sheet->report;
	for (size_t i = sheet->batch_starts.items[batch]; i < sheet->batch_starts.items[batch + 1];
	     i++) {
		const struct report_row *row = &report->rows.items[sheet->rows.items[i]];
		fetch_ahead(report, sheet->rows.items[i]);
		(report->options.hierarchy ? put_nested_row : put_flat_row)(sheet, row, text);
		if (report_row_has_tree(report, row))
			report_put_graph(report, row, sheet->style, text);
	}
	return NULL;
}

static void sheet_free(struct sheet *sheet)
{
	vec_free(&sheet->columns);
	vec_free(&sheet->rows);
	vec_free(&sheet->batch_starts);
}

static struct error *print_table(const struct report *report, const struct report_table *table,
                                 const struct report_style *style, struct strbuf *text,
                                 struct output *output)
{
	AUTO(sheet_free) struct sheet sheet = {.report = report,
	                                       .table = table,
	                                       .style = style,
	                                       .gap = style->separator ? style->separator : "  "};
	lay_out(&sheet);
	if (!style->quiet) {
		report_put_title(report, table, style, text);
		(report->options.hierarchy ? put_nested_headings : put_flat_headings)(&sheet, text);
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
	vec_each (table, &report->tables)
		TRY(print_table(report, table, style, &text, output));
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

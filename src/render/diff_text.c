#include "render/diff_text.h"

#include "base/text.h"
#include "render/change_words.h"
#include "render/colors.h"

#include <inttypes.h>
#include <math.h>

enum field {
	FIELD_BASELINE,
	FIELD_BASE_PERIOD,
	FIELD_COMPUTED,
	FIELD_FORMULA,
	FIELD_PERIOD,
	FIELD_BEFORE,
	FIELD_CHANGE,
	FIELD_MARGIN,
	FIELD_RELATIVE,
	FIELD_VERDICT,
	FIELD_KEY,
};

struct title {
	const char *text;
	int width;
};

static const struct title field_titles[FIELD_KEY] = {
    [FIELD_BASELINE] = {"Baseline", 0}, [FIELD_BASE_PERIOD] = {"Base period", 14},
    [FIELD_FORMULA] = {"Formula", 70},  [FIELD_PERIOD] = {"Period", 14},
    [FIELD_BEFORE] = {"Before", 7},     [FIELD_CHANGE] = {"Change", 8},
    [FIELD_MARGIN] = {"+-95%", 7},      [FIELD_RELATIVE] = {"Relative", 0},
    [FIELD_VERDICT] = {"Verdict", 0},
};

static const struct title method_titles[] = {
    [METHOD_DELTA_ABS] = {"Delta Abs", 7},
    [METHOD_DELTA] = {"Delta", 7},
    [METHOD_RATIO] = {"Ratio", 14},
    [METHOD_WEIGHTED] = {"Weighted diff", 14},
};

struct diff_column {
	enum field field;
	size_t index; /* of the side, or of the key */
	const char *title;
	int width;
};

struct sheet {
	const struct diff *diff;
	const struct diff_table *table;
	const struct diff_style *style;
	VEC(struct diff_column) columns;
	struct arena arena;
	struct strbuf cell;
};

static void sheet_free(struct sheet *sheet)
{
	vec_free(&sheet->columns);
	arena_free(&sheet->arena);
	strbuf_free(&sheet->cell);
}

/* Exact for a single run. */
static uint64_t mean_period(struct runs runs)
{
	uint64_t sum = runs_sum(runs).counts.period;
	return sum / runs.count + (sum % runs.count * 2 >= runs.count);
}

static void put_formula(const struct sheet *sheet, const struct diff_row *row, size_t side,
                        struct strbuf *cell)
{
	const struct diff *diff = sheet->diff;
	const struct diff_compute *compute = &diff->options.compute;
	uint64_t before = mean_period(diff_row_runs(diff, sheet->table, row, 0)),
	         after = mean_period(diff_row_runs(diff, sheet->table, row, side));
	if (compute->method == METHOD_RATIO)
		strbuf_printf(cell, "%" PRIu64 " / %" PRIu64, after, before);
	else if (compute->method == METHOD_WEIGHTED)
		strbuf_printf(cell, "(%" PRIu64 " * %" PRId64 ") - (%" PRIu64 " * %" PRId64 ")", after,
		              compute->weights[1], before, compute->weights[0]);
	else
		strbuf_printf(cell, "(%" PRIu64 " * 100 / %" PRIu64 ") - (%" PRIu64 " * 100 / %" PRIu64 ")",
		              after, mean_period(diff_whole(diff, sheet->table, side)), before,
		              mean_period(diff_whole(diff, sheet->table, 0)));
}

static void put_computed(const struct sheet *sheet, const struct diff_row *row, size_t side,
                         struct strbuf *cell)
{
	enum diff_method method = sheet->diff->options.compute.method;
	double value = diff_computed(sheet->diff, sheet->table, row, side);
	int width = method_titles[method].width;
	if (isnan(value))
		strbuf_puts(cell, "N/A");
	else if (method == METHOD_RATIO)
		strbuf_printf(cell, "%*.6f", width, value);
	else if (method == METHOD_WEIGHTED)
		strbuf_printf(cell, "%*.0f", width, value);
	else
		strbuf_printf(cell, "%+.2f%%", value);
}

static void put_key(const struct diff *diff, const struct diff_row *row, size_t key,
                    struct strbuf *cell)
{
	if (key_is_function(diff->keys.items[key].key))
		strbuf_printf(cell, "[%c] ", mode_letter(row->mode));
	strbuf_puts_visible(cell, row->texts[key]);
}

/* Programs get plain numbers. */
static void put_amount(struct sheet *sheet, double amount, bool sign)
{
	if (sheet->style->separator)
		strbuf_printf(&sheet->cell, "%.0f", amount);
	else
		put_cost(&sheet->cell, amount, sheet->table->event->cost, sign);
}

/* Returns the cell's colour, or NULL. */
static const char *fill_cell(struct sheet *sheet, const struct diff_column *column,
                             const struct diff_row *row)
{
	const struct diff *diff = sheet->diff;
	struct strbuf *cell = &sheet->cell;
	cell->size = 0;
	if (column->field == FIELD_KEY) {
		put_key(diff, row, column->index, cell);
		return NULL;
	}
	size_t side = column->index;
	const struct change *change = &row->comparisons[side].change;
	struct runs runs = diff_row_runs(diff, sheet->table, row, side);
	if (column->field < FIELD_BEFORE && column->field != FIELD_BASE_PERIOD &&
	    !diff_row_is_on(diff, sheet->table, row, side))
		return NULL;
	switch (column->field) {
	case FIELD_BASELINE:
		strbuf_two_decimals(cell, diff_share(diff, sheet->table, row, 0), 0);
		strbuf_puts(cell, sheet->style->separator ? "" : "%");
		return sheet->style->intervals ? NULL
		                               : percent_color(diff_share(diff, sheet->table, row, 0));
	case FIELD_COMPUTED:
		put_computed(sheet, row, side, cell);
		return sheet->style->intervals ? COLOR_FAINT : NULL;
	case FIELD_FORMULA:
		put_formula(sheet, row, side, cell);
		return NULL;
	case FIELD_BEFORE:
		put_amount(sheet, row->comparisons[1].change.before, false);
		return NULL;
	case FIELD_CHANGE:
		put_amount(sheet, change_amount(change), true);
		return verdict_color(change);
	case FIELD_MARGIN:
		put_amount(sheet, change->margin, false);
		return NULL;
	case FIELD_RELATIVE:
		put_relative_change(cell, change);
		return verdict_color(change);
	case FIELD_VERDICT:
		strbuf_puts(cell, verdict_word(change, sheet->table->event->cost));
		return verdict_color(change);
	default:
		strbuf_decimal(cell, mean_period(runs), 0, ' ');
		return NULL;
	}
}

static void add_column(struct sheet *sheet, enum field field, size_t side, bool wanted)
{
	struct title title = field == FIELD_COMPUTED
	                         ? method_titles[sheet->diff->options.compute.method]
	                         : field_titles[field];
	if (sheet->diff->inputs->sides.count > 2)
		title.text = arena_printf(&sheet->arena, "%s/%zu", title.text, side);
	if (wanted)
		vec_push(&sheet->columns, (struct diff_column){field, side, title.text,
		                                               MAX(title.width, (int)strlen(title.text))});
}

static void add_key_column(struct sheet *sheet, size_t index)
{
	const struct sort_key *key = sheet->diff->keys.items[index].key;
	struct diff_column column = {FIELD_KEY, index, key->header, (int)strlen(key->header)};
	vec_each (row, &sheet->table->rows) {
		fill_cell(sheet, &column, row);
		column.width = MAX(column.width, (int)sheet->cell.size);
	}
	vec_push(&sheet->columns, column);
}

static void lay_out(struct sheet *sheet)
{
	const struct diff *diff = sheet->diff;
	const struct diff_style *style = sheet->style;
	add_column(sheet, FIELD_BASELINE, 0, true);
	add_column(sheet, FIELD_BASE_PERIOD, 0, style->periods);
	for (size_t side = 1; side < diff->inputs->sides.count; side++) {
		add_column(sheet, FIELD_COMPUTED, side, true);
		add_column(sheet, FIELD_FORMULA, side, style->formulas);
		add_column(sheet, FIELD_PERIOD, side, style->periods);
	}
	add_column(sheet, FIELD_BEFORE, 0, style->intervals);
	for (size_t side = 1; side < diff->inputs->sides.count; side++)
		for (enum field field = FIELD_CHANGE; field <= FIELD_VERDICT; field++)
			add_column(sheet, field, side, style->intervals);
	for (size_t key = 0; key < diff->keys.count; key++)
		if (!diff->keys.items[key].elided)
			add_key_column(sheet, key);
}

static bool is_text(const struct diff_column *column)
{
	return column->field >= FIELD_VERDICT;
}

static void put_row(struct sheet *sheet, const struct diff_row *row, struct strbuf *text)
{
	const char *separator = sheet->style->separator;
	struct strbuf *cell = &sheet->cell;
	vec_each (column, &sheet->columns) {
		const char *color = fill_cell(sheet, column, row);
		color = sheet->style->color && cell->size ? color : NULL;
		if (column->field == FIELD_KEY)
			strbuf_hide_separator(cell, 0, separator);
		ptrdiff_t room = column->width - (ptrdiff_t)cell->size;
		bool to_left = separator || is_text(column);
		strbuf_puts(text, !separator ? "  " : column == sheet->columns.items ? "" : separator);
		strbuf_repeat(text, ' ', to_left ? 0 : room);
		strbuf_puts(text, color ?: "");
		strbuf_add(text, cell->data, cell->size);
		strbuf_puts(text, color ? "\033[m" : "");
		strbuf_repeat(text, ' ', to_left && column != vec_last(&sheet->columns) ? room : 0);
	}
	strbuf_putc(text, '\n');
}

static void put_titles(const struct sheet *sheet, struct strbuf *text)
{
	const char *gap = sheet->style->separator ?: "  ";
	vec_each (column, &sheet->columns) {
		int width = column == vec_last(&sheet->columns) ? 0 : column->width;
		strbuf_printf(text, "%s%*s", column == sheet->columns.items ? "# " : gap,
		              is_text(column) ? -width : width, column->title);
	}
	strbuf_putc(text, '\n');
	if (sheet->style->separator)
		return;
	vec_each (column, &sheet->columns) {
		strbuf_puts(text, column == sheet->columns.items ? "# " : gap);
		strbuf_repeat(text, '.', column->width);
	}
	strbuf_puts(text, "\n#\n");
}

static void put_heading(const struct sheet *sheet, struct strbuf *text)
{
	const struct diff_inputs *inputs = sheet->diff->inputs;
	const struct diff_table *table = sheet->table;
	strbuf_puts(text, table == sheet->diff->tables.items ? "# Event '" : "\n# Event '");
	strbuf_puts_visible(text, table->event->name);
	strbuf_puts(text,
	            table->is_calibrated ? "', scaled to one speed of the machine\n#\n" : "'\n#\n");
	if (sheet->style->lists_files || inputs->paths.count > 2) {
		strbuf_puts(text, "# Data files:\n");
		for (size_t side = 0; side < inputs->sides.count; side++) {
			strbuf_printf(text, "#  [%zu] ", side);
			put_side(text, inputs, side);
			strbuf_puts(text, side ? "\n" : " (Baseline)\n");
		}
		strbuf_puts(text, "#\n");
	}
	for (size_t side = 1; sheet->style->intervals && side < inputs->sides.count; side++) {
		strbuf_puts(text, "# Total");
		if (inputs->sides.count > 2)
			strbuf_printf(text, "/%zu", side);
		strbuf_puts(text,
		            inputs->paths.count > inputs->sides.count ? " of an average run: " : ": ");
		put_change(text, &table->total.comparisons[side].change, table->event->cost);
		strbuf_puts(text, side + 1 < inputs->sides.count ? "\n" : "\n#\n");
	}
	put_titles(sheet, text);
}

struct error *diff_print(const struct diff *diff, const struct diff_style *style,
                         struct output *output)
{
	AUTO(strbuf_free) struct strbuf text = {0};
	vec_each (table, &diff->tables) {
		AUTO(sheet_free) struct sheet sheet = {diff, table, .style = style};
		lay_out(&sheet);
		if (!style->quiet)
			put_heading(&sheet, &text);
		vec_each (row, &table->rows) {
			put_row(&sheet, row, &text);
			TRY(output_drain(output, &text));
		}
	}
	return output_write(output, &text);
}

static void put_against_others(struct strbuf *text, const struct diff_comparison *comparison)
{
	const struct change *change = comparison->against_others;
	if (!comparison->rests_on_others || change->before == 0)
		return;
	strbuf_printf(
	    text,
	    "; against the other functions of the same runs %+.1f%% +-%.1f%%, so it is slower "
	    "unless they all got %.0f%% faster",
	    change_percent(change), 100 * change->margin / change->before,
	    100 - 100 * change->before / change->after);
}

static void say_undecided(const struct diff *diff, const struct diff_table *table, size_t side,
                          const char *figures)
{
	const struct diff_inputs *inputs = diff->inputs;
	if (table->lossy_path)
		runtime_say(inputs->runtime, SEVERITY_DAMAGE,
		            "--fail-above: %s lost too many samples to be judged, since they could hide a "
		            "regression",
		            table->lossy_path);
	else if (inputs->sides.items[0].count + inputs->sides.items[side].count == 2)
		runtime_say(inputs->runtime, SEVERITY_DAMAGE,
		            "--fail-above: one run a side cannot tell whether this is a regression; record "
		            "several, and give them as OLD... --vs NEW...: %s",
		            figures);
	else
		runtime_say(inputs->runtime, SEVERITY_DAMAGE,
		            "--fail-above: the runs cannot even rule out a rise of %g%%; record more or "
		            "longer runs: %s",
		            GATE_RULED_OUT_LIMITS * diff->options.fail_above, figures);
}

static void say_result(const struct diff *diff, const struct diff_table *table,
                       const struct diff_row *row, size_t side)
{
	const struct diff_comparison *comparison = &row->comparisons[side];
	if (comparison->gate < GATE_UNSURE)
		return;
	AUTO(strbuf_free) struct strbuf text = {0};
	strbuf_puts(&text, row->texts ? "" : "the total ");
	for (size_t key = 0; row->texts && key < diff->keys.count; key++) {
		put_key(diff, row, key, &text);
		strbuf_putc(&text, ' ');
	}
	strbuf_printf(&text, "(%s", table->event->name);
	if (diff->inputs->sides.count > 2)
		strbuf_printf(&text, ", [%zu]", side);
	strbuf_puts(&text, "): ");
	put_change(&text, &comparison->change, table->event->cost);
	put_against_others(&text, comparison);
	/* One message tells what the runs lack, and none is needed once a regression is proven. */
	bool is_covered =
	    diff->failed || (row->texts && table->total.comparisons[side].gate == GATE_UNDECIDED);
	if (comparison->gate == GATE_UNDECIDED && !is_covered)
		say_undecided(diff, table, side, strbuf_string(&text));
	else if (comparison->gate == GATE_FAILED)
		runtime_say(diff->inputs->runtime, SEVERITY_WARNING, "a regression of more than %g%%: %s",
		            diff->options.fail_above, strbuf_string(&text));
	else if (comparison->rests_on_others ||
	         (change_percent(&comparison->change) > diff->options.fail_above &&
	          (comparison->change.verdict != VERDICT_NOISE || !row->texts)))
		runtime_say(diff->inputs->runtime, SEVERITY_NOTE,
		            "above %g%%, but not surely so; more runs would tell: %s",
		            diff->options.fail_above, strbuf_string(&text));
}

void diff_say_gate(const struct diff *diff)
{
	vec_each (table, &diff->tables) {
		for (size_t side = 1; side < diff->inputs->sides.count; side++) {
			say_result(diff, table, &table->total, side);
			vec_each (row, &table->rows)
				say_result(diff, table, row, side);
		}
	}
}

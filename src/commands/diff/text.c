#include "commands/diff/text.h"

#include "base/text.h"
#include "commands/diff/cells.h"
#include "commands/diff/change_words.h"
#include "query/short_names.h"
#include "table/text.h"

#include <inttypes.h>
#include <math.h>

static const struct {
	const char *title;
	int width, decimals;
} methods[] = {
    [METHOD_DELTA_ABS] = {"Delta Abs", 7, 2},
    [METHOD_DELTA] = {"Delta", 7, 2},
    [METHOD_RATIO] = {"Ratio", 14, 6},
    [METHOD_WEIGHTED] = {"Weighted diff", 14, 0},
};

/* The text of one event. A column's index is that of a side, or of a key. */
struct sheet {
	const struct diff *diff;
	const struct diff_table *table;
	const struct diff_style *style;
	struct table layout;
	struct short_names names; /* empty unless the style asks for them */
	struct arena arena;
};

static void sheet_free(struct sheet *sheet)
{
	table_free(&sheet->layout);
	short_names_free(&sheet->names);
	arena_free(&sheet->arena);
}

static void put_formula(const struct sheet *sheet, const struct diff_row *row, size_t side,
                        struct strbuf *cell)
{
	const struct diff *diff = sheet->diff;
	const struct diff_compute *compute = &diff->options.compute;
	uint64_t before = runs_mean_period(diff_row_runs(diff, sheet->table, row, 0)),
	         after = runs_mean_period(diff_row_runs(diff, sheet->table, row, side));
	if (compute->method == METHOD_RATIO)
		strbuf_printf(cell, "%" PRIu64 " / %" PRIu64, after, before);
	else if (compute->method == METHOD_WEIGHTED)
		strbuf_printf(cell, "(%" PRIu64 " * %" PRId64 ") - (%" PRIu64 " * %" PRId64 ")", after,
		              compute->weights[1], before, compute->weights[0]);
	else
		strbuf_printf(cell, "(%" PRIu64 " * 100 / %" PRIu64 ") - (%" PRIu64 " * 100 / %" PRIu64 ")",
		              after, runs_mean_period(diff_whole(diff, sheet->table, side)), before,
		              runs_mean_period(diff_whole(diff, sheet->table, 0)));
}

static void put_computed(enum diff_method method, double value, struct strbuf *cell)
{
	if (isnan(value))
		strbuf_puts(cell, "N/A");
	else if (method == METHOD_RATIO || method == METHOD_WEIGHTED)
		strbuf_printf(cell, "%*.*f", methods[method].width, methods[method].decimals, value);
	else
		strbuf_printf(cell, "%+.*f%%", methods[method].decimals, value);
}

static void put_key(const struct diff *diff, const struct diff_row *row, size_t key,
                    const struct short_names *names, struct strbuf *cell)
{
	bool is_function = key_is_function(diff->keys.items[key].key);
	if (is_function)
		strbuf_printf(cell, "[%c] ", mode_letter(row->mode));
	strbuf_puts_visible(cell, is_function ? short_name(names, row->texts[key]) : row->texts[key]);
}

static void shorten_names(struct sheet *sheet)
{
	for (size_t key = 0; key < sheet->diff->keys.count; key++)
		if (key_is_function(sheet->diff->keys.items[key].key))
			vec_each (row, &sheet->table->rows)
				short_names_add(&sheet->names, row->texts[key]);
	short_names_settle(&sheet->names);
}

/* With a separator, figures are plain numbers, which programs can read. */
static struct cell get_cell(const struct cell_request *request)
{
	const struct sheet *sheet = request->model;
	const struct diff *diff = sheet->diff;
	const struct diff_row *row = &sheet->table->rows.items[request->row];
	enum diff_field field = request->column->field;
	size_t side = request->column->index;
	struct strbuf *text = request->scratch;
	if (field < DIFF_MARGIN && field != DIFF_BASE_PERIOD &&
	    !diff_row_is_on(diff, sheet->table, row, side))
		return (struct cell){0};
	if (field == DIFF_KEY || field == DIFF_FORMULA) {
		if (field == DIFF_KEY)
			put_key(diff, row, request->column->index, &sheet->names, text);
		else
			put_formula(sheet, row, side, text);
		/* The type keeps a separator out of a key, and leaves a formula whole. */
		return cell_reading_as((struct cell){.type = field == DIFF_KEY ? CELL_TEXT : CELL_REAL},
		                       text);
	}
	struct cell cell = diff_cell(diff, sheet->table, row, side, field);
	const struct change *change = &row->comparisons[side].change;
	if (field >= DIFF_CHANGE)
		cell.look = verdict_look(change);
	else if (sheet->style->intervals)
		cell.look = field == DIFF_COMPUTED ? LOOK_FAINT : LOOK_PLAIN;
	if (field == DIFF_COMPUTED)
		put_computed(diff->options.compute.method, cell.real, text);
	else if (field == DIFF_RELATIVE)
		put_relative_change(text, change);
	else if (field == DIFF_VERDICT)
		strbuf_puts(text, verdict_word(change, sheet->table->event->cost));
	else if (field >= DIFF_MARGIN && !sheet->style->separator)
		put_cost(text, cell.real, sheet->table->event->cost, field == DIFF_CHANGE);
	else if (field == DIFF_SHARE && sheet->style->separator)
		cell.type = CELL_REAL;
	return text->size ? cell_reading_as(cell, text) : cell;
}

static void add_column(struct sheet *sheet, enum diff_field field, size_t side, bool wanted)
{
	struct table_column column = diff_columns[field];
	column.field = field;
	column.index = side;
	column.flags |= sheet->style->separator ? COLUMN_LEFT : 0;
	if (field == DIFF_COMPUTED) {
		column.title = methods[sheet->diff->options.compute.method].title;
		column.width = methods[sheet->diff->options.compute.method].width;
	}
	if (sheet->diff->inputs->sides.count > 2)
		column.title = arena_printf(&sheet->arena, "%s/%zu", column.title, side);
	if (wanted)
		vec_push(&sheet->layout.columns, column);
}

static void lay_out(struct sheet *sheet)
{
	static const enum diff_field of_change[] = {DIFF_CHANGE, DIFF_MARGIN, DIFF_RELATIVE,
	                                            DIFF_VERDICT};
	const struct diff *diff = sheet->diff;
	const struct diff_style *style = sheet->style;
	sheet->layout = (struct table){sheet, get_cell, .row_count = sheet->table->rows.count};
	add_column(sheet, DIFF_SHARE, 0, true);
	add_column(sheet, DIFF_BASE_PERIOD, 0, style->periods);
	for (size_t side = 1; side < diff->inputs->sides.count; side++) {
		add_column(sheet, DIFF_COMPUTED, side, true);
		add_column(sheet, DIFF_FORMULA, side, style->formulas);
		add_column(sheet, DIFF_PERIOD, side, style->periods);
	}
	add_column(sheet, DIFF_BEFORE, 0, style->intervals);
	for (size_t side = 1; side < diff->inputs->sides.count; side++)
		for (size_t i = 0; i < ARRAY_COUNT(of_change); i++)
			add_column(sheet, of_change[i], side, style->intervals);
	for (size_t key = 0; key < diff->keys.count; key++)
		if (!diff->keys.items[key].elided)
			vec_push(&sheet->layout.columns,
			         (struct table_column){.title = diff->keys.items[key].key->header,
			                               DIFF_KEY,
			                               .flags = COLUMN_WORDS,
			                               .index = key});
	table_fit(&sheet->layout);
}

static void put_total(struct strbuf *text, const struct diff_inputs *inputs, const char *name,
                      size_t side, const struct change *change, enum cost_kind cost)
{
	strbuf_printf(text, "# %s", name);
	if (inputs->sides.count > 2)
		strbuf_printf(text, "/%zu", side);
	strbuf_puts(text, inputs->paths.count > inputs->sides.count ? " of an average run: " : ": ");
	put_change(text, change, cost);
	strbuf_putc(text, '\n');
}

static void put_heading(const struct sheet *sheet, struct strbuf *text)
{
	const struct diff_inputs *inputs = sheet->diff->inputs;
	const struct diff_table *table = sheet->table;
	strbuf_puts(text, table == sheet->diff->tables.items ? "# Event '" : "\n# Event '");
	strbuf_puts_visible(text, table->event->name);
	strbuf_puts(text, sheet->diff->options.children ? "', with callees" : "'");
	strbuf_puts(text, sheet->diff->options.own_code ? ", folded into own code" : "");
	strbuf_puts(text, table->is_calibrated ? ", scaled to one speed of the machine\n#\n" : "\n#\n");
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
		const struct diff_comparison *elapsed = sheet->diff->elapsed.comparisons;
		bool is_cpu_time =
		    !inputs->session.wall && event_is_clock(&(struct event){.attr = table->event->attr});
		put_total(text, inputs, is_cpu_time ? "Total CPU time" : "Total", side,
		          &table->total.comparisons[side].change, table->event->cost);
		if (elapsed && table == sheet->diff->tables.items)
			put_total(text, inputs, "Elapsed time", side, &elapsed[side].change, COST_NANOSECONDS);
		strbuf_puts(text, side + 1 < inputs->sides.count ? "" : "#\n");
	}
}

struct error *diff_print(const struct diff *diff, const struct diff_style *style,
                         struct output *output)
{
	AUTO(strbuf_free) struct strbuf text = {0};
	vec_each (table, &diff->tables) {
		AUTO(sheet_free) struct sheet sheet = {diff, table, .style = style};
		if (style->short_names)
			shorten_names(&sheet);
		lay_out(&sheet);
		AUTO(table_text_free) struct table_text writer = {&sheet.layout, &text, style->separator,
		                                                  style->color, .colors_only_values = true};
		if (!style->quiet) {
			put_heading(&sheet, &text);
			table_put_heading(&writer);
		}
		for (size_t row = 0; row < table->rows.count; row++) {
			table_put_row(&writer, row);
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
	if (table && table->lossy_path)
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

static void say_regression(const struct diff *diff, const char *figures)
{
	runtime_say(diff->inputs->runtime, SEVERITY_WARNING, "a regression of more than %g%%: %s",
	            diff->options.fail_above, figures);
}

static void say_unsure(const struct diff *diff, const char *figures)
{
	runtime_say(diff->inputs->runtime, SEVERITY_NOTE,
	            "above %g%%, but not surely so; more runs would tell: %s", diff->options.fail_above,
	            figures);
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
		put_key(diff, row, key, &(struct short_names){0}, &text);
		strbuf_putc(&text, ' ');
	}
	strbuf_printf(&text, "(%s", table->event->name);
	if (diff->options.children && row->texts)
		strbuf_puts(&text, ", with callees");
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
		say_regression(diff, strbuf_string(&text));
	else if (comparison->rests_on_others ||
	         (change_percent(&comparison->change) > diff->options.fail_above &&
	          (comparison->change.verdict != VERDICT_NOISE || !row->texts)))
		say_unsure(diff, strbuf_string(&text));
}

static void say_elapsed(const struct diff *diff, size_t side)
{
	const struct diff_comparison *comparison = &diff->elapsed.comparisons[side];
	AUTO(strbuf_free) struct strbuf text = {0};
	strbuf_puts(&text, "the elapsed time");
	if (diff->inputs->sides.count > 2)
		strbuf_printf(&text, " ([%zu])", side);
	strbuf_puts(&text, ": ");
	put_change(&text, &comparison->change, COST_NANOSECONDS);
	if (comparison->gate == GATE_FAILED)
		say_regression(diff, strbuf_string(&text));
	else if (comparison->gate == GATE_UNDECIDED && !diff->failed)
		say_undecided(diff, NULL, side, strbuf_string(&text));
	else if (comparison->gate >= GATE_UNSURE)
		say_unsure(diff, strbuf_string(&text));
}

void diff_say_gate(const struct diff *diff)
{
	for (size_t side = 1; diff->elapsed.comparisons && side < diff->inputs->sides.count; side++)
		say_elapsed(diff, side);
	vec_each (table, &diff->tables) {
		for (size_t side = 1; side < diff->inputs->sides.count; side++) {
			say_result(diff, table, &table->total, side);
			vec_each (row, &table->rows)
				say_result(diff, table, row, side);
		}
	}
}

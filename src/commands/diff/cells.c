#include "commands/diff/cells.h"

const struct table_column diff_columns[DIFF_KEY] = {
    [DIFF_SHARE] = {"percent", .title = "Baseline"},
    [DIFF_BASE_PERIOD] = {.title = "Base period", .width = 14},
    [DIFF_PERIOD] = {.title = "Period", .width = 14},
    [DIFF_COMPUTED] = {.name = "computed"},
    [DIFF_FORMULA] = {.title = "Formula", .width = 70},
    [DIFF_MARGIN] = {.title = "+-95%", .width = 7},
    [DIFF_BEFORE] = {"before", "Before", .width = 7},
    [DIFF_AFTER] = {.name = "after"},
    [DIFF_CHANGE] = {"change", "Change", .width = 8},
    [DIFF_LOW] = {.name = "low"},
    [DIFF_HIGH] = {.name = "high"},
    [DIFF_RELATIVE] = {"change_percent", .title = "Relative"},
    [DIFF_P_VALUE] = {.name = "p_value"},
    [DIFF_VERDICT] = {"verdict", "Verdict", .flags = COLUMN_LEFT | COLUMN_TITLE_LEFT},
};

struct cell change_cell(const struct change *change, enum diff_field field)
{
	static const char *const verdicts[] = {
	    [VERDICT_NOISE] = "noise", [VERDICT_DOUBTFUL] = "doubtful", [VERDICT_FIRM] = "firm"};
	double amount = change_amount(change);
	const double costs[] = {
	    [DIFF_MARGIN] = change->margin,       [DIFF_BEFORE] = change->before,
	    [DIFF_AFTER] = change->after,         [DIFF_CHANGE] = amount,
	    [DIFF_LOW] = amount - change->margin, [DIFF_HIGH] = amount + change->margin};
	if (field == DIFF_VERDICT)
		return cell_text(verdicts[change->verdict]);
	if (field == DIFF_RELATIVE)
		return cell_percent(change_percent(change), 1);
	if (field == DIFF_P_VALUE)
		return (struct cell){CELL_REAL, .json_decimals = ALL_DECIMALS, .real = change->p_value};
	return (struct cell){CELL_REAL, .json_decimals = 3, .real = costs[field]};
}

struct cell diff_cell(const struct diff *diff, const struct diff_table *table,
                      const struct diff_row *row, size_t side, enum diff_field field)
{
	if (field == DIFF_SHARE)
		return cell_share(diff_share(diff, table, row, side));
	if (field == DIFF_BASE_PERIOD || field == DIFF_PERIOD)
		return cell_count(runs_mean_period(diff_row_runs(diff, table, row, side)));
	if (field == DIFF_COMPUTED)
		return (struct cell){CELL_REAL, .json_decimals = ALL_DECIMALS,
		                     .real = diff_computed(diff, table, row, side)};
	/* Every side's change has the same cost before it. */
	return change_cell(&row->comparisons[side ?: 1].change, field);
}

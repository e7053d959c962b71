/* --fail-above: whether any row, or a total, surely grew by more than the limit. */
#include "view/diff.h"

static void judge_row(struct diff *diff, const struct diff_table *table, struct diff_row *row,
                      bool counts_only)
{
	const struct diff_options *options = &diff->options;
	for (size_t side = 1; side < diff->inputs->sides.count; side++) {
		if (row->texts && diff_share(diff, table, row, 0) < options->judged_share &&
		    diff_share(diff, table, row, side) < options->judged_share)
			continue;
		if (counts_only) {
			diff->judged++;
			continue;
		}
		struct diff_comparison *comparison = &row->comparisons[side];
		double chance =
		    change_test_rise(diff_row_runs(diff, table, row, 0),
		                     diff_row_runs(diff, table, row, side), options->fail_above);
		/* Bonferroni's rule: the risk is shared, so that it holds for the whole command. */
		if (chance < CHANGE_RISK / (double)diff->judged)
			comparison->gate = GATE_FAILED;
		else if (change_percent(&comparison->change) > options->fail_above)
			comparison->gate = GATE_UNSURE;
		else
			comparison->gate = GATE_PASSED;
		diff->failed += comparison->gate == GATE_FAILED;
	}
}

static void judge_rows(struct diff *diff, bool counts_only)
{
	vec_each (table, &diff->tables) {
		judge_row(diff, table, &table->total, counts_only);
		vec_each (row, &table->rows)
			judge_row(diff, table, row, counts_only);
	}
}

void diff_judge(struct diff *diff)
{
	judge_rows(diff, true);
	judge_rows(diff, false);
}

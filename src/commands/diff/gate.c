/*
 * --fail-above: whether any row, or a total, surely grew by more than the limit, and whether the
 * runs could have shown it.
 *
 * The test is one-sided: whether new - (1 + limit) * old is above 0, against both kinds of noise.
 * Each run's ratio to the yardstick is tested in the same way. Within a run, one function getting
 * slower looks like all the others getting faster, so a function fails by that ratio only if:
 *
 * 1. it surely grew by more than the limit, and by more than a HIDDEN_GAIN of the others explains;
 * 2. the runs do not prove that the others gained more than that;
 * 3. its own cost rose, and by more than the limit if the runs prove any gain of the others.
 *
 * A smaller rise, or one that all functions share, fails when the costs themselves prove it. The
 * bounds of HIDDEN_GAIN and of four times the limit are tested at CHANGE_RISK.
 */
#include "commands/diff/diff.h"

/* Percent: so much faster may most functions have become without the runs showing it. */
#define HIDDEN_GAIN 10.0
/* By this factor two runs may differ in speed when there are no others to tell. */
#define UNSEEN_DRIFT 1.4
/* The risk of taking the machine for a gain of most functions, which can excuse a regression. */
#define GAIN_RISK 0.01
/* A run that lost this share of its samples may have lost a whole row that the gate judges. */
#define TOLERATED_LOSS 0.01
/* Percent: the gate passes over smaller rows, unless --percent-limit moves this bound. */
#define JUDGED_SHARE 1.0

static bool is_judged(const struct diff *diff, const struct diff_table *table,
                      const struct diff_row *row, size_t side)
{
	double least = diff->options.percent_limit >= 0 ? diff->options.percent_limit : JUDGED_SHARE;
	return diff_share(diff, table, row, 0) >= least || diff_share(diff, table, row, side) >= least;
}

/* Whether the row's rise against the yardstick is more than a gain of the yardstick explains. */
static bool is_to_blame(const struct diff *diff, const struct diff_table *table,
                        const struct change *change, const struct runs against[2], size_t side)
{
	struct runs before = diff_runs(diff->inputs, table->event, table->yardstick, 0),
	            after = diff_runs(diff->inputs, table->event, table->yardstick, side);
	if (change_test_below(before, after, -HIDDEN_GAIN) < GAIN_RISK)
		return false;
	bool others_gained = change_test_below(before, after, 0) < GAIN_RISK;
	double unchanged = 100 * HIDDEN_GAIN / (100 - HIDDEN_GAIN);
	return change_percent(change) > (others_gained ? diff->options.fail_above : 0) &&
	       change_test_rise(against[0], against[1], unchanged) < CHANGE_RISK;
}

/* The machine's speed cancels within a run, so this sees what the spread of the runs hides. */
static void judge_against_others(struct diff *diff, const struct diff_table *table,
                                 struct diff_row *row, size_t side)
{
	const struct diff_inputs *inputs = diff->inputs;
	struct diff_comparison *comparison = &row->comparisons[side];
	AUTO_FREE struct run_cost *costs = NEW_ARRAY(struct run_cost, inputs->paths.count);
	AUTO_FREE struct run_cost *wholes = NEW_ARRAY(struct run_cost, inputs->paths.count);
	double unit = runs_mean(diff_runs(inputs, table->event, table->yardstick, 0));
	struct runs against[2];
	for (size_t i = 0; i < 2; i++) {
		uint32_t first = inputs->sides.items[i * side].first;
		against[i] = runs_against(diff_row_runs(diff, table, row, i * side),
		                          table->yardstick + first, unit, costs + first, wholes + first);
	}
	comparison->against_others = ARENA_ARRAY(&diff->arena, struct change, 1);
	*comparison->against_others = change_estimate(against[0], against[1]);
	if (comparison->gate == GATE_FAILED ||
	    change_test_rise(against[0], against[1], diff->options.fail_above) >=
	        CHANGE_RISK / (double)diff->judged)
		return;
	struct runs before = diff_row_runs(diff, table, row, 0),
	            after = diff_row_runs(diff, table, row, side);
	if (is_to_blame(diff, table, &comparison->change, against, side))
		comparison->gate = GATE_FAILED;
	else if (change_test_below(before, after, diff->options.fail_above) >= CHANGE_RISK)
		comparison->gate = MAX(comparison->gate, GATE_UNSURE);
	comparison->rests_on_others = comparison->gate != GATE_PASSED;
}

static enum gate_result judge_rise(const struct diff *diff, struct runs before, struct runs after,
                                   const struct change *change, enum cost_kind cost, double risk)
{
	double limit = diff->options.fail_above;
	if (change_test_rise(before, after, limit) >= risk)
		return change_percent(change) > limit ? GATE_UNSURE : GATE_PASSED;
	if (before.count + after.count > 2 || cost == COST_COUNT)
		return GATE_FAILED;
	return change_test_rise(before, after, (100 + limit) * UNSEEN_DRIFT - 100) < risk
	           ? GATE_FAILED
	           : GATE_UNDECIDED;
}

static enum gate_result judge_cost(const struct diff *diff, const struct diff_table *table,
                                   const struct diff_row *row, size_t side)
{
	struct runs before = diff_row_runs(diff, table, row, 0),
	            after = diff_row_runs(diff, table, row, side);
	/* Bonferroni's rule. The totals stand apart, so that many rows do not hide a general rise. */
	size_t totals = diff->tables.count * (diff->inputs->sides.count - 1);
	double risk = CHANGE_RISK / (double)(row->texts ? diff->judged : 2 * totals);
	return judge_rise(diff, before, after, &row->comparisons[side].change, table->event->cost,
	                  risk);
}

static void judge_elapsed(struct diff *diff, size_t side)
{
	struct diff_comparison *comparison = &diff->elapsed.comparisons[side];
	comparison->gate = judge_rise(diff, diff_elapsed_runs(diff, 0), diff_elapsed_runs(diff, side),
	                              &comparison->change, COST_NANOSECONDS,
	                              CHANGE_RISK / (2 * (double)(diff->inputs->sides.count - 1)));
	diff->judged++;
	diff->failed += comparison->gate == GATE_FAILED;
	diff->undecided += comparison->gate == GATE_UNDECIDED;
}

/* A limit of 0 asks for any proven rise, and names no size to rule out. */
static bool rules_out_much(const struct diff *diff, const struct diff_table *table, size_t side)
{
	double much = GATE_RULED_OUT_LIMITS * diff->options.fail_above;
	return much == 0 ||
	       change_test_below(diff_row_runs(diff, table, &table->total, 0),
	                         diff_row_runs(diff, table, &table->total, side), much) < CHANGE_RISK;
}

static void judge_row(struct diff *diff, const struct diff_table *table, struct diff_row *row,
                      size_t side)
{
	struct diff_comparison *comparison = &row->comparisons[side];
	comparison->gate = judge_cost(diff, table, row, side);
	if (table->yardstick)
		judge_against_others(diff, table, row, side);
	if (!row->texts && (table->lossy_path || !rules_out_much(diff, table, side)))
		comparison->gate = MAX(comparison->gate, GATE_UNDECIDED);
	diff->failed += comparison->gate == GATE_FAILED;
	diff->undecided += comparison->gate == GATE_UNDECIDED;
}

static const char *find_lossy_run(const struct diff_inputs *inputs, const struct diff_event *event)
{
	for (size_t run = 0; run < inputs->paths.count; run++) {
		const struct run_cost *whole = &event->wholes[run];
		if (whole->lost > TOLERATED_LOSS * (whole->lost + (double)whole->counts.period))
			return inputs->paths.items[run];
	}
	return NULL;
}

void diff_judge(struct diff *diff)
{
	size_t sides = diff->inputs->sides.count;
	vec_each (table, &diff->tables) {
		diff->judged += sides - 1;
		for (size_t side = 1; side < sides; side++)
			vec_each (row, &table->rows)
				diff->judged += is_judged(diff, table, row, side);
	}
	vec_each (table, &diff->tables) {
		table->lossy_path = find_lossy_run(diff->inputs, table->event);
		for (size_t side = 1; side < sides; side++) {
			judge_row(diff, table, &table->total, side);
			vec_each (row, &table->rows)
				if (is_judged(diff, table, row, side))
					judge_row(diff, table, row, side);
		}
	}
	/* Calibration is for machines of several speeds, and elapsed time cannot be scaled. */
	for (size_t side = 1; diff->elapsed.comparisons && !diff->options.calibrates && side < sides;
	     side++)
		judge_elapsed(diff, side);
}

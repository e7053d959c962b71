/* --calibrate: takes the machine's changes of speed out of the runs. The method is in docs/diff.md.
 */
#include "view/diff.h"

#include <math.h>

enum {
	FEWEST_ROWS = 3,
	FEWEST_SAMPLES = 30, /* of a row, in every run */
};

#define ALIKE_DEVIATIONS 3.0
#define ALIKE_SLACK 0.02
#define SHIFT_RISK 0.005
#define NOTABLE_SPREAD 0.1

struct candidate {
	const struct diff_row *row;
	double shift; /* from the baseline to the side in hand, as a logarithm */
	bool is_alike;
};

typedef VEC(struct candidate) candidate_vec;

static bool is_well_sampled(const struct diff *diff, const struct diff_row *row)
{
	for (size_t run = 0; run < diff->inputs->paths.count; run++)
		if (row->tallies[run].counts.samples < FEWEST_SAMPLES || !row->tallies[run].counts.period)
			return false;
	return true;
}

static int compare_shifts(const void *a, const void *b)
{
	return COMPARE(((const struct candidate *)a)->shift, ((const struct candidate *)b)->shift);
}

static void keep_those_alike(const struct diff *diff, const struct diff_table *table, size_t side,
                             candidate_vec *candidates)
{
	vec_each (candidate, candidates)
		candidate->shift = log(runs_mean(diff_row_runs(diff, table, candidate->row, side)) /
		                       runs_mean(diff_row_runs(diff, table, candidate->row, 0)));
	vec_sort(candidates, compare_shifts);
	double median = candidates->items[candidates->count / 2].shift;
	vec_each (candidate, candidates) {
		struct tally before = runs_sum(diff_row_runs(diff, table, candidate->row, 0)),
		             after = runs_sum(diff_row_runs(diff, table, candidate->row, side));
		double error = sqrt(1 / (double)before.counts.samples + 1 / (double)after.counts.samples);
		candidate->is_alike &=
		    fabs(candidate->shift - median) <= ALIKE_DEVIATIONS * error + ALIKE_SLACK;
	}
}

/* Adds up, by run, the rows that changed as most did. Returns why that is no measure, or NULL. */
static const char *find_yardstick(const struct diff *diff, const struct diff_table *table,
                                  struct tally *yardstick)
{
	const struct diff_inputs *inputs = diff->inputs;
	AUTO_VEC candidate_vec candidates = {0};
	vec_each (row, &table->rows)
		if (is_well_sampled(diff, row))
			vec_push(&candidates, (struct candidate){row, .is_alike = true});
	if (candidates.count < FEWEST_ROWS)
		return "fewer than three rows have 30 samples in every run";
	for (size_t side = 1; side < inputs->sides.count; side++)
		keep_those_alike(diff, table, side, &candidates);
	size_t alike = 0;
	vec_each (candidate, &candidates) {
		alike += candidate->is_alike;
		for (size_t run = 0; candidate->is_alike && run < inputs->paths.count; run++)
			tally_add(&yardstick[run], candidate->row->tallies[run]);
	}
	if (2 * alike <= candidates.count)
		return "most rows did not change alike";
	for (size_t side = 1; side < inputs->sides.count; side++)
		if (diff_change(inputs, table->event, yardstick, side).p_value < SHIFT_RISK)
			return "most rows changed by more than the runs vary, so it is not the machine";
	return NULL;
}

static void scale(struct tally *tally, double factor)
{
	double period = round((double)tally->counts.period * factor);
	tally->counts.period = period < 0x1p64 ? (uint64_t)period : UINT64_MAX;
	tally->squares *= factor * factor;
}

static void scale_runs(struct diff_table *table, struct runs yardstick)
{
	double usual = runs_mean(yardstick);
	for (size_t run = 0; run < yardstick.count; run++) {
		double factor = usual / (double)yardstick.tallies[run].counts.period;
		vec_each (row, &table->rows)
			scale(&row->tallies[run], factor);
		scale(&table->total.tallies[run], factor);
		scale(&table->event->wholes[run], factor);
	}
	table->is_calibrated = true;
}

/* How much more the costliest run took than the cheapest. */
static double spread_of(struct runs runs)
{
	double least = INFINITY, most = 0;
	for (size_t run = 0; run < runs.count; run++) {
		least = fmin(least, (double)runs.tallies[run].counts.period);
		most = fmax(most, (double)runs.tallies[run].counts.period);
	}
	return most / least - 1;
}

void diff_calibrate(struct diff *diff, struct diff_table *table)
{
	const struct diff_inputs *inputs = diff->inputs;
	vec_each (side, &inputs->sides)
		if (side->count < FEWEST_RUNS_TO_CALIBRATE)
			return;
	AUTO_FREE struct tally *tallies = NEW_ARRAY(struct tally, inputs->paths.count);
	struct runs yardstick = {tallies, .count = inputs->paths.count};
	const char *obstacle = find_yardstick(diff, table, tallies);
	if (diff->options.calibrates && obstacle)
		runtime_say(inputs->runtime, SEVERITY_WARNING, "%s is not calibrated: %s",
		            table->event->name, obstacle);
	else if (diff->options.calibrates)
		scale_runs(table, yardstick);
	else if (!obstacle && spread_of(yardstick) > NOTABLE_SPREAD)
		runtime_say(inputs->runtime, diff->options.has_gate ? SEVERITY_WARNING : SEVERITY_NOTE,
		            "%s: the runs differ by up to %.0f%%, which may hide a change; if that is the "
		            "machine's speed, --calibrate takes it out",
		            table->event->name, 100 * spread_of(yardstick));
}

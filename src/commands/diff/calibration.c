/*
 * The yardstick, which follows the machine's speed from run to run, and --calibrate, which scales
 * the runs by it. It is found in three steps:
 *
 * 1. Take the functions with FEWEST_SAMPLES in every run, and each one's ratio between the sides.
 * 2. Keep those whose ratio is near the median on every side: within ALIKE_SLACK plus
 *    ALIKE_DEVIATIONS sampling errors.
 * 3. Sum them, giving none more weight than the third heaviest.
 *
 * There is no yardstick if the event is neither time nor cycles, if there are too few such
 * functions, if no more than half are kept, or if the sum varies between runs less than twice as
 * much as sampling explains. --calibrate also leaves the runs unscaled if the yardstick's own
 * change is outside the noise.
 */
#include "commands/diff/diff.h"

#include <math.h>

enum {
	FEWEST_RUNS = 3, /* on each side */
	FEWEST_FUNCTIONS = 3,
	FEWEST_SAMPLES = 30, /* of a function, in every run */
};

#define ALIKE_DEVIATIONS 3.0
#define ALIKE_SLACK 0.02
#define CLEAR_VARIANCE_RATIO 4.0
#define NOTABLE_SPREAD 0.1

struct candidate {
	struct run_cost *costs; /* by recording */
	double shift;           /* from the baseline to the side in hand, as a logarithm */
	double mean;            /* of all runs */
	bool is_alike;
};

typedef VEC(struct candidate) candidate_vec;

static bool is_well_sampled(const struct run_cost *costs, size_t runs)
{
	for (size_t run = 0; run < runs; run++)
		if (costs[run].counts.samples < FEWEST_SAMPLES || !costs[run].counts.period)
			return false;
	return true;
}

/* From the entries and not the rows, so that the filters and keys of the table change nothing. */
static candidate_vec list_candidates(const struct diff *diff, const struct diff_event *event,
                                     struct arena *arena)
{
	size_t runs = diff->inputs->paths.count, kept = 0;
	candidate_vec all = {0};
	AUTO(key_table_free) struct key_table ids = KEY_TABLE(2, 0);
	vec_each (entry, &diff->entries) {
		if (&diff->inputs->events.items[entry->event] != event)
			continue;
		const struct matched_function *code = diff_entry_code(diff, entry);
		uint32_t id = key_table_add_pair(&ids, code->binary, code->name);
		if (id >= all.count)
			vec_push(&all, (struct candidate){.costs = ARENA_ARRAY(arena, struct run_cost, runs)});
		run_cost_add(&all.items[id].costs[entry->recording], entry->cost);
	}
	vec_each (candidate, &all)
		if (is_well_sampled(candidate->costs, runs))
			all.items[kept++] = (struct candidate){
			    candidate->costs, .mean = runs_mean((struct runs){candidate->costs, .count = runs}),
			    .is_alike = true};
	all.count = kept;
	return all;
}

static int compare_shifts(const void *a, const void *b)
{
	return COMPARE(((const struct candidate *)a)->shift, ((const struct candidate *)b)->shift);
}

static void keep_those_alike(const struct diff_inputs *inputs, const struct diff_event *event,
                             size_t side, candidate_vec *candidates)
{
	vec_each (candidate, candidates)
		candidate->shift = log(runs_mean(diff_runs(inputs, event, candidate->costs, side)) /
		                       runs_mean(diff_runs(inputs, event, candidate->costs, 0)));
	vec_sort(candidates, compare_shifts);
	double median = candidates->items[candidates->count / 2].shift;
	vec_each (candidate, candidates) {
		struct run_cost before = runs_sum(diff_runs(inputs, event, candidate->costs, 0)),
		                after = runs_sum(diff_runs(inputs, event, candidate->costs, side));
		double error = sqrt(1 / (double)before.counts.samples + 1 / (double)after.counts.samples);
		candidate->is_alike &=
		    fabs(candidate->shift - median) <= ALIKE_DEVIATIONS * error + ALIKE_SLACK;
	}
}

static int compare_means(const void *a, const void *b)
{
	const struct candidate *left = a, *right = b;
	return COMPARE(right->is_alike, left->is_alike) ?: COMPARE(right->mean, left->mean);
}

/* None weighs more than the third heaviest, or a large function would be measured against itself.
 */
static void add_up(candidate_vec *candidates, size_t alike, size_t runs, struct run_cost *yardstick)
{
	vec_sort(candidates, compare_means);
	double heaviest = candidates->items[MIN(alike, FEWEST_FUNCTIONS) - 1].mean;
	for (size_t i = 0; i < alike; i++) {
		for (size_t run = 0; run < runs; run++) {
			struct run_cost cost = candidates->items[i].costs[run];
			run_cost_scale(&cost, fmin(heaviest / candidates->items[i].mean, 1));
			run_cost_add(&yardstick[run], cost);
		}
	}
}

/* Otherwise scaling would only add the yardstick's own noise to every row. */
static bool varies_beyond_sampling(const struct diff_inputs *inputs, const struct diff_event *event,
                                   const struct run_cost *yardstick)
{
	double seen = 0, expected = 0;
	for (size_t side = 0; side < inputs->sides.count; side++) {
		struct runs runs = diff_runs(inputs, event, yardstick, side);
		double mean = runs_mean(runs);
		for (size_t run = 0; run < runs.count; run++)
			seen += pow((double)runs.costs[run].counts.period - mean, 2);
		expected += runs_sum(runs).squares * (1 - 1 / (double)runs.count);
	}
	return seen > CLEAR_VARIANCE_RATIO * expected;
}

/* Adds up, by run, the functions that changed as most did. Returns why that is no measure, or NULL.
 */
static const char *find_yardstick(const struct diff *diff, const struct diff_event *event,
                                  struct run_cost *yardstick)
{
	const struct diff_inputs *inputs = diff->inputs;
	if (event->cost == COST_COUNT)
		return "it counts events, which the machine's speed does not change";
	if (event_is_off_cpu(&(struct event){.attr = event->attr, .name = event->name}))
		return "it measures waits, which need not follow the machine's speed";
	AUTO(arena_free) struct arena arena = {0};
	AUTO_VEC candidate_vec candidates = list_candidates(diff, event, &arena);
	if (candidates.count < FEWEST_FUNCTIONS)
		return "too few functions have enough samples in every run";
	for (size_t side = 1; side < inputs->sides.count; side++)
		keep_those_alike(inputs, event, side, &candidates);
	size_t alike = 0;
	vec_each (candidate, &candidates)
		alike += candidate->is_alike;
	if (2 * alike <= candidates.count)
		return "too many functions changed to tell which did not";
	add_up(&candidates, alike, inputs->paths.count, yardstick);
	if (inputs->paths.count > inputs->sides.count &&
	    !varies_beyond_sampling(inputs, event, yardstick))
		return "the runs vary no more than sampling explains";
	return NULL;
}

static const char *check_unchanged(const struct diff_inputs *inputs, const struct diff_event *event,
                                   const struct run_cost *yardstick)
{
	for (size_t side = 1; side < inputs->sides.count; side++)
		if (diff_change(inputs, event, yardstick, side).verdict != VERDICT_NOISE)
			return "most functions changed by more than the runs vary, so the machine may not be "
			       "the cause";
	return NULL;
}

static void say_scale(const struct diff_inputs *inputs, const struct diff_event *event,
                      const struct run_cost *yardstick)
{
	for (size_t side = 1; side < inputs->sides.count; side++) {
		struct change change = diff_change(inputs, event, yardstick, side);
		runtime_say(inputs->runtime, SEVERITY_NOTE,
		            "%s: most functions changed by %+.1f%% on side %zu; that is taken for the "
		            "machine's speed, and every figure is scaled to leave it out",
		            event->name, change_percent(&change), side);
	}
}

static void scale_runs(struct diff_table *table, struct runs yardstick)
{
	double usual = runs_mean(yardstick);
	for (size_t run = 0; run < yardstick.count; run++) {
		double factor = usual / runs_cost(yardstick, run);
		vec_each (row, &table->rows)
			run_cost_scale(&row->costs[run], factor);
		run_cost_scale(&table->total.costs[run], factor);
		run_cost_scale(&table->event->wholes[run], factor);
	}
	table->is_calibrated = true;
}

/* How much more the costliest run took than the cheapest. */
static double spread_of(struct runs runs)
{
	double least = INFINITY, most = 0;
	for (size_t run = 0; run < runs.count; run++) {
		least = fmin(least, (double)runs.costs[run].counts.period);
		most = fmax(most, (double)runs.costs[run].counts.period);
	}
	return most / least - 1;
}

static bool has_enough_runs(const struct diff_inputs *inputs)
{
	vec_each (side, &inputs->sides)
		if (side->count < FEWEST_RUNS)
			return false;
	return true;
}

struct error *diff_check_calibration(const struct diff_inputs *inputs)
{
	return has_enough_runs(inputs)
	           ? NULL
	           : error_new("--calibrate needs %d or more runs a side, given as OLD... --vs NEW...",
	                       FEWEST_RUNS);
}

void diff_measure_speed(struct diff *diff, struct diff_table *table)
{
	const struct diff_inputs *inputs = diff->inputs;
	if (!has_enough_runs(inputs) && !inputs->has_gate)
		return;
	struct run_cost *costs = ARENA_ARRAY(&diff->arena, struct run_cost, inputs->paths.count);
	struct runs yardstick = {costs, table->event->wholes, inputs->paths.count};
	const char *obstacle = find_yardstick(diff, table->event, costs);
	table->yardstick = obstacle ? NULL : costs;
	obstacle = obstacle ?: check_unchanged(inputs, table->event, costs);
	if (diff->options.calibrates && obstacle) {
		runtime_say(inputs->runtime, SEVERITY_WARNING,
		            "%s is compared as it is, not calibrated: %s", table->event->name, obstacle);
	} else if (diff->options.calibrates) {
		say_scale(inputs, table->event, costs);
		scale_runs(table, yardstick);
		table->yardstick = NULL;
	} else if (!obstacle && !inputs->has_gate && spread_of(yardstick) > NOTABLE_SPREAD) {
		runtime_say(inputs->runtime, SEVERITY_NOTE,
		            "%s: the runs differ by up to %.0f%%, which widens every interval; if that is "
		            "the machine's speed, --calibrate takes it out",
		            table->event->name, 100 * spread_of(yardstick));
	}
}

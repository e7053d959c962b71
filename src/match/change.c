#include "match/change.h"

#include "base/statistics.h"

#include <math.h>

#define NORMAL_QUANTILE 1.959963984540054 /* of half of CHANGE_RISK */

static uint32_t tag_period(void *context, struct timeline_reader *timeline,
                           const struct task_state *task, const struct sample *sample)
{
	(void)context, (void)timeline, (void)task;
	return period_class(sample->period);
}

struct scan_tagger period_tagger(const struct session *session)
{
	vec_each (event, &session->recording.events)
		if (!event_is_dummy(event) && !event_is_clock(event))
			return (struct scan_tagger){.tag = tag_period};
	return (struct scan_tagger){0};
}

struct run_cost whole_run_cost(const struct session *session, struct counts all)
{
	const struct recording *recording = &session->recording;
	uint64_t kept = recording->record_counts[RECORD_SAMPLE];
	struct run_cost whole = run_cost_of(all);
	if (kept)
		whole.lost = (double)all.period * (double)recording_lost(recording) / (double)kept;
	return whole;
}

struct run_cost runs_sum(struct runs runs)
{
	struct run_cost sum = {0};
	for (size_t run = 0; run < runs.count; run++)
		run_cost_add(&sum, runs.costs[run]);
	return sum;
}

double runs_mean(struct runs runs)
{
	return (double)runs_sum(runs).counts.period / (double)runs.count;
}

uint64_t runs_mean_period(struct runs runs)
{
	uint64_t sum = runs_sum(runs).counts.period;
	return sum / runs.count + (sum % runs.count * 2 >= runs.count);
}

double runs_cost(struct runs runs, size_t run)
{
	const struct run_cost *whole = &runs.wholes[run];
	double period = (double)runs.costs[run].counts.period;
	return whole->counts.period ? period + period * whole->lost / (double)whole->counts.period
	                            : period;
}

void run_cost_scale(struct run_cost *cost, double factor)
{
	cost->counts.period = saturated_u64(ceil((double)cost->counts.period * factor));
	cost->squares *= factor * factor;
	cost->lost *= factor;
}

struct runs runs_against(struct runs runs, const struct run_cost *yardstick, double unit,
                         struct run_cost *costs, struct run_cost *wholes)
{
	struct runs measure = {yardstick, runs.wholes, runs.count};
	for (size_t run = 0; run < runs.count; run++) {
		costs[run] = runs.costs[run];
		wholes[run] = runs.wholes[run];
		/* The yardstick is sampled too, and its noise adds to that of the ratio. */
		double ratio = (double)costs[run].counts.period / (double)yardstick[run].counts.period;
		costs[run].squares += ratio * ratio * yardstick[run].squares;
		run_cost_scale(&costs[run], unit / runs_cost(measure, run));
		run_cost_scale(&wholes[run], unit / runs_cost(measure, run));
	}
	return (struct runs){costs, wholes, runs.count};
}

struct summary {
	double count, mean;
	double least, most; /* the mean if none, or all, of the lost samples were its own */
	double variance;    /* between runs; 0 for a single one */
	double step;        /* what one more sample adds to the mean; 0 if nothing tells */
};

static struct summary summarise(struct runs runs, double scale)
{
	struct summary summary = {.count = (double)runs.count};
	for (size_t run = 0; run < runs.count; run++) {
		uint64_t period = runs.costs[run].counts.period;
		double lost = runs.wholes[run].lost;
		summary.mean += runs_cost(runs, run);
		summary.least += (double)period + (period < runs.wholes[run].counts.period ? 0 : lost);
		summary.most += (double)period + lost;
	}
	summary.mean = scale * summary.mean / summary.count;
	summary.least = scale * summary.least / summary.count;
	summary.most = scale * summary.most / summary.count;
	for (size_t run = 0; runs.count > 1 && run < runs.count; run++) {
		double distance = scale * runs_cost(runs, run) - summary.mean;
		summary.variance += distance * distance / (summary.count - 1);
	}
	struct run_cost sum = runs_sum(runs);
	if (!sum.counts.period)
		sum = runs_sum((struct runs){runs.wholes, .count = runs.count});
	if (sum.counts.period)
		summary.step = scale * sum.squares / (double)sum.counts.period / summary.count;
	return summary;
}

/*
 * The standard error that sampling alone gives. One more sample a side keeps small counts honest;
 * the pooled figure does so where one side was sampled more finely.
 */
static double sampling_error(struct summary a, struct summary b)
{
	double a_step = a.step > 0 ? a.step : fmax(b.step, 1), b_step = b.step > 0 ? b.step : a_step;
	double apart = a_step * (a.mean + a_step) + b_step * (b.mean + b_step);
	double pooled = a.mean * b_step + b.mean * a_step;
	return sqrt(fmax(apart, pooled));
}

/* The standard error that the spread of the runs gives, by Welch; 0 if there is no spread. */
static double run_error(struct summary a, struct summary b, double *degrees)
{
	if (a.count == 1 || b.count == 1) {
		/* A lone run is taken to vary as the other side's do. */
		*degrees = a.count + b.count - 2;
		return sqrt((a.variance + b.variance) * (1 / a.count + 1 / b.count));
	}
	double x = a.variance / a.count, y = b.variance / b.count;
	*degrees = x + y > 0 ? (x + y) * (x + y) / (x * x / (a.count - 1) + y * y / (b.count - 1)) : 1;
	return sqrt(x + y);
}

/* A rise must stand out from both kinds of noise, wherever the lost samples belong. */
static double chance_of_rise(struct summary a, struct summary b)
{
	double rise = b.least - a.most, degrees, error = run_error(a, b, &degrees);
	return fmax(student_tail(rise / sampling_error(a, b), INFINITY),
	            error > 0 ? student_tail(rise / error, degrees) : 0);
}

struct change change_estimate(struct runs before, struct runs after)
{
	struct summary a = summarise(before, 1), b = summarise(after, 1);
	struct change change = {a.mean, b.mean, .margin = NORMAL_QUANTILE * sampling_error(a, b)};
	double degrees, error = run_error(a, b, &degrees);
	if (error > 0)
		change.margin = fmax(change.margin, error * student_quantile(CHANGE_RISK / 2, degrees));
	struct summary lower = b.mean > a.mean ? a : b, higher = b.mean > a.mean ? b : a;
	change.margin += (higher.mean - higher.least) + (lower.most - lower.mean);
	change.p_value = fmin(2 * chance_of_rise(lower, higher), 1);
	change.verdict = change.p_value < CHANGE_RISK ? VERDICT_FIRM : VERDICT_NOISE;
	return change;
}

static int compare_p_values(const void *left, const void *right)
{
	const struct change *const *a = left, *const *b = right;
	return COMPARE((*a)->p_value, (*b)->p_value);
}

/* Benjamini and Hochberg's rule. */
void changes_weigh_together(change_list *changes)
{
	vec_sort(changes, compare_p_values);
	for (size_t rank = changes->count; rank; rank--) {
		struct change *change = changes->items[rank - 1];
		if (change->p_value <= CHANGE_RISK * (double)rank / (double)changes->count)
			break;
		change->verdict = MIN(change->verdict, VERDICT_DOUBTFUL);
	}
}

double change_test_rise(struct runs before, struct runs after, double percent)
{
	return chance_of_rise(summarise(before, 1 + percent / 100), summarise(after, 1));
}

double change_test_below(struct runs before, struct runs after, double percent)
{
	struct summary bound = summarise(before, 1);
	bound.least += bound.mean * percent / 100;
	return chance_of_rise(summarise(after, 1), bound);
}

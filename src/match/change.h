/*
 * How much a cost changed between two sets of runs, and how much of that may be chance. The change
 * is the difference of the sides' means, and its interval is the wider of two:
 *
 * - That of sampling. Counts are taken to be Poisson, so the variance is the sum of the squared
 *   periods.
 * - Welch's t interval of the runs' costs.
 *
 * Lost samples are spread over the functions of their run in proportion. They may all belong to one
 * function, so the interval is widened by that much.
 */
#pragma once

#include "query/scan/profile.h"

/* The chance that is accepted of taking noise for a change. */
#define CHANGE_RISK 0.05

/* What one thing cost in one run. */
struct run_cost {
	struct counts counts;
	double squares; /* the sum of each sample's squared period */
	double lost;    /* only of a whole run: the period of the samples that its recording lost */
};

/* The samples must be of one period_class. */
static inline struct run_cost run_cost_of(struct counts counts)
{
	double period = (double)counts.period;
	return (struct run_cost){
	    counts, .squares = counts.samples ? period * period / (double)counts.samples : 0};
}

static inline void run_cost_add(struct run_cost *sum, struct run_cost more)
{
	counts_add(&sum->counts, more.counts);
	sum->squares += more.squares;
}

enum {
	PERIOD_CLASS_BITS = 9
};

/* The periods of one class are about equal: they share their length and three leading bits. */
static inline uint32_t period_class(uint64_t period)
{
	unsigned dropped = 61 - __builtin_clzll(period | 4);
	return dropped << 3 | period >> dropped;
}

/* Tags each sample with its period's class. It has no function if the periods are steady. */
struct scan_tagger period_tagger(const struct session *session);

/* All of an event in one run. Lost samples are taken to be of each event as the kept ones are. */
struct run_cost whole_run_cost(const struct session *session, struct counts all);

/* One thing in each run of one version. */
struct runs {
	const struct run_cost *costs;
	const struct run_cost *wholes; /* of each run: they tell what a sample weighs if it has none */
	size_t count;                  /* at least 1 */
};

struct run_cost runs_sum(struct runs runs);

/* The period of an average run. */
double runs_mean(struct runs runs);

/* The mean as a whole number, which is exact for a single run however large it is. */
uint64_t runs_mean_period(struct runs runs);

/* The period of one run, with its share of the run's lost samples. */
double runs_cost(struct runs runs, size_t run);

/*
 * Each run's cost as a multiple of its yardstick, times `unit`, so that whatever slowed the whole
 * run cancels. `costs` and `wholes` have room for the result.
 */
struct runs runs_against(struct runs runs, const struct run_cost *yardstick, double unit,
                         struct run_cost *costs, struct run_cost *wholes);

void run_cost_scale(struct run_cost *cost, double factor);

enum verdict {
	VERDICT_NOISE,
	VERDICT_DOUBTFUL, /* outside its own interval, as some of many are by chance */
	VERDICT_FIRM,
};

struct change {
	double before, after; /* means of runs_cost */
	double margin;        /* the 95% interval is the difference, plus or minus this */
	double p_value;       /* two-sided */
	enum verdict verdict;
};

/*
 * The verdict is that of a change which is the only one looked at. The HTML page's script does the
 * same, in change.js.
 */
struct change change_estimate(struct runs before, struct runs after);

static inline double change_amount(const struct change *change)
{
	return change->after - change->before;
}

/* Infinite for a cost that is new. */
static inline double change_percent(const struct change *change)
{
	return change->after == change->before ? 0 : 100 * change_amount(change) / change->before;
}

typedef VEC(struct change *) change_list;

/* Marks as doubtful those that are to be expected among so many. Reorders the list. */
void changes_weigh_together(change_list *changes);

/* The one-sided p-value of the claim that the cost rose by more than `percent`. */
double change_test_rise(struct runs before, struct runs after, double percent);

/* The same of the claim that it rose by less, or fell, with the noise of change_estimate. */
double change_test_below(struct runs before, struct runs after, double percent);

#include "match/change.h"

#include "base/alignment.h"
#include "base/statistics.h"
#include "support/support.h"

#include <math.h>

enum {
	MOST_RUNS = 10
};

static void assert_near(double value, double expected, double tolerance)
{
	if (!(fabs(value - expected) <= tolerance))
		fail_msg("%.9g is not %.9g", value, expected);
}

static void quantiles_are_those_of_the_printed_table(void **state)
{
	(void)state;
	static const double tails[] = {0.1, 0.05, 0.025, 0.01, 0.005};
	static const double table[][6] = {
	    {1, 3.078, 6.314, 12.706, 31.821, 63.657}, {2, 1.886, 2.920, 4.303, 6.965, 9.925},
	    {3, 1.638, 2.353, 3.182, 4.541, 5.841},    {8, 1.397, 1.860, 2.306, 2.896, 3.355},
	    {20, 1.325, 1.725, 2.086, 2.528, 2.845},   {60, 1.296, 1.671, 2.000, 2.390, 2.660},
	    {9e5, 1.282, 1.645, 1.960, 2.326, 2.576},  {INFINITY, 1.282, 1.645, 1.960, 2.326, 2.576},
	};
	for (size_t row = 0; row < ARRAY_COUNT(table); row++) {
		for (size_t column = 0; column < ARRAY_COUNT(tails); column++) {
			double degrees = table[row][0], t = table[row][column + 1];
			assert_near(student_quantile(tails[column], degrees), t, 0.00051);
			assert_near(student_tail(-t, degrees), 1 - tails[column], 0.0001);
		}
	}
	assert_near(student_tail(0, 3), 0.5, 1e-12);
	assert_near(student_tail(1e200, 3), 0, 0);
}

struct side {
	struct run_cost costs[MOST_RUNS], wholes[MOST_RUNS];
	size_t count;
};

static void add_run(struct side *side, uint64_t samples, uint64_t period)
{
	side->wholes[side->count] = run_cost_of((struct counts){1, period});
	side->costs[side->count++] = run_cost_of((struct counts){samples, samples * period});
}

static struct runs runs_of(const struct side *side)
{
	return (struct runs){side->costs, side->wholes, side->count};
}

/* R's t.test(extra ~ group, data = sleep), on Student's data of 1908. */
static void the_interval_of_runs_is_welchs(void **state)
{
	(void)state;
	static const double hours[2][MOST_RUNS] = {{0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0, 2},
	                                           {1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4}};
	struct side sides[2] = {0};
	for (size_t side = 0; side < 2; side++)
		for (size_t run = 0; run < MOST_RUNS; run++)
			add_run(&sides[side], llround((hours[side][run] + 2) * 1e7), 1);
	struct change change = change_estimate(runs_of(&sides[1]), runs_of(&sides[0]));
	assert_near(change_amount(&change) - change.margin, -33654832, 1);
	assert_near(change_amount(&change) + change.margin, 2054832, 1);
	assert_near(change.p_value, 0.07939, 0.000005);
	assert_int_equal(change.verdict, VERDICT_NOISE);
}

static double uniform(struct generator *generator)
{
	return ((double)(random_word(generator) >> 11) + 0.5) / 0x1p53;
}

static double normal(struct generator *generator)
{
	double radius = sqrt(-2 * log(uniform(generator)));
	return radius * cos(2 * M_PI * uniform(generator));
}

static uint64_t poisson(struct generator *generator, double mean)
{
	if (mean > 200)
		return llround(mean + sqrt(mean) * normal(generator));
	uint64_t count = 0;
	for (double time = 0; (time -= log(uniform(generator))) < mean;)
		count++;
	return count;
}

struct world {
	size_t runs[2];
	uint64_t periods[2];
	double costs[2], spread;
};

static void simulate(struct generator *generator, const struct world *world, struct side sides[2])
{
	for (size_t side = 0; side < 2; side++) {
		sides[side].count = 0;
		for (size_t run = 0; run < world->runs[side]; run++) {
			double cost = world->costs[side] * (1 + world->spread * normal(generator));
			uint64_t period = world->periods[side];
			add_run(&sides[side], poisson(generator, cost / (double)period), period);
		}
	}
}

/* The chance of a miss is about 5%: not much more, and with many samples not much less. */
static void intervals_hold_the_true_change(void **state)
{
	(void)state;
	static const struct world worlds[] = {
	    {{1, 1}, {1, 1}, {3, 3}, 0},         {{1, 1}, {1, 1}, {2, 12}, 0},
	    {{1, 1}, {10, 1}, {15, 15}, 0},      {{1, 1}, {1, 1}, {5000, 5500}, 0},
	    {{1, 1}, {4, 1}, {9000, 9000}, 0},   {{5, 5}, {1, 1}, {4, 4}, 0.1},
	    {{5, 5}, {1, 1}, {5000, 6000}, 0.1}, {{3, 8}, {1, 1}, {5000, 5000}, 0.05},
	    {{1, 5}, {1, 1}, {5000, 5000}, 0.1},
	};
	struct generator generator = {1};
	for (const struct world *world = worlds; world < worlds + ARRAY_COUNT(worlds); world++) {
		unsigned misses = 0;
		for (int trial = 0; trial < 4000; trial++) {
			struct side sides[2];
			simulate(&generator, world, sides);
			struct change change = change_estimate(runs_of(&sides[0]), runs_of(&sides[1]));
			double amount = change_amount(&change);
			misses += fabs(amount - (world->costs[1] - world->costs[0])) > change.margin;
			assert_int_equal(change.verdict == VERDICT_NOISE, fabs(amount) <= change.margin);
		}
		assert_in_range(misses, world->costs[0] > 1000 ? 140 : 0, 260);
	}
}

static void a_rise_of_just_the_limit_is_claimed_at_the_stated_rate(void **state)
{
	(void)state;
	const struct world world = {{5, 5}, {1, 1}, {1e5, 1.5e5}, 0.05};
	struct generator generator = {2};
	unsigned claims = 0;
	for (int trial = 0; trial < 4000; trial++) {
		struct side sides[2];
		simulate(&generator, &world, sides);
		claims += change_test_rise(runs_of(&sides[0]), runs_of(&sides[1]), 50) < 0.05;
	}
	assert_in_range(claims, 140, 240);
}

/* Whatever the speed of each run, the ratio's interval is narrow and holds the true change. */
static void a_yardstick_takes_out_the_speed_of_each_run(void **state)
{
	(void)state;
	struct generator generator = {3};
	unsigned misses = 0, proofs = 0;
	for (int trial = 0; trial < 2000; trial++) {
		struct side sides[2] = {0}, yardsticks[2] = {0}, results[2];
		struct runs against[2];
		for (size_t side = 0; side < 2; side++) {
			for (size_t run = 0; run < 5; run++) {
				double speed = 1 + 0.4 * uniform(&generator);
				add_run(&sides[side], poisson(&generator, speed * (side ? 2400 : 2000)), 1000);
				add_run(&yardsticks[side], poisson(&generator, speed * 2000), 1000);
			}
			against[side] = runs_against(runs_of(&sides[side]), yardsticks[side].costs, 1e6,
			                             results[side].costs, results[side].wholes);
		}
		struct change change = change_estimate(against[0], against[1]);
		misses += fabs(change_amount(&change) - 0.2e6) > change.margin;
		proofs += change_test_rise(against[0], against[1], 5) < 0.005;
	}
	assert_in_range(misses, 20, 130);
	assert_in_range(proofs, 1960, 2000);
}

static void a_rise_is_ruled_out_wrongly_at_about_the_stated_rate(void **state)
{
	(void)state;
	const struct world world = {{5, 5}, {1, 1}, {1e5, 1.2e5}, 0.1};
	struct generator generator = {4};
	unsigned claims = 0;
	for (int trial = 0; trial < 4000; trial++) {
		struct side sides[2];
		simulate(&generator, &world, sides);
		claims += change_test_below(runs_of(&sides[0]), runs_of(&sides[1]), 20) < 0.05;
	}
	assert_in_range(claims, 140, 300);
}

/* Of a run of 20,000 samples, 4,000 are lost, and any number of those were the function's. */
static void the_interval_holds_wherever_lost_samples_belong(void **state)
{
	(void)state;
	for (uint64_t own = 0; own <= 4000; own += 1000) {
		struct side whole = {0}, lossy = {0};
		add_run(&whole, 5000, 1);
		add_run(&lossy, 5000 - own, 1);
		whole.wholes[0] = run_cost_of((struct counts){20000, 20000});
		lossy.wholes[0] = run_cost_of((struct counts){16000, 16000});
		lossy.wholes[0].lost = 4000;
		struct change changes[] = {change_estimate(runs_of(&whole), runs_of(&lossy)),
		                           change_estimate(runs_of(&lossy), runs_of(&whole))};
		assert_near(changes[0].after, (double)(5000 - own) * 1.25, 1e-6);
		for (size_t i = 0; i < ARRAY_COUNT(changes); i++) {
			assert_int_equal(changes[i].verdict, VERDICT_NOISE);
			assert_near(change_amount(&changes[i]), 0, changes[i].margin);
		}
	}
}

/* The example of Benjamini and Hochberg's paper of 1995, in which four of fifteen stand. */
static void many_changes_are_weighed_together(void **state)
{
	(void)state;
	static const double p_values[] = {0.0001, 0.0004, 0.0019, 0.0095, 0.0201,
	                                  0.0278, 0.0298, 0.0344, 0.0459, 0.3240,
	                                  0.4262, 0.5719, 0.6528, 0.7590, 1};
	struct change changes[ARRAY_COUNT(p_values)];
	AUTO_VEC change_list list = {0};
	for (size_t i = ARRAY_COUNT(p_values); i--;) {
		changes[i] = (struct change){.p_value = p_values[i],
		                             .verdict = p_values[i] < 0.05 ? VERDICT_FIRM : VERDICT_NOISE};
		vec_push(&list, &changes[i]);
	}
	changes_weigh_together(&list);
	for (size_t i = 0; i < ARRAY_COUNT(p_values); i++)
		assert_int_equal(changes[i].verdict, i < 4   ? VERDICT_FIRM
		                                     : i < 9 ? VERDICT_DOUBTFUL
		                                             : VERDICT_NOISE);
}

static float same_letter(const void *context, uint32_t left, uint32_t right)
{
	const char *const *words = context;
	return words[0][left] == words[1][right] ? 1 : 0;
}

/* Every letter comes once and in order; returns how many pairs there are. */
static size_t count_pairs(const char *left, const char *right)
{
	AUTO_VEC aligned_pair_vec pairs = {0};
	align_lists(strlen(left), strlen(right), same_letter, (const char *[]){left, right}, &pairs);
	uint32_t next[2] = {0};
	vec_each (pair, &pairs)
		for (size_t side = 0; side < 2; side++)
			if (pair->at[side] != NO_ID)
				assert_int_equal(pair->at[side], next[side]++);
	assert_int_equal(next[0], strlen(left));
	assert_int_equal(next[1], strlen(right));
	return next[0] + next[1] - pairs.count;
}

static void alignment_finds_the_longest_common_part(void **state)
{
	(void)state;
	assert_int_equal(count_pairs("ABCBDAB", "BDCABA"), 4);
	assert_int_equal(count_pairs("abc", "xyz"), 0);
	assert_int_equal(count_pairs("", "abc") + count_pairs("abc", "") + count_pairs("", ""), 0);
	char long_word[5001] = {0};
	memset(long_word, 'a', sizeof long_word - 1);
	assert_int_equal(count_pairs(long_word, "aaaaaaa"), 7);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
	    cmocka_unit_test(quantiles_are_those_of_the_printed_table),
	    cmocka_unit_test(the_interval_of_runs_is_welchs),
	    cmocka_unit_test(intervals_hold_the_true_change),
	    cmocka_unit_test(a_rise_of_just_the_limit_is_claimed_at_the_stated_rate),
	    cmocka_unit_test(a_yardstick_takes_out_the_speed_of_each_run),
	    cmocka_unit_test(a_rise_is_ruled_out_wrongly_at_about_the_stated_rate),
	    cmocka_unit_test(the_interval_holds_wherever_lost_samples_belong),
	    cmocka_unit_test(many_changes_are_weighed_together),
	    cmocka_unit_test(alignment_finds_the_longest_common_part),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

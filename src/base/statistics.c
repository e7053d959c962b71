#include "base/statistics.h"

#include <math.h>

enum {
	STEP_LIMIT = 500,
	NORMAL_DEGREES = 1000000, /* from here on, the two distributions agree to six places */
};

#define PRECISION 1e-12

/* The logarithm of Euler's B(a, b). lgamma would write a global. */
static double log_beta(double a, double b)
{
	int sign;
	return lgamma_r(a, &sign) + lgamma_r(b, &sign) - lgamma_r(a + b, &sign);
}

/* The regularised I_x(a, b), as a continued fraction by Lentz's method. `y` is 1 - x. */
static double incomplete_beta(double x, double y, double a, double b)
{
	if (x > (a + 1) / (a + b + 2) && y < (b + 1) / (a + b + 2))
		return 1 - incomplete_beta(y, x, b, a);
	double fraction = 1, above = 1, below = 0;
	for (int step = 1; step < STEP_LIMIT; step++) {
		int m = step / 2;
		double term = step % 2 ? -(a + m) * (a + b + m) : m * (b - m);
		term *= x / ((a + step - 1) * (a + step));
		above = 1 + term / above;
		below = 1 / (1 + term * below);
		fraction *= above * below;
		if (fabs(above * below - 1) < PRECISION)
			break;
	}
	return exp(a * log(x) + b * log(y) - log_beta(a, b)) / (a * fraction);
}

double student_tail(double t, double degrees)
{
	if (degrees >= NORMAL_DEGREES || isinf(t * t))
		return erfc(t * M_SQRT1_2) / 2;
	double sum = degrees + t * t;
	double outer = incomplete_beta(degrees / sum, t * t / sum, degrees / 2, 0.5) / 2;
	return t > 0 ? outer : 1 - outer;
}

static double student_density(double t, double degrees)
{
	if (degrees >= NORMAL_DEGREES)
		return exp(-t * t / 2) / sqrt(2 * M_PI);
	return exp(-(degrees + 1) / 2 * log1p(t * t / degrees) - log_beta(degrees / 2, 0.5)) /
	       sqrt(degrees);
}

/* The tail is convex above 0, so Newton's steps rise to the answer and never pass it. */
double student_quantile(double tail, double degrees)
{
	double t = 0;
	for (int step = 0; step < STEP_LIMIT; step++) {
		double rise = (student_tail(t, degrees) - tail) / student_density(t, degrees);
		t += rise;
		if (rise <= t * 1e-6)
			break;
	}
	return t;
}

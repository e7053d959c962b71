/* Student's t distribution. Degrees of freedom are 1 or more, and need not be whole. */
#pragma once

/* The chance of a value above `t`. With INFINITY degrees, the distribution is the normal one. */
double student_tail(double t, double degrees);

/* The value that is exceeded with this chance, which is above 0 and at most one half. */
double student_quantile(double tail, double degrees);

/* Workloads run for a CPU time, so that a processor of any speed gives as many samples. */
#ifndef CPU_TIME_H
#define CPU_TIME_H

#include <time.h>

static inline __attribute__((always_inline)) double thread_milliseconds(void)
{
	struct timespec now;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1e3 + now.tv_nsec / 1e6;
}

/*
 * Repeats the next statement until this thread has run for that long. Reading the clock is a system
 * call, so the statement should take about a millisecond.
 */
#define FOR_CPU_MILLISECONDS(length) \
	for (double end_ = thread_milliseconds() + (length); thread_milliseconds() < end_;)

#endif

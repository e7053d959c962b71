/* Workloads run for a CPU time, so that a processor of any speed gives as many samples. */
#ifndef CPU_TIME_H
#define CPU_TIME_H

#include <signal.h>
#include <time.h>
#include <unistd.h>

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

static inline void exit_well(int signal_number)
{
	_exit(0);
}

/* Ends the process when this thread has run for that long. Its loops then need call nothing. */
static inline void exit_after_cpu_milliseconds(long length)
{
	struct itimerspec when = {{0, 0}, {length / 1000, length % 1000 * 1000000}};
	timer_t timer;
	signal(SIGALRM, exit_well);
	if (timer_create(CLOCK_THREAD_CPUTIME_ID, NULL, &timer) || timer_settime(timer, 0, &when, NULL))
		_exit(1);
}

#endif

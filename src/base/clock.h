/* This machine's clocks, in nanoseconds. */
#pragma once

#include "base/basics.h"

#include <time.h>

#define SECOND INT64_C(1000000000)

/* A file may bear any time, so the result leaves room for sums. */
static inline int64_t nanoseconds(struct timespec time)
{
	return MIN(MAX(time.tv_sec, 0), INT64_MAX / SECOND / 2) * SECOND + time.tv_nsec;
}

static inline int64_t clock_now(clockid_t clock)
{
	struct timespec time = {0};
	clock_gettime(clock, &time);
	return nanoseconds(time);
}

/* The time of day at which the clock stood at 0. For CLOCK_BOOTTIME that is the boot. */
static inline int64_t clock_origin(clockid_t clock)
{
	return clock_now(CLOCK_REALTIME) - clock_now(clock);
}

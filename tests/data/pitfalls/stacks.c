#include "../cpu_time.h"
#include <limits.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <time.h>
__attribute__((noinline)) long leaf(long n)
{
	long s = 1;
	for (long i = 0; i < n; i++)
		s = s * 3 + (s >> 5);
	return s;
}
__attribute__((noinline)) long big(long n)
{
	volatile char b[12000];
	b[0] = 1;
	return leaf(n) + b[0];
}
__attribute__((noinline)) long rec(int d, long n)
{
	if (!d)
		return leaf(n);
	long r = rec(d - 1, n);
	asm volatile("");
	return r ^ d;
}
int main(int c, char **v)
{
	prctl(PR_SET_NAME, "[ET 0] 12 x");
	exit_after_cpu_milliseconds(100);
	if (c == 1)
		printf("%ld\n", big(LONG_MAX));
	else if (c == 2)
		printf("%ld\n", rec(300, LONG_MAX));
	else if (c == 3)
		printf("%ld\n", leaf(LONG_MAX));
	else {
		struct timespec t;
		for (;;)
			clock_gettime(CLOCK_MONOTONIC, &t);
	}
}

/* Spends a moment under a known stack: calls, signal, thread or library. */
#include "cpu_time.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <time.h>

#define KEEP __attribute__((noinline))
static volatile long sink, forever = 1;

KEEP void spin(void)
{
	while (forever)
		sink++;
}

/* GCC describes a frame that is both realigned and of variable size with DWARF expressions. */
KEEP void aligned(int size)
{
	volatile char fixed[64] __attribute__((aligned(64))), varying[size];
	fixed[0] = varying[0] = 1;
	spin();
	sink += fixed[0] + varying[0];
}

KEEP void handler(int number)
{
	spin();
	sink += number;
}

KEEP void middle(int by_signal)
{
	exit_after_cpu_milliseconds(60);
	if (by_signal)
		raise(SIGUSR1);
	else
		aligned(10 + (sink & 1));
	sink++;
}

KEEP void *worker(void *argument)
{
	middle(argument != NULL);
	sink++;
	return NULL;
}

KEEP void library(const char *volatile text)
{
	struct timespec now;
	exit_after_cpu_milliseconds(200);
	while (forever) {
		clock_gettime(CLOCK_MONOTONIC, &now);
		for (int j = 0; j < 30; j++)
			sink += strlen(text);
	}
}

int main(int count, char **words)
{
	pthread_t thread;
	signal(SIGUSR1, handler);
	if (count != 2)
		return 2;
	if (!strcmp(words[1], "thread"))
		return pthread_create(&thread, NULL, worker, NULL) || pthread_join(thread, NULL);
	if (!strcmp(words[1], "library"))
		library(words[1]);
	else
		middle(!strcmp(words[1], "signal"));
	return 0;
}

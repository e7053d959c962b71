/*
 * Spends three times as long in `heavy` as in `light`, for argv[1] milliseconds of CPU time. With a
 * second argument it does so on a second thread, whose id it prints, until standard input ends.
 */
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define SPIN(name)                                                        \
	static __attribute__((noipa)) unsigned long name(unsigned long turns) \
	{                                                                     \
		unsigned long value = turns;                                      \
		while (turns--) {                                                 \
			value = value * value + 1;                                    \
			__asm__ volatile("" : "+r"(value));                           \
		}                                                                 \
		return value;                                                     \
	}

SPIN(heavy)
SPIN(light)

static __attribute__((noipa)) void work(long milliseconds, int until_input_ends)
{
	unsigned seed = 1;
	while (clock() < milliseconds * (CLOCKS_PER_SEC / 1000) &&
	       !(until_input_ends && poll(&(struct pollfd){.events = POLLIN}, 1, 0))) {
		/* A varying length keeps the loop from falling into step with the sampling. */
		unsigned long turns = 50000 + rand_r(&seed) % 100000;
		heavy(3 * turns);
		light(turns);
	}
}

static void *worker(void *milliseconds)
{
	printf("%ld\n", syscall(SYS_gettid));
	fflush(stdout);
	work(*(long *)milliseconds, 1);
	return NULL;
}

int main(int argc, char **argv)
{
	long milliseconds = argc > 1 ? strtol(argv[1], NULL, 10) : 200;
	pthread_t thread;
	if (argc > 2)
		return pthread_create(&thread, NULL, worker, &milliseconds) || pthread_join(thread, NULL);
	work(milliseconds, 0);
	return 0;
}

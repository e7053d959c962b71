/*
 * Starts threads all the time, beside argv[2] idle ones, and prints a line once it does. After a
 * line on standard input, some threads spend WORK of CPU time in `work` and print their ids.
 *
 *   pool    one thread starts others, which all wait for that line
 *   relay   a busy thread hands on to a new one every 2 ms, and the first thread has ended
 */
#include <poll.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum {
	MILLISECOND = 1000000,
	WORK = 3 * MILLISECOND,
	MOST_WORKERS = 300,
};

static long cpu_time(void)
{
	struct timespec time;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return time.tv_sec * 1000 * MILLISECOND + time.tv_nsec;
}

static inline __attribute__((always_inline)) void spin(long nanoseconds)
{
	for (long end = cpu_time() + nanoseconds; cpu_time() < end;)
		for (int i = 0; i < 30000; i++)
			__asm__ volatile("");
}

static __attribute__((noipa)) void work(void)
{
	spin(WORK);
	printf("%ld\n", syscall(SYS_gettid));
}

static int is_told(int milliseconds)
{
	return poll(&(struct pollfd){.events = POLLIN}, 1, milliseconds);
}

static pthread_t start(void *(*function)(void *), void *argument)
{
	pthread_attr_t attributes;
	pthread_t thread;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 256 << 10);
	if (pthread_create(&thread, &attributes, function, argument))
		abort();
	return thread;
}

static void *idle(void *unused)
{
	pause();
	return unused;
}

static void *worker(void *unused)
{
	is_told(-1);
	work();
	return unused;
}

static void *relay(void *left)
{
	pthread_detach(pthread_self());
	if (!is_told(0)) {
		spin(2L * MILLISECOND);
	} else {
		work();
		if (!--*(int *)left)
			exit(0);
	}
	start(relay, left);
	return NULL;
}

static void fill_pool(void)
{
	pthread_t workers[MOST_WORKERS];
	int count = 0;
	do
		workers[count++] = start(worker, NULL);
	while (count < MOST_WORKERS && !is_told(1));
	while (count)
		pthread_join(workers[--count], NULL);
}

int main(int argc, char **argv)
{
	for (long left = argc > 2 ? strtol(argv[2], NULL, 10) : 0; left; left--)
		start(idle, NULL);
	puts("ready");
	fflush(stdout);
	if (strcmp(argv[1], "pool") == 0) {
		fill_pool();
		return 0;
	}
	int *left = malloc(sizeof *left);
	*left = 30;
	start(relay, left);
	pthread_exit(NULL);
}

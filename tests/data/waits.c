/*
 * usage: waits [MILLISECONDS]   waits in each way for about that long, and prints each function's
 *                               name and wall time in nanoseconds, as NAME.cpu its CPU time, and
 *                               as NAME.queued its wait for a CPU
 *        waits pass ROUNDS [CPU CPU]   two threads pass a byte back and forth, on those CPUs
 */
#define _GNU_SOURCE
#include "cpu_time.h"

#include <alloca.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define APART __attribute__((noipa))

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int there[2], back[2], sockets[2];
static long length = 50, rounds;
static volatile long sink;
static volatile char *page;

static long long now(clockid_t clock)
{
	struct timespec time;
	clock_gettime(clock, &time);
	return time.tv_sec * 1000000000LL + time.tv_nsec;
}

static long long queued(void)
{
	long long time = 0;
	FILE *file = fopen("/proc/thread-self/schedstat", "r");
	if (file) {
		sink += fscanf(file, "%*d %lld", &time);
		fclose(file);
	}
	return time;
}

#define TIMED(function)                                                             \
	do {                                                                            \
		long long waited = queued();                                                \
		long long cpu = now(CLOCK_THREAD_CPUTIME_ID), start = now(CLOCK_MONOTONIC); \
		function();                                                                 \
		long long wall = now(CLOCK_MONOTONIC) - start;                              \
		printf(#function " %lld\n" #function ".cpu %lld\n", wall,                   \
		       now(CLOCK_THREAD_CPUTIME_ID) - cpu);                                 \
		printf(#function ".queued %lld\n", queued() - waited);                      \
	} while (0)

APART void compute(void)
{
	FOR_CPU_MILLISECONDS(length)
	for (int i = 0; i < 200000; i++)
		sink += i;
}

APART void nap(void)
{
	usleep(length * 1000);
	sink++;
}

APART void nap_under_alloca(void)
{
	char *room = alloca(200 + sink % 2);
	memset(room, 1, 200);
	usleep(length * 1000);
	sink += room[sink % 200];
}

APART void take_lock(void)
{
	pthread_mutex_lock(&lock);
	sink++;
}

APART void read_pipe(void)
{
	char byte;
	sink += read(there[0], &byte, 1);
}

APART void read_socket(void)
{
	char byte;
	sink += recv(sockets[0], &byte, 1, 0);
}

APART void await_child(void)
{
	sink += wait(NULL);
}

APART void sync_file(void)
{
	static char block[1 << 20];
	int fd = open(".", O_TMPFILE | O_WRONLY, 0600);
	for (int i = 0; i < 4; i++)
		sink += write(fd, block, sizeof block) + fsync(fd);
	close(fd);
}

APART void touch_page(void)
{
	sink += *page;
}

/* A fault on the page then waits until the descriptor is closed. Not every system allows this. */
static int hold_page(void)
{
	size_t size = sysconf(_SC_PAGESIZE);
	page = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int fd = syscall(SYS_userfaultfd, UFFD_USER_MODE_ONLY);
	struct uffdio_register held = {{(unsigned long)page, size}, UFFDIO_REGISTER_MODE_MISSING};
	return ioctl(fd, UFFDIO_API, &(struct uffdio_api){UFFD_API}) ||
	               ioctl(fd, UFFDIO_REGISTER, &held)
	           ? -1
	           : fd;
}

static void *release_page(void *fd)
{
	struct uffd_msg fault;
	sink += read(*(int *)fd, &fault, sizeof fault);
	usleep(length * 1000);
	close(*(int *)fd);
	return NULL;
}

static void *release_in_turn(void *none)
{
	pthread_mutex_lock(&lock);
	sink += write(back[1], "x", 1);
	usleep(length * 1000);
	pthread_mutex_unlock(&lock);
	usleep(length * 1000);
	sink += write(there[1], "x", 1);
	usleep(length * 1000);
	sink += write(sockets[1], "x", 1);
	return none;
}

static void *answer(void *none)
{
	for (char byte; read(there[0], &byte, 1) == 1;)
		sink += write(back[1], &byte, 1);
	return none;
}

APART void pass(void)
{
	char byte = 0;
	for (long i = 0; i < rounds; i++)
		sink += write(there[1], &byte, 1) + read(back[0], &byte, 1);
}

static void pin(pthread_t thread, const char *cpu)
{
	cpu_set_t cpus = {0};
	CPU_SET(atoi(cpu), &cpus);
	pthread_setaffinity_np(thread, sizeof cpus, &cpus);
}

int main(int count, char **words)
{
	pthread_t other;
	char byte;
	if (pipe(there) || pipe(back) || socketpair(AF_UNIX, SOCK_STREAM, 0, sockets))
		return 1;
	if (count > 2) {
		rounds = atol(words[2]);
		pthread_create(&other, NULL, answer, NULL);
		if (count > 4) {
			pin(pthread_self(), words[3]);
			pin(other, words[4]);
		}
		TIMED(pass);
		return 0;
	}
	length = count > 1 ? atol(words[1]) : length;
	long long start = now(CLOCK_MONOTONIC);
	TIMED(compute);
	TIMED(nap);
	TIMED(nap_under_alloca);
	pthread_create(&other, NULL, release_in_turn, NULL);
	sink += read(back[0], &byte, 1);
	TIMED(take_lock);
	TIMED(read_pipe);
	TIMED(read_socket);
	pthread_join(other, NULL);
	if (!fork()) {
		usleep(length * 1000);
		_exit(0);
	}
	TIMED(await_child);
	TIMED(sync_file);
	int fd = hold_page();
	if (fd >= 0) {
		pthread_create(&other, NULL, release_page, &fd);
		TIMED(touch_page);
		pthread_join(other, NULL);
	}
	printf("main %lld\n", now(CLOCK_MONOTONIC) - start);
	return 0;
}

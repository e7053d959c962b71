/*
 * Kernels that each have one known cause of slowness. `PROGRAM NAME` runs one, and `PROGRAM NAME
 * fixed` does the same work without that cause. Both print the nanoseconds of an iteration.
 */
#pragma once

#include <fcntl.h>
#include <math.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#ifdef __clang__
#define APART __attribute__((noinline))
#define VECTORS APART
#define SCALAR _Pragma("clang loop vectorize(disable) interleave(disable)")
#define UNOPTIMIZED __attribute__((noinline, optnone))
#else
#define APART __attribute__((noipa))
#define VECTORS __attribute__((noipa, optimize("O3")))
#define SCALAR
#define UNOPTIMIZED __attribute__((noipa, optimize("O0")))
#endif

/* Keeps a branch from becoming a conditional move, and a call from leaving its loop. */
#define BARRIER() __asm__ volatile("" ::: "memory")

static volatile double sink;
static struct kernel {
	const char *title;
	void (*run)(int fixed);
} kernels[64];
static int kernel_count;

#define KERNEL(name, cause)                                \
	APART static void name(int fixed);                     \
	__attribute__((constructor)) static void add_##name() \
	{                                                      \
		kernels[kernel_count].title = #name;               \
		kernels[kernel_count++].run = name;                \
	}                                                      \
	APART static void name(int fixed)

static double cpu_nanoseconds(void)
{
	struct timespec now;
	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
	return now.tv_sec * 1e9 + now.tv_nsec;
}

/* Repeats a statement of so many iterations for 0.15 s, looking at the clock now and then. */
#define REPEAT(iterations, ...)                                          \
	do {                                                                 \
		double start = cpu_nanoseconds(), time;                          \
		long batch = 1 + 500000 / (iterations), done = 0;                \
		do {                                                             \
			for (long end = done + batch; done < end; done++) {          \
				__VA_ARGS__;                                             \
				BARRIER();                                               \
			}                                                            \
		} while ((time = cpu_nanoseconds() - start) < 15e7);             \
		printf("%f\n", time / done / (iterations));                      \
	} while (0)

static inline uint64_t random_number(void)
{
	static uint64_t state = 88172645463325252;
	state ^= state << 13, state ^= state >> 7, state ^= state << 17;
	return state;
}

/* Memory that is there already, so that its page faults do not count. */
static void *filled(size_t bytes)
{
	void *memory = mmap(0, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	madvise(memory, bytes, MADV_HUGEPAGE);
	return memset(memory, 1, bytes);
}

static volatile int size = 4096; /* hidden from the compiler */

int main(int argc, char **argv)
{
	for (int i = 0; argc > 1 && i < kernel_count; i++)
		if (!strcmp(argv[1], kernels[i].title)) {
			kernels[i].run(argc > 2);
			return 0;
		}
	return 2;
}

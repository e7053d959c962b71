/*
 * usage: small_jit map|dump [wait]
 *
 * Compiles one function for x86-64, which has a frame but no frame pointer, and runs it. It is
 * loaded late and to an address that another held, so that a recorder sees the jitdump grow.
 */
#define _GNU_SOURCE
#include "cpu_time.h"

#include <fcntl.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>

enum {
	CODE_SIZE = 14
};

static void put(int fd, uint32_t type, const void *body, uint32_t size)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	uint64_t record[32] = {type | (uint64_t)(16 + size) << 32,
	                       now.tv_sec * 1000000000ull + now.tv_nsec};
	memcpy(record + 2, body, size);
	if (write(fd, record, 16 + size) < 0)
		_exit(1);
}

static void compile(int dump, char *code, const char *name, uint8_t frame)
{
	/* sub $frame,%rsp; 1: dec %rdi; jne 1b; add $frame,%rsp; ret */
	memcpy(code,
	       (uint8_t[]){0x48, 0x83, 0xec, frame, 0x48, 0xff, 0xcf, 0x75, 0xfb, 0x48, 0x83, 0xc4,
	                   frame, 0xc3},
	       CODE_SIZE);
	uint32_t rules[] = {48, 0, 0, 0, 0, 0,
	                    /* the CIE */
	                    20, 0, 0x00527a01, 0x01107801, 0x08070c1b, 0x0190,
	                    /* the FDE */
	                    20, 28, -48, CODE_SIZE, 0x000e4400 | (frame + 8) << 24, 0x080e49};
	put(dump, 4, rules, sizeof rules);
	uint64_t load[10] = {getpid() * 0x100000001ull, (uintptr_t)code, (uintptr_t)code, CODE_SIZE};
	memcpy(stpcpy((char *)(load + 5), name) + 1, code, CODE_SIZE);
	put(dump, 0, load, sizeof load);
}

__attribute__((noinline)) static void enter(char *code)
{
	FOR_CPU_MILLISECONDS(120)
	((void (*)(long))code)(1000000);
}

int main(int count, char **words)
{
	char name[64], *code = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	int dump = open("/dev/null", O_WRONLY);
	if (!strcmp(words[1], "dump")) {
		sprintf(name, "jit-%d.dump", getpid());
		dump = open(name, O_CREAT | O_RDWR, 0644);
		uint32_t header[10] = {0x4a695444, 1, 40, 62, 0, getpid()};
		if (write(dump, header, 40) < 0 || mmap(0, 4096, 5, MAP_PRIVATE, dump, 0) == MAP_FAILED)
			return 1;
	}
	compile(dump, code, "early", 24);
	enter(code);
	compile(dump, code, "late", 56);
	enter(code);
	if (count > 2) /* until the standard input ends */
		getchar();
	/* As a JVM does, it writes its map last. */
	if (!strcmp(words[1], "map")) {
		sprintf(name, "/tmp/perf-%d.map", getpid());
		fprintf(fopen(name, "w"), "%lx 10 late\n", (unsigned long)code);
	}
	return 0;
}

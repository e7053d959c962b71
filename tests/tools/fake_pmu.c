/*
 * Preloaded into perf or hotlens, this stands in for hardware that the machine lacks: an event that
 * is not a software one opens as a dummy. The environment says what else happens.
 *
 *   FAKE_REFUSAL=ERRNO   such an event is refused instead
 *   FAKE_PRECISION=N     it is refused if it asks for more precision
 *   FAKE_OLD_KERNEL=1    any event is refused that asks for what came after Linux 4.19
 *   FAKE_COUNT=1         it reads as 1000, counted for a quarter of the time
 *   FAKE_VALUE=N         it reads as N, with the true times
 *   FAKE_LOST=N          it reads as having lost N samples
 *   FAKE_OFFLINE=CPU     the time of that CPU's events stands at 1.5 s, as after it went offline
 *   FAKE_TRACE=FILE      the first AUX buffer is fed this file, which is deleted once all is fed
 */
#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

enum {
	FD_LIMIT = 4096
};

/* NOLINTBEGIN(cppcoreguidelines-avoid-non-const-global-variables): libc's calls bring no context */
static struct {
	bool is_fake;
	struct perf_event_mmap_page *control;
	uint8_t *aux;
	uint64_t sample_type, id, cpu, tid;
} events[FD_LIMIT];
static bool feeding;
/* NOLINTEND(cppcoreguidelines-avoid-non-const-global-variables) */

static long setting(const char *name, long fallback)
{
	const char *text = getenv(name);
	return text ? strtol(text, NULL, 10) : fallback;
}

static long open_event(const struct perf_event_attr *asked, const long *words)
{
	struct perf_event_attr attr = *asked;
	attr.size = sizeof attr;
	bool is_fake = attr.type != PERF_TYPE_SOFTWARE && attr.type != PERF_TYPE_TRACEPOINT;
	int refusal = is_fake ? setting("FAKE_REFUSAL", 0) : 0;
	if (is_fake && attr.precise_ip > setting("FAKE_PRECISION", 3))
		refusal = EOPNOTSUPP;
	if (getenv("FAKE_OLD_KERNEL") && (attr.build_id || attr.ksymbol || attr.bpf_event ||
	                                  attr.read_format > 15 || attr.sample_type >> 20))
		refusal = EINVAL;
	if (refusal) {
		errno = refusal;
		return -1;
	}
	if (is_fake) {
		attr.type = PERF_TYPE_SOFTWARE;
		attr.config = PERF_COUNT_SW_DUMMY;
		attr.aux_watermark = 0;
	}
	if (attr.config == PERF_COUNT_SW_DUMMY)
		attr.sample_type &= ~PERF_SAMPLE_BRANCH_STACK;
	long fd = REAL(syscall)(SYS_perf_event_open, &attr, words[1], words[2], words[3], words[4]);
	if (fd >= 0 && fd < FD_LIMIT) {
		events[fd].is_fake = is_fake;
		events[fd].sample_type = attr.sample_type;
		events[fd].tid = (uint32_t)words[1];
		events[fd].cpu = (uint32_t)words[2];
		ioctl(fd, PERF_EVENT_IOC_ID, &events[fd].id);
	}
	return fd;
}

long syscall(long number, ...)
{
	long words[6];
	va_list list;
	va_start(list, number);
	for (int i = 0; i < 6; i++)
		words[i] = va_arg(list, long);
	va_end(list);
	if (number == SYS_perf_event_open)
		return open_event((const void *)words[0], words); /* NOLINT(*-int-to-ptr) */
	return REAL(syscall)(number, words[0], words[1], words[2], words[3], words[4], words[5]);
}

static bool is_fake(int fd)
{
	return fd >= 0 && fd < FD_LIMIT && events[fd].is_fake;
}

int close(int fd)
{
	if (fd >= 0 && fd < FD_LIMIT && events[fd].id)
		events[fd].is_fake = false, events[fd].tid = 0;
	return REAL(close)(fd);
}

ssize_t read(int fd, void *buffer, size_t size)
{
	ssize_t got = REAL(read)(fd, buffer, size);
	if (is_fake(fd) && got == 24 && getenv("FAKE_COUNT"))
		memcpy(buffer, (uint64_t[]){1000, 4000000, 1000000}, 24);
	if (is_fake(fd) && got == 24 && getenv("FAKE_VALUE"))
		memcpy(buffer, &(uint64_t){setting("FAKE_VALUE", 0)}, 8);
	if (is_fake(fd) && got == 24 && getenv("FAKE_LOST"))
		memcpy((char *)buffer + 16, &(uint64_t){setting("FAKE_LOST", 0)}, 8);
	if (got == 16 && fd < FD_LIMIT && events[fd].id && events[fd].tid == UINT32_MAX &&
	    (long)events[fd].cpu == setting("FAKE_OFFLINE", -1))
		memcpy((char *)buffer + 8, &(uint64_t){1500000000}, 8);
	return got;
}

/* The few records of one test do not fill the buffer. */
static void announce(const __typeof__(*events) *event, uint64_t offset, uint64_t size)
{
	uint64_t words[8] = {0, offset, size, 0, event->tid << 32 | event->tid};
	size_t count = 5;
	if (event->sample_type & PERF_SAMPLE_TIME)
		words[count++] = offset + 1;
	if (event->sample_type & PERF_SAMPLE_CPU)
		words[count++] = event->cpu;
	words[count++] = event->id;
	memcpy(words, &(struct perf_event_header){PERF_RECORD_AUX, 0, 8 * count}, 8);
	struct perf_event_mmap_page *control = event->control;
	memcpy((char *)control + getpagesize() + control->data_head, words, 8 * count);
	__atomic_store_n(&control->data_head, control->data_head + 8 * count, __ATOMIC_RELEASE);
}

/* Writes in pieces that do not divide the buffer, and only where the reader has made room. */
static void *feed(void *event)
{
	__typeof__(*events) *own = event;
	struct perf_event_mmap_page *control = own->control;
	const char *path = getenv("FAKE_TRACE");
	FILE *file = path ? fopen(path, "re") : NULL;
	if (!file)
		return NULL;
	uint8_t piece[64 * 45];
	uint64_t head = 0;
	for (size_t size;
	     !feof(file) && !ferror(file) && (size = fread(piece, 1, sizeof piece, file));) {
		while (head + size - __atomic_load_n(&control->aux_tail, __ATOMIC_ACQUIRE) >
		       control->aux_size)
			usleep(1000);
		for (size_t i = 0; i < size; i++)
			own->aux[head++ % control->aux_size] = piece[i];
		__atomic_store_n(&control->aux_head, head, __ATOMIC_RELEASE);
		announce(own, head - size, size);
	}
	fclose(file);
	unlink(path);
	return NULL;
}

void *mmap64(void *address, size_t size, int access, int flags, int fd, off64_t offset)
{
	if (!is_fake(fd))
		return REAL(mmap64)(address, size, access, flags, fd, offset);
	if (!offset) {
		void *real = REAL(mmap64)(address, size, access, flags, fd, offset);
		if (!getenv("FAKE_TRACE"))
			return real;
		return events[fd].control =
		           REAL(mmap64)(NULL, size, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	}
	events[fd].aux = REAL(mmap64)(NULL, size, access, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	pthread_t thread;
	if (getenv("FAKE_TRACE") && !feeding && pthread_create(&thread, NULL, feed, &events[fd]) == 0) {
		pthread_detach(thread);
		feeding = true;
	}
	return events[fd].aux;
}

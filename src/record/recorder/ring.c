#include "record/recorder/ring.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

enum {
	USUAL_RING = 512 << 10, /* all that a user may lock for each CPU by default */
	SMALLEST_RING = 64 << 10,
	LARGEST_RING = 8 << 20,
	LARGEST_TOTAL = 256 << 20,
	ROUGH_CHAIN_SIZE = 256,
	/* A ring is read when half full, so the reader may then be late by half of this. */
	RING_MILLISECONDS = 100,
};

static struct ring_content content_between(const uint8_t *buffer, uint64_t size, uint64_t tail,
                                           uint64_t head)
{
	uint64_t length = MIN(head - tail, size), from = (head - length) & (size - 1);
	uint64_t first = MIN(length, size - from);
	return (struct ring_content){.pieces = {{buffer + from, first}, {buffer, length - first}},
	                             .start = head - length,
	                             .size = length};
}

struct ring_content ring_peek(const struct ring *ring)
{
	return content_between(ring->data, ring->data_size, ring->control->data_tail,
	                       __atomic_load_n(&ring->control->data_head, __ATOMIC_ACQUIRE));
}

void ring_release(struct ring *ring, const struct ring_content *content)
{
	__atomic_store_n(&ring->control->data_tail, content->start + content->size, __ATOMIC_RELEASE);
}

struct ring_content ring_peek_aux(const struct ring *ring)
{
	return content_between(ring->aux, ring->aux_size, ring->control->aux_tail,
	                       __atomic_load_n(&ring->control->aux_head, __ATOMIC_ACQUIRE));
}

void ring_release_aux(struct ring *ring, const struct ring_content *content)
{
	__atomic_store_n(&ring->control->aux_tail, content->start + content->size, __ATOMIC_RELEASE);
}

/* Records are aligned to 8 bytes, so a header never wraps. */
struct bytes ring_next_record(const struct ring_content *content, uint64_t *offset,
                              struct strbuf *scratch)
{
	const struct bytes *pieces = content->pieces;
	uint64_t at = *offset, left = content->size - at;
	if (left < RECORD_HEADER_SIZE)
		return (struct bytes){0};
	bool in_first = at < pieces[0].size;
	const uint8_t *start = in_first ? pieces[0].data + at : pieces[1].data + (at - pieces[0].size);
	size_t size = load_u16(start + 6, false);
	if (!size || size % 8 || size > left)
		return (struct bytes){0};
	*offset += size;
	if (!in_first || at + size <= pieces[0].size)
		return (struct bytes){start, size};
	scratch->size = 0;
	strbuf_add(scratch, start, pieces[0].size - at);
	strbuf_add(scratch, pieces[1].data, size - scratch->size);
	return (struct bytes){(const uint8_t *)scratch->data, size};
}

struct aux_clock ring_time_conversion(const struct ring *ring)
{
	const volatile struct perf_event_mmap_page *page = ring->control;
	struct aux_clock time;
	uint32_t version;
	do {
		version = __atomic_load_n(&page->lock, __ATOMIC_ACQUIRE);
		time = (struct aux_clock){.known = page->cap_user_time_zero,
		                          .is_short = page->cap_user_time_short,
		                          .shift = page->time_shift,
		                          .multiplier = page->time_mult,
		                          .zero = page->time_zero,
		                          .cycles = page->time_cycles,
		                          .mask = page->time_mask};
	} while (__atomic_load_n(&page->lock, __ATOMIC_ACQUIRE) != version);
	return time.known ? time : (struct aux_clock){0};
}

size_t rings_find(const ring_vec *rings, const struct counter *counter)
{
	vec_each (ring, rings)
		if (ring->owner.cpu == counter->cpu &&
		    (counter->cpu >= 0 || ring->owner.tid == counter->tid))
			return ring - rings->items;
	return rings->count;
}

static void unmap(struct ring *ring)
{
	if (ring->aux)
		munmap(ring->aux, ring->aux_size);
	if (ring->control)
		munmap(ring->control, sysconf(_SC_PAGESIZE) + ring->data_size);
	ring->control = NULL;
	ring->aux = NULL;
}

void rings_free(ring_vec *rings)
{
	vec_each (ring, rings)
		unmap(ring);
	vec_free(rings);
}

/* Returns the reason for a failure, or 0. */
static int map(struct ring *ring, uint64_t data_size)
{
	size_t page_size = sysconf(_SC_PAGESIZE);
	int access = PROT_READ | PROT_WRITE;
	void *start = mmap(NULL, page_size + data_size, access, MAP_SHARED, ring->owner.fd, 0);
	if (start == MAP_FAILED)
		return errno;
	ring->control = start;
	ring->data = (uint8_t *)start + page_size;
	ring->data_size = data_size;
	if (!ring->aux_size)
		return 0;
	ring->control->aux_offset = page_size + data_size;
	ring->control->aux_size = ring->aux_size;
	start = mmap(NULL, ring->aux_size, access, MAP_SHARED, ring->owner.fd, page_size + data_size);
	if (start == MAP_FAILED)
		return errno;
	ring->aux = start;
	return 0;
}

static int map_all(ring_vec *rings, uint64_t data_size)
{
	int reason = 0;
	vec_each (ring, rings)
		reason = reason ? reason : map(ring, data_size);
	if (reason)
		vec_each (ring, rings)
			unmap(ring);
	return reason;
}

static uint64_t suitable_size(const selector_vec *events, size_t ring_count)
{
	uint64_t bytes_a_second = 0, size = USUAL_RING;
	vec_each (event, events) {
		const struct event_attr *attr = &event->attr;
		uint64_t rate = attr_has(attr, ATTR_FREQ) ? attr->sample_period : 10000;
		bytes_a_second += rate * (64 + attr->sample_stack_user +
		                          (attr->sample_type & SAMPLE_CALLCHAIN ? ROUGH_CHAIN_SIZE : 0) +
		                          (attr->sample_type & SAMPLE_BRANCH_STACK ? 32 * 24 : 0));
	}
	while (size < bytes_a_second * RING_MILLISECONDS / 1000 && size < LARGEST_RING &&
	       2 * size * ring_count <= LARGEST_TOTAL)
		size *= 2;
	return MAX(size, (uint64_t)sysconf(_SC_PAGESIZE));
}

static struct error *explain_failure(struct host *host, const ring_vec *rings, uint64_t data_size,
                                     int reason)
{
	uint64_t kilobytes = (data_size + rings->items->aux_size) >> 10;
	struct rlimit limit = {0};
	getrlimit(RLIMIT_MEMLOCK, &limit);
	if (reason != EPERM)
		return error_errno(reason, "cannot map %zu buffers of %" PRIu64 " KiB (see -m%s)",
		                   rings->count, kilobytes,
		                   rings->items->aux_size ? ", and for CoreSight the choice of sink" : "");
	return error_new("%zu buffers of %" PRIu64 " KiB exceed the memory that this user may lock (%d "
	                 "KiB for each CPU, shared with other recorders, plus %" PRIu64 " KiB); use a "
	                 "smaller -m, or raise the sysctl kernel.perf_event_mlock_kb or 'ulimit -l'",
	                 rings->count, kilobytes, (int)host_setting(host, "perf_event_mlock_kb", 0),
	                 (uint64_t)limit.rlim_cur >> 10);
}

static struct error *redirect(const ring_vec *rings, const struct selector *event)
{
	vec_each (counter, &event->counters) {
		const struct ring *ring = &rings->items[rings_find(rings, counter)];
		if (ring->owner.fd == counter->fd)
			continue;
		if (event->is_trace && ring->owner.tid == counter->tid)
			return error_new("'%s' is a second hardware trace, and a CPU has room for one",
			                 event->name);
		if (ioctl(counter->fd, PERF_EVENT_IOC_SET_OUTPUT, ring->owner.fd) != 0)
			return error_errno(errno, "cannot share a buffer with '%s'", event->name);
	}
	return NULL;
}

struct error *rings_map(ring_vec *rings, const struct sampling_plan *plan)
{
	const selector_vec *events = &plan->events;
	uint64_t data_pages = plan->options.data_pages, aux_pages = plan->options.aux_pages;
	size_t page_size = sysconf(_SC_PAGESIZE);
	vec_each (event, events)
		vec_each (counter, &event->counters)
			if (rings_find(rings, counter) == rings->count)
				vec_push(rings,
				         (struct ring){.owner = *counter,
				                       .aux_size = event->is_trace ? aux_pages * page_size : 0});
	if (!rings->count)
		return error_new("none of the events exists on the chosen CPUs");
	uint64_t size = data_pages ? data_pages * page_size : plan->ring_size ?: suitable_size(events, rings->count);
	for (int reason; (reason = map_all(rings, size)); size /= 2)
		if (data_pages || size <= SMALLEST_RING || (reason != EPERM && reason != ENOMEM))
			return explain_failure(plan->host, rings, size, reason);
	vec_each (event, events)
		TRY(redirect(rings, event));
	return NULL;
}

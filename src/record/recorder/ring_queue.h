/*
 * Copies of stacks fill a ring in milliseconds, which is less than it takes to read a large binary.
 * So a thread does nothing but move records from the rings to a queue.
 */
#pragma once

#include "base/sort.h"
#include "record/recorder/ring.h"

enum {
	WORTH_TAKING = 1 << 20
}; /* so many queued bytes are news */

/* Whole records. Of a copy of the stack, only what the kernel filled is left. */
struct queued_records {
	struct strbuf bytes;
	VEC(struct sort_pair) order; /* the time and the offset of each */
	uint64_t shortened;          /* copies that were cut because the queue was long */
	bool was_full;               /* some ring may have had no room for a record */
	bool is_damaged;
};

struct ring_queue;

/*
 * `layout` has the events as the kernel took them. With a SCHED_FIFO `priority` of the recorder,
 * the thread runs just above it. Close the queue even after an error.
 */
struct error *ring_queue_open(struct ring_queue **queue, ring_vec *rings,
                              const struct recording *layout, uint64_t priority) MUST_CHECK;
void ring_queue_close(struct ring_queue **queue);

/* The epoll set for the counters. Nobody else may poll them, as that takes their news. */
int ring_queue_poll_fd(const struct ring_queue *queue);

/* This can be read when much is queued or a counter has hung up. */
int ring_queue_news_fd(const struct ring_queue *queue);

/* Clears the news, and returns how many counters have hung up since the last call. */
size_t ring_queue_take_news(struct ring_queue *queue);

/*
 * All records up to now, in order of time; valid until the next call. With each come all that led
 * to it on other CPUs, such as the mappings that a sample needs.
 */
const struct queued_records *ring_queue_take(struct ring_queue *queue);

/* From Linux 6.12 on, a thread that asks for a short time slice gets a CPU soon after it wakes. */
void ask_for_quick_wakeups(void);

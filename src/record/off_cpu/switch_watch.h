/*
 * Watches context switches on a thread of its own, and gets a stack for each wait: from a sample of
 * the switch where the kernel may be sampled, and else by reading the thread while it is blocked.
 * Switches and samples have buffers of their own, so a storm of them can only cost stacks.
 */
#pragma once

#include "base/sort.h"
#include "record/events/sampling.h"
#include "timeline/thread_states.h"

/* A stack that is still to be unwound. Its chain, registers and copy follow it in memory. */
struct raw_stack {
	struct thread_event event;
	enum wait_kind kind;
	uint32_t chain_count, stack_size, stack_space;
	uint64_t abi, register_mask;
};

struct switch_news {
	thread_event_vec events;
	struct strbuf stacks;
	VEC(struct sort_pair) stack_order; /* time: offset in `stacks` */
	uint64_t complete_until;           /* no later news has an event before this time */
	uint64_t lost;
};

void switch_news_free(struct switch_news *news);

/* Returns the stack at an offset, and describes it as a sample. */
const struct raw_stack *switch_news_stack(const struct switch_news *news, uint64_t offset,
                                          struct sample *sample);

struct switch_watch;

/* Opens events for the plan's target. Close the watch even after an error. */
struct error *switch_watch_open(struct switch_watch **watch, const struct sampling_plan *plan,
                                struct target *target) MUST_CHECK;
bool switch_watch_samples_kernel(const struct switch_watch *watch);

/* Starts the events and the thread, and notes the state of the tasks that already exist. */
struct error *switch_watch_start(struct switch_watch *watch) MUST_CHECK;

/* Takes no stacks while it is paused, but still follows the switches. Returns the present time. */
uint64_t switch_watch_pause(struct switch_watch *watch, bool pauses);

/* Appends the events since the last call to those of `news`, and replaces its stacks. */
void switch_watch_take(struct switch_watch *watch, struct switch_news *news);

/* Stops watching, and warns if stacks could not be read. The next news is the last. */
void switch_watch_stop(struct switch_watch *watch);
void switch_watch_close(struct switch_watch **watch);

/* Follows a program through its code, as the elements of one unit's trace steer it. */
#pragma once

#include "trace/etm/packets.h"

enum course {
	COURSE_UNKNOWN,     /* until the next address */
	COURSE_STARTING,    /* at `address`, where nothing has run yet */
	COURSE_RUNNING,     /* at `address` */
	COURSE_JUMPING,     /* `block` ended in an indirect branch whose target is still to come */
	COURSE_INTERRUPTED, /* at `address`, by an exception whose handler is still to come */
};

enum {
	RETURN_STACK_SIZE = 16
};

struct follower {
	struct execution *execution;
	const struct trace *trace;
	const struct etm_span *span;
	enum course course;
	bool is_ready; /* running, with `block` at the address, and the execution knows task and time */
	struct block *block;
	uint64_t address;
	uint8_t set;
	uint64_t last; /* the instruction before `address`; 0 if a branch led there */

	bool has_context, is_64_bit, is_guest;
	bool has_moved; /* the execution has yet to hear of a new thread or time */
	int32_t tid;
	uint64_t time;

	bool awaits_exception_address;
	struct element exception;
	uint32_t exception_kind;

	bool has_return_stack, waits_are_traced;
	struct {
		uint64_t address;
		uint8_t set;
	} returns[RETURN_STACK_SIZE];
	uint32_t return_top, return_count;

	struct trace_gap last_gap;
	uint64_t last_gap_at; /* the count of instructions then; all ones if there was none */
};

bool etm_ends_block(const struct decoded *decoded, const uint8_t *bytes, unsigned set,
                    uint32_t *kind);

void follower_begin(struct follower *follower, const struct etm_span *span, int32_t tid,
                    uint64_t time);
void follower_atoms(struct follower *follower, uint32_t atoms, uint32_t count);
void follower_take(struct follower *follower, const struct element *element);

/* Where one worker hands the trace to the next, at an address element that both have taken. */
void follower_hand_over(struct follower *follower);
void follower_take_over(struct follower *follower);

/* The trace stops, with or without a gap. */
void follower_pause(struct follower *follower);
void follower_lose(struct follower *follower, enum gap_cause cause);

static inline uint64_t etm_time(const struct trace *trace, uint64_t timestamp)
{
	return trace->aux.clock.known ? aux_clock_time(&trace->aux.clock, timestamp) : timestamp;
}

/*
 * Follows a program through its code as the packets direct. Instructions count as run only once a
 * packet shows that execution got past them.
 */
#pragma once

#include "trace/pt/clock.h"

enum {
	RETURN_STACK_SIZE = 64 /* as the hardware's */
};

enum follow_state {
	FOLLOW_OFF,         /* tracing is disabled */
	FOLLOW_RUNNING,     /* `block` is next */
	FOLLOW_INTERRUPTED, /* before `block`; the next packet says where to */
	FOLLOW_LOST,        /* in missing code, until a packet gives an address */
	FOLLOW_OVERFLOWED,  /* the same, and the next FUP is only that address */
	FOLLOW_BROKEN,      /* until the next PSB, as the packets themselves are in doubt */
};

/* perf's numbers for the causes of gaps. */
enum gap_code {
	CODE_BAD_PACKET = 3,
	CODE_NO_INSTRUCTION = 5,
	CODE_MISMATCH,
	CODE_OVERFLOW,
	CODE_LOST_DATA,
	CODE_ENDLESS_LOOP = 10,
};

struct follower {
	const struct trace *trace;
	const struct ipt *ipt;
	const struct aux_queue *queue;
	struct execution *execution;
	enum follow_state state;
	struct block *block;
	uint8_t set; /* of the next address that a packet gives */

	/* Outcomes of branches that wait behind an indirect one, the oldest in the highest bit. */
	uint64_t outcomes;
	unsigned outcome_count;
	uint64_t returns[RETURN_STACK_SIZE];
	unsigned return_top, return_count;

	struct ipt_clock clock;
	bool is_behind_clock; /* the execution has not been told of the clock's time */
	struct running_thread thread;

	/* The last gap since the last PSB. With FOLLOW_BROKEN it is yet to be reported. */
	struct trace_gap gap;
	bool is_in_gap; /* nothing has run since */
};

/* Tells the execution the time and the thread. */
void follow_locate(struct follower *follower);

/* Goes on at an address with no branch to it; `kind` is 0 if that is not to be shown. */
void follow_start(struct follower *follower, uint64_t address, uint32_t kind);

/* What TNT, TIP and TIP.PGD say. An address is 0 if the packet has none. */
void follow_outcomes(struct follower *follower, uint64_t outcomes, unsigned count);
void follow_jump(struct follower *follower, uint64_t address, bool is_abort);
void follow_stop(struct follower *follower, uint64_t address);

/* Runs up to the address of a FUP, but not the instruction there. */
void follow_to(struct follower *follower, uint64_t address);

/* Enters one of the states that follow a gap. */
void follow_gap(struct follower *follower, enum gap_cause cause, enum gap_code code);

static inline bool follow_has_block(const struct follower *follower)
{
	return follower->state == FOLLOW_RUNNING || follower->state == FOLLOW_INTERRUPTED;
}

/* 0 if it is not known. */
static inline uint64_t follow_address(const struct follower *follower)
{
	return follow_has_block(follower) ? follower->block->start : 0;
}

/* The TIME_CONV record, which ties the hardware's counter to the kernel's default clock. */
#pragma once

#include "base/cursor.h"

struct aux_clock {
	bool known;
	bool is_short; /* the counter wraps: see `cycles` and `mask` */
	uint64_t shift, multiplier, zero, cycles, mask;
};

/* Converts from the hardware's counter to the time of the other records. */
static inline uint64_t aux_clock_time(const struct aux_clock *clock, uint64_t ticks)
{
	if (clock->is_short)
		ticks = clock->cycles + ((ticks - clock->cycles) & clock->mask);
	uint64_t whole = ticks >> clock->shift, rest = ticks & (BIT(clock->shift) - 1);
	return clock->zero + whole * clock->multiplier + (rest * clock->multiplier >> clock->shift);
}

static inline void aux_clock_read(struct aux_clock *clock, struct cursor *fields)
{
	*clock = (struct aux_clock){0};
	clock->shift = cursor_u64(fields) & 63;
	clock->multiplier = cursor_u64(fields);
	clock->zero = cursor_u64(fields);
	clock->known = !fields->overrun && clock->multiplier;
	if (!cursor_left(fields))
		return;
	clock->cycles = cursor_u64(fields);
	clock->mask = cursor_u64(fields);
	cursor_u8(fields);
	clock->is_short = cursor_u8(fields);
}

/* The time of an Intel PT trace, from its timing packets. A zeroed clock knows no time yet. */
#pragma once

#include "trace/pt/pt.h"

struct ipt_clock {
	uint64_t ticks; /* of the TSC */
	uint64_t last_tsc;
	/* MTC packets count a slower crystal clock, from a point that a TMA packet gives. */
	bool has_crystal;
	uint32_t last_mtc, known_mtc_bits;
	uint64_t crystal_start, crystal_ticks;
	/* CYC packets count the core's cycles from the last of the others. */
	uint64_t cycles_start, cycles;
	uint8_t ratio;
};

/* For TSC, TMA, MTC, CYC and CBR. `reference` is a whole TSC value from about that time, or 0. */
void ipt_clock_update(struct ipt_clock *clock, const struct ipt *ipt, struct packet packet,
                      uint64_t reference);

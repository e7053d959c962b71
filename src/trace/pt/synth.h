/* The events of Intel PT that count nothing but carry a value. Their numbers are perf's. */
#pragma once

#include <stdint.h>

#define EVENT_SYNTH 0x80000000U

/* The `config` of such an event. */
enum synth_kind {
	SYNTH_PTWRITE,
	SYNTH_MWAIT,
	SYNTH_PWRE,
	SYNTH_EXSTOP,
	SYNTH_PWRX,
	SYNTH_CBR,
	SYNTH_PSB,
	SYNTH_COUNT,
};

/* The `raw` of its samples, in the host's byte order. */
struct synth_value {
	uint64_t payload;            /* of the packet; of a PSB, its offset in the queue */
	uint32_t khz;                /* CBR */
	uint16_t nominal_ratio;      /* CBR */
	uint16_t has_exact_position; /* else `ip` is only the last that the trace gave */
};

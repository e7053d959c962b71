/* An open Intel PT trace, and how its queues are laid out for decoding. */
#pragma once

#include "trace/flow/execution.h"
#include "trace/pt/packets.h"
#include "trace/pt/synth.h"

/* The words of the AUXTRACE_INFO record. Old recordings end early. */
enum ipt_info {
	INFO_PMU_TYPE,
	INFO_TIME_SHIFT,
	INFO_TIME_MULTIPLIER,
	INFO_TIME_ZERO,
	INFO_HAS_TIME_ZERO,
	INFO_TSC_BIT,
	INFO_NO_COMPRESSION_BIT,
	INFO_SWITCH_KIND,
	INFO_IS_SNAPSHOT,
	INFO_IS_PER_CPU,
	INFO_MTC_BIT,
	INFO_MTC_PERIOD_BITS,
	INFO_CRYSTAL_NUMERATOR,
	INFO_CRYSTAL_DENOMINATOR,
	INFO_CYC_BIT,
	INFO_NOMINAL_RATIO,
	INFO_FILTER_SIZE,
	INFO_COUNT,
};

enum {
	SET_64_BITS,
	SET_32_BITS,
	SET_16_BITS, /* which is not decoded */
};

struct ipt {
	struct libipt *library;
	uint64_t info[INFO_COUNT];
	bool has_times, has_branches, compresses_returns, counts_cycles;
	bool overlaps; /* buffers are snapshots of a ring */
	unsigned mtc_shift;
	uint32_t nominal_ratio, khz_per_ratio;                 /* of the core's clock to the bus's */
	uint32_t synth_events[SYNTH_COUNT], transaction_event; /* NO_ID if not wanted */
	struct execution_rules rules;
};

/* Bytes of a queue that lie together in the recording, and that no earlier segment holds. */
struct ipt_segment {
	struct bytes bytes;
	uint64_t offset; /* the size of the queue's earlier segments */
	uint64_t position, reference;
	bool continues;                  /* the segment before it, so a packet may lie in both */
	bool is_last;                    /* of its queue */
	const struct aux_fragment *loss; /* says that what came next is lost; or NULL */
};

/* The offset of the first PSB, or the size of the bytes if there is none. */
size_t ipt_find_psb(struct bytes bytes);

struct error *ipt_begin(struct trace_reader *owner, const struct trace_piece *piece) MUST_CHECK;
bool ipt_step(struct trace_reader *owner);
void ipt_finish(struct trace_reader *owner);

bool ipt_ends_block(const struct decoded *decoded, const uint8_t *bytes, unsigned set,
                    uint32_t *kind);

/* CoreSight's formatter, which interleaves the bytes of several sources in frames. */
#pragma once

#include "trace/etm/etm.h"

enum {
	FRAME_SIZE = 16,
	TRACE_ID_COUNT = 128,
};

/* The kernel writes one where a buffer wrapped. */
static inline bool frame_is_barrier(const uint8_t *frame)
{
	return load_le32(frame) == 0x7fffffff;
}

static inline bool frame_changes_id(const uint8_t *frame)
{
	uint64_t halves = load_u64(frame, HOST_IS_BIG_ENDIAN) | load_u64(frame + 8, HOST_IS_BIG_ENDIAN);
	return halves & UINT64_C(0x0001000100010001);
}

/* Gives the bytes of a span's own unit. */
struct span_reader {
	const struct etm_span *span;
	size_t offset;
	uint8_t id;
	bool
	    met_stranger; /* the last read ended at a trace id that nothing has, so bytes may be lost */
};

/* Reads on to `until`, a multiple of the frame size or the end. `out` needs room for that much. */
size_t span_read(struct span_reader *reader, size_t until, uint8_t *out);

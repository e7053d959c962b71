/*
 * Arm CoreSight ETMv4 and ETE. The AUX data is sorted into segments, each of one trace unit
 * (etm.c); a segment's bytes become elements through OpenCSD's packet processor
 * (packets.c); and those steer a walk through cached blocks of code (reader.c).
 */
#pragma once

#include "trace/flow/execution.h"

enum etm_register {
	TRCCONFIGR,
	TRCTRACEIDR,
	TRCIDR0,
	TRCIDR1,
	TRCIDR2,
	TRCIDR8,
	TRCAUTHSTATUS,
	TRCDEVARCH, /* only in ETE's metadata */
	TS_SOURCE,
	ETM_REGISTER_COUNT,
};

enum {
	CONFIG_CONTEXT_ID = 1 << 6,
	CONFIG_VMID = 1 << 7 | 1 << 15,
	CONFIG_CONDITIONALS = 7 << 8,
	CONFIG_TIMESTAMPS = 1 << 11,
	CONFIG_RETURN_STACK = 1 << 12,
	CONFIG_Q_ELEMENTS = 3 << 13,
	CONFIG_DATA = 3 << 1 | 3 << 16,
};

enum etm_set {
	SET_A64,
	SET_A32,
	SET_T32,
};

/* The trace unit of one CPU. */
struct etm_unit {
	int32_t cpu;
	bool is_ete;
	uint8_t trace_id; /* 0 if it was given none */
	uint32_t sink;    /* 0 if unknown */
	uint64_t registers[ETM_REGISTER_COUNT];
};

struct etm {
	uint64_t version;
	uint32_t pmu_type;
	VEC(struct etm_unit) units;
	bool has_kernel_time; /* timestamps convert to the time of the other records */
	struct execution_rules rules;
	struct opencsd *library;
};

/* Trace of one unit with no break in it, or a part of that between two cuts. */
struct etm_segment {
	struct bytes bytes;                  /* to the break, which may lie past the cut */
	size_t size;                         /* to the cut */
	uint64_t position;                   /* of its first byte */
	uint64_t aux_offset;                 /* the same among the queue's bytes */
	const struct aux_fragment *fragment; /* NULL if the recording has lost it */
	const struct etm_unit *unit;
	const struct etm_unit *const *sources; /* by trace id; NULL unless the bytes are frames */
	uint8_t first_id;                      /* whose bytes the first frame starts with */
	bool follows_cut;
	bool ends_in_loss;
};

typedef VEC(struct etm_segment) etm_segment_vec;

struct error *etm_begin(struct trace_reader *reader, const struct trace_piece *piece) MUST_CHECK;
bool etm_ends_block(const struct decoded *decoded, const uint8_t *bytes, unsigned set,
                    uint32_t *kind);
bool etm_step(struct trace_reader *reader);
void etm_finish(struct trace_reader *reader);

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

/* Gives the bytes of a segment's own unit. */
struct segment_reader {
	const struct etm_segment *segment;
	size_t offset;
	uint8_t id;
	bool met_unknown_id; /* the last read ended at a trace id that nothing has, so bytes may be lost
	                      */
};

/* Reads on to `until`, a multiple of the frame size or the end. `out` needs room for that much. */
size_t segment_read(struct segment_reader *reader, size_t until, uint8_t *out);

/*
 * A core writes records in a few shapes: the same packets at the same places. A record that has a
 * known shape is read without going from packet to packet.
 */
#pragma once

#include "trace/spe/packets.h"

enum {
	SPE_SHAPE_WORDS = 8,
	SPE_SHAPE_FIELDS = 12,
	SPE_SHAPES = 12,
};

struct spe_shape {
	uint64_t mask[SPE_SHAPE_WORDS], headers[SPE_SHAPE_WORDS]; /* of the bytes but payloads */
	uint64_t payload_masks[SPE_SHAPE_FIELDS];
	uint8_t fields[SPE_SHAPE_FIELDS], payload_offsets[SPE_SHAPE_FIELDS];
	uint32_t present, size;
};

/* A zeroed one knows none. */
struct spe_shapes {
	struct spe_shape known[SPE_SHAPES];
	size_t count, learned;
};

/* spe_read_record, which also learns the record's shape. */
enum spe_reading spe_read_shaped(struct spe_shapes *shapes, struct bytes buffer, size_t offset,
                                 struct spe_record *record);

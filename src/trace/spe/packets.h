/* The byte stream of Arm's Statistical Profiling Extension: packets, and the records they make. */
#pragma once

#include "base/cursor.h"

/* A field says what a packet holds. A record has at most one of each that it has a use for. */
enum spe_field {
	SPE_INVALID,
	SPE_PADDING,
	SPE_OTHER_ADDRESS, /* of an index that the architecture leaves to the implementation */
	SPE_OTHER_COUNTER,
	SPE_PC, /* the addresses are in the order of their indices, as are counters and operations */
	SPE_TARGET,
	SPE_DATA_ADDRESS,
	SPE_PHYSICAL_ADDRESS,
	SPE_PREVIOUS_TARGET,
	SPE_TOTAL_LATENCY,
	SPE_ISSUE_LATENCY,
	SPE_TRANSLATION_LATENCY,
	SPE_CONTEXT_EL1,
	SPE_CONTEXT_EL2,
	SPE_CONTEXT_RESERVED,
	SPE_OTHER_OPERATION,
	SPE_MEMORY_OPERATION,
	SPE_BRANCH_OPERATION,
	SPE_RESERVED_OPERATION,
	SPE_EVENTS,
	SPE_SOURCE,
	SPE_END, /* this and the next end a record */
	SPE_TIMESTAMP,
	SPE_FIELD_COUNT,
};

/* Bits of SPE_EVENTS. */
enum spe_event {
	SPE_L1_ACCESS = 1 << 2,
	SPE_L1_MISS = 1 << 3,
	SPE_TLB_ACCESS = 1 << 4,
	SPE_TLB_MISS = 1 << 5,
	SPE_NOT_TAKEN = 1 << 6,
	SPE_MISPREDICTED = 1 << 7,
	SPE_LLC_ACCESS = 1 << 8,
	SPE_LLC_MISS = 1 << 9,
	SPE_REMOTE = 1 << 10,
	SPE_IN_TRANSACTION = 1 << 16,
	SPE_PARTIAL_PREDICATE = 1 << 17,
	SPE_EMPTY_PREDICATE = 1 << 18,
	SPE_L2_ACCESS = 1 << 19,
	SPE_L2_MISS = 1 << 20,
	SPE_MODIFIED = 1 << 21,
	SPE_RECENTLY_FETCHED = 1 << 22,
	SPE_SNOOPED = 1 << 23,
};

enum {
	SPE_RECORD_LIMIT = 2048,  /* the architecture's, in bytes */
	SPE_STORE = 1 << 0,       /* in SPE_MEMORY_OPERATION */
	SPE_CONDITIONAL = 1 << 0, /* in SPE_BRANCH_OPERATION, as is the next */
	SPE_INDIRECT = 1 << 1,
	SPE_PREDICATED = 1 << 2, /* in an SVE operation */
};

/* Bits 3 and 4 of SPE_BRANCH_OPERATION. */
enum spe_link {
	SPE_LINK_UNKNOWN,
	SPE_LINK_CALL,
	SPE_LINK_RETURN,
	SPE_LINK_NEITHER,
};

static inline bool spe_other_is_sve(uint64_t operation)
{
	return (operation & 0x89) == 0x08;
}

static inline bool spe_other_is_sme(uint64_t operation)
{
	return (operation & 0x89) == 0x88;
}

static inline bool spe_memory_is_sve(uint64_t operation)
{
	return (operation & 0x0a) == 0x08;
}

struct spe_packet {
	enum spe_field field;
	unsigned index; /* of an address, counter, context or operation */
	size_t size;    /* 1 if it is invalid */
	uint64_t payload;
	size_t payload_size; /* only from spe_read_packet */
};

/* The packet at an offset inside a buffer. Padding is one byte, or one alignment packet. */
struct spe_packet spe_read_packet(struct bytes buffer, size_t offset);

/* A record describes one sampled operation. */
struct spe_record {
	uint32_t present;  /* BIT(field) */
	size_t start, end; /* offsets in the buffer */
	uint64_t values[SPE_FIELD_COUNT];
};

static inline bool spe_has(const struct spe_record *record, enum spe_field field)
{
	return record->present & BIT(field);
}

/* Returns 0 if the field is absent. */
static inline uint64_t spe_get(const struct spe_record *record, enum spe_field field)
{
	return spe_has(record, field) ? record->values[field] : 0;
}

enum spe_reading {
	SPE_READ,
	SPE_NO_MORE, /* only padding was left */
	SPE_DAMAGED, /* from record->start on */
};

enum spe_reading spe_read_record(struct bytes buffer, size_t offset, struct spe_record *record);

/*
 * The stream has no marks to find one's place by, so this takes the first offset from `offset` on
 * at which a whole record reads well. The buffer's size if there is none.
 */
size_t spe_find_record(struct bytes buffer, size_t offset);

/*
 * A core writes records in a few shapes: the same packets at the same places. A record that has a
 * known shape is read without going from packet to packet.
 */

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

#include "trace/spe/packets.h"

enum {
	EXTENDED = 0x20, /* with two more bits of index; the usual header follows */
	ADDRESS = 0xb0,
	COUNTER = 0x98,
	LONGEST_PACKET = 10,
	PREFETCH_DISTANCE = 1024,
	REPEATABLE = BIT(SPE_PADDING) | BIT(SPE_OTHER_ADDRESS) | BIT(SPE_OTHER_COUNTER) |
	             BIT(SPE_CONTEXT_RESERVED),
	OPERATIONS = BIT(SPE_OTHER_OPERATION) | BIT(SPE_MEMORY_OPERATION) | BIT(SPE_BRANCH_OPERATION),
};

/* clang-format off */
static const uint8_t field_of_header[256] = {
    [0x00] = SPE_PADDING, SPE_END,
    [0x42] = SPE_EVENTS, SPE_SOURCE,
    [0x52] = SPE_EVENTS, SPE_SOURCE,
    [0x62] = SPE_EVENTS, SPE_SOURCE,
    [0x71] = SPE_TIMESTAMP, SPE_EVENTS, SPE_SOURCE,
    [0x48] = SPE_OTHER_OPERATION, SPE_MEMORY_OPERATION, SPE_BRANCH_OPERATION,
             SPE_RESERVED_OPERATION,
    [0x64] = SPE_CONTEXT_EL1, SPE_CONTEXT_EL2, SPE_CONTEXT_RESERVED, SPE_CONTEXT_RESERVED,
    [COUNTER] = SPE_TOTAL_LATENCY, SPE_ISSUE_LATENCY, SPE_TRANSLATION_LATENCY,
    [COUNTER + 3 ... COUNTER + 7] = SPE_OTHER_COUNTER,
    [ADDRESS] = SPE_PC, SPE_TARGET, SPE_DATA_ADDRESS, SPE_PHYSICAL_ADDRESS, SPE_PREVIOUS_TARGET,
    [ADDRESS + 5 ... ADDRESS + 7] = SPE_OTHER_ADDRESS,
};
/* clang-format on */

static inline uint64_t payload_at(const uint8_t *at, uint8_t header)
{
	static const uint64_t masks[] = {UINT8_MAX, UINT16_MAX, UINT32_MAX, UINT64_MAX};
	return load_u64(at, HOST_IS_BIG_ENDIAN) & masks[header >> 4 & 3];
}

static inline size_t payload_size(uint8_t header)
{
	return (size_t)1 << (header >> 4 & 3);
}

static struct spe_packet read_extended(const uint8_t *at, size_t offset)
{
	uint8_t kind = at[1] & ~7;
	if (!at[1]) {
		size_t alignment = 2 << (at[0] & 15);
		return (struct spe_packet){.field = SPE_PADDING, .size = alignment - offset % alignment};
	}
	if (kind != ADDRESS && kind != COUNTER)
		return (struct spe_packet){.size = 1};
	enum spe_field other = kind == ADDRESS ? SPE_OTHER_ADDRESS : SPE_OTHER_COUNTER;
	return (struct spe_packet){.field = at[0] == EXTENDED ? field_of_header[at[1]] : other,
	                           .index = (at[0] & 3) << 3 | (at[1] & 7),
	                           .size = 2 + payload_size(at[1]),
	                           .payload = payload_at(at + 2, at[1]),
	                           .payload_size = payload_size(at[1])};
}

struct spe_packet spe_read_packet(struct bytes buffer, size_t offset)
{
	uint8_t at[LONGEST_PACKET] = {0};
	size_t left = buffer.size - offset;
	memcpy(at, buffer.data + offset, MIN(left, sizeof at));
	struct spe_packet packet = {.field = field_of_header[at[0]], .size = 1};
	if ((at[0] & ~3) == EXTENDED && left > 1) {
		packet = read_extended(at, offset);
	} else if (packet.field && at[0] > 1) {
		packet.index = at[0] & (at[0] & 0x80 ? 7 : 3);
		packet.size += packet.payload_size = payload_size(at[0]);
		packet.payload = payload_at(at + 1, at[0]);
	}
	return packet.size <= left ? packet : (struct spe_packet){.size = 1};
}

/* spe_read_packet, quick for what records mostly hold. It takes padding up to 8 bytes at a time. */
static inline struct spe_packet next_packet(struct bytes buffer, size_t offset)
{
	const uint8_t *at = buffer.data + offset;
	enum spe_field field = field_of_header[*at];
	if (UNLIKELY(!field || buffer.size - offset < LONGEST_PACKET))
		return spe_read_packet(buffer, offset);
	if (LIKELY(*at > 1))
		return (struct spe_packet){field, 0, 1 + payload_size(*at), payload_at(at + 1, *at), 0};
	uint64_t word = load_u64(at, HOST_IS_BIG_ENDIAN);
	return (struct spe_packet){field, 0, *at ? 1 : word ? __builtin_ctzll(word) / 8 : 8, 0, 0};
}

enum spe_reading spe_read_record(struct bytes buffer, size_t offset, struct spe_record *record)
{
	struct spe_packet packet = {0};
	for (;; offset += packet.size) {
		if (offset == buffer.size)
			return SPE_NO_MORE;
		packet = next_packet(buffer, offset);
		if (packet.field != SPE_PADDING)
			break;
	}
	record->start = offset;
	__builtin_prefetch(buffer.data + MIN(offset + PREFETCH_DISTANCE, buffer.size));
	size_t limit = MIN(buffer.size, offset + SPE_RECORD_LIMIT);
	uint32_t present = 0;
	for (;; packet = next_packet(buffer, offset)) {
		if (UNLIKELY((present | BIT(SPE_INVALID)) & ~REPEATABLE & BIT(packet.field)))
			return SPE_DAMAGED;
		present |= BIT(packet.field);
		record->values[packet.field] = packet.payload;
		offset += packet.size;
		if (packet.field >= SPE_END)
			break;
		if (UNLIKELY(offset >= limit))
			return SPE_DAMAGED;
	}
	record->present = present;
	record->end = offset;
	uint32_t operations = present & OPERATIONS;
	return operations & (operations - 1) || !spe_has(record, SPE_PC) ? SPE_DAMAGED : SPE_READ;
}

size_t spe_find_record(struct bytes buffer, size_t offset)
{
	struct spe_record record;
	for (; offset < buffer.size; offset++) {
		/* Cores differ in which of the two comes first; from the second on, the first is missed. */
		uint32_t first = BIT(field_of_header[buffer.data[offset]]);
		if (first & (BIT(SPE_PC) | OPERATIONS) &&
		    spe_read_record(buffer, offset, &record) == SPE_READ && record.present & OPERATIONS &&
		    spe_has(&record, SPE_EVENTS))
			break;
	}
	return MIN(offset, buffer.size);
}

enum {
	SHAPE_SIZE = 8 * SPE_SHAPE_WORDS,
	RELEARN_INTERVAL =
	    64, /* once all places are taken, how many odd records pass for one to be learned */
};

/* Returns false if the record's meaning depends on where it lies, or it has too many packets. */
static bool describe(struct bytes buffer, const struct spe_record *record, struct spe_shape *shape)
{
	*shape = (struct spe_shape){.present = record->present, .size = record->end - record->start};
	uint8_t *mask = (uint8_t *)shape->mask, *headers = (uint8_t *)shape->headers;
	const uint8_t *bytes = buffer.data + record->start;
	size_t fields = 0;
	for (size_t at = 0; at < shape->size;) {
		struct spe_packet packet = spe_read_packet(buffer, record->start + at);
		if (packet.field == SPE_PADDING && bytes[at])
			return false;
		size_t payload = at + packet.size - packet.payload_size;
		for (; at < payload; at++) {
			mask[at] = UINT8_MAX;
			headers[at] = bytes[at];
		}
		at += packet.payload_size;
		if (!packet.payload_size)
			continue;
		if (fields == SPE_SHAPE_FIELDS)
			return false;
		shape->fields[fields] = packet.field;
		shape->payload_offsets[fields] = payload;
		shape->payload_masks[fields++] = UINT64_MAX >> (64 - 8 * packet.payload_size);
	}
	return true;
}

static void learn(struct spe_shapes *shapes, struct bytes buffer, const struct spe_record *record)
{
	if (record->end - record->start > SHAPE_SIZE ||
	    (shapes->count == SPE_SHAPES && ++shapes->learned % RELEARN_INTERVAL))
		return;
	struct spe_shape shape;
	if (describe(buffer, record, &shape))
		shapes
		    ->known[shapes->count < SPE_SHAPES ? shapes->count++
		                                       : shapes->learned / RELEARN_INTERVAL % SPE_SHAPES] =
		    shape;
}

/* It tries them all, which is quicker than a branch that cannot be predicted. */
static inline const struct spe_shape *find(const struct spe_shapes *shapes, const uint8_t *bytes)
{
	typedef uint64_t pair __attribute__((vector_size(16), aligned(1), may_alias));
	const pair *words = (const pair *)bytes;
	size_t found = 0;
	for (size_t i = 0; i < shapes->count; i++) {
		const pair *mask = (const pair *)shapes->known[i].mask;
		const pair *headers = (const pair *)shapes->known[i].headers;
		pair difference = {0};
#pragma GCC unroll 4
		for (size_t at = 0; at < SPE_SHAPE_WORDS / 2; at++)
			difference |= (words[at] & mask[at]) ^ headers[at];
		found |= (size_t)!(difference[0] | difference[1]) << i;
	}
	return found ? &shapes->known[__builtin_ctzll(found)] : NULL;
}

enum spe_reading spe_read_shaped(struct spe_shapes *shapes, struct bytes buffer, size_t offset,
                                 struct spe_record *record)
{
	while (offset < buffer.size && !buffer.data[offset])
		offset++;
	const uint8_t *bytes = buffer.data + offset;
	if (UNLIKELY(buffer.size - offset < SHAPE_SIZE + 8))
		return spe_read_record(buffer, offset, record);
	const struct spe_shape *shape = find(shapes, bytes);
	if (UNLIKELY(!shape)) {
		enum spe_reading reading = spe_read_record(buffer, offset, record);
		if (reading == SPE_READ && record->start == offset)
			learn(shapes, buffer, record);
		return reading;
	}
	__builtin_prefetch(buffer.data + MIN(offset + PREFETCH_DISTANCE, buffer.size));
	/* Unused entries write to SPE_INVALID. */
#pragma GCC unroll 12
	for (size_t i = 0; i < SPE_SHAPE_FIELDS; i++)
		record->values[shape->fields[i]] =
		    load_u64(bytes + shape->payload_offsets[i], HOST_IS_BIG_ENDIAN) &
		    shape->payload_masks[i];
	record->present = shape->present;
	record->start = offset;
	record->end = offset + shape->size;
	return SPE_READ;
}

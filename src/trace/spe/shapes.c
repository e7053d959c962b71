#include "trace/spe/shapes.h"

enum {
	SHAPE_SIZE = 8 * SPE_SHAPE_WORDS,
	PREFETCH_DISTANCE = 1024,
	PATIENCE = 64, /* once all places are taken, how many odd records pass for one to be learned */
};

/* False if the record's meaning depends on where it lies, or it has too many packets. */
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
	    (shapes->count == SPE_SHAPES && ++shapes->learned % PATIENCE))
		return;
	struct spe_shape shape;
	if (describe(buffer, record, &shape))
		shapes->known[shapes->count < SPE_SHAPES ? shapes->count++
		                                         : shapes->learned / PATIENCE % SPE_SHAPES] = shape;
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

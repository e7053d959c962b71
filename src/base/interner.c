#include "base/interner.h"

#include "base/hash.h"

static struct id_slot *probe(const struct interner *interner, const void *data, size_t size,
                             uint32_t hash)
{
	for (uint32_t at = hash;; at++) {
		struct id_slot *slot = &interner->index.slots[at & interner->index.mask];
		if (!slot->id_plus_one)
			return slot;
		if (slot->hash != hash)
			continue;
		const struct bytes *entry = &interner->entries.items[slot->id_plus_one - 1];
		if (entry->size == size && (!size || memcmp(entry->data, data, size) == 0))
			return slot;
	}
}

uint32_t interner_add(struct interner *interner, const void *data, size_t size)
{
	id_index_make_room(&interner->index, interner->entries.count);
	uint32_t hash = hash_bytes(data, size);
	struct id_slot *slot = probe(interner, data, size, hash);
	if (!slot->id_plus_one) {
		struct bytes copy = {arena_copy(&interner->storage, data, size), size};
		vec_push(&interner->entries, copy);
		*slot = (struct id_slot){.hash = hash, .id_plus_one = interner->entries.count};
	}
	return slot->id_plus_one - 1;
}

uint32_t interner_find(const struct interner *interner, const void *data, size_t size)
{
	if (!interner->entries.count)
		return NO_ID;
	return probe(interner, data, size, hash_bytes(data, size))->id_plus_one - 1;
}

void interner_free(struct interner *interner)
{
	vec_free(&interner->entries);
	free(interner->index.slots);
	arena_free(&interner->storage);
	*interner = (struct interner){0};
}

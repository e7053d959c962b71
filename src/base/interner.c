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

static inline uint32_t add_hashed(struct interner *interner, const void *data, size_t size,
                                  uint32_t hash)
{
	struct id_slot *slot = probe(interner, data, size, hash);
	if (!slot->id_plus_one) {
		struct bytes copy = {arena_copy(&interner->storage, data, size), size};
		vec_push(&interner->entries, copy);
		*slot = (struct id_slot){.hash = hash, .id_plus_one = interner->entries.count};
	}
	return slot->id_plus_one - 1;
}

uint32_t interner_add(struct interner *interner, const void *data, size_t size)
{
	id_index_make_room(&interner->index, interner->entries.count);
	return add_hashed(interner, data, size, hash_bytes(data, size));
}

void interner_add_batch(struct interner *interner, const struct bytes *strings, size_t count,
                        uint32_t *ids)
{
	while (interner->entries.count + count >= interner->index.mask / 2)
		id_index_grow(&interner->index);
	const struct id_slot *slots = interner->index.slots;
	uint32_t hashes[KEY_BATCH], mask = interner->index.mask;
	for (size_t i = 0; i < count; i++) {
		hashes[i] = hash_bytes(strings[i].data, strings[i].size);
		__builtin_prefetch(&slots[hashes[i] & mask]);
	}
	for (size_t i = 0; i < count; i++) {
		ids[i] = id_index_guess(&interner->index, hashes[i]);
		if (ids[i] != NO_ID)
			__builtin_prefetch(&interner->entries.items[ids[i]]);
	}
	for (size_t i = 0; i < count; i++) {
		struct bytes likely = ids[i] == NO_ID ? (struct bytes){0} : interner->entries.items[ids[i]];
		for (size_t at = 0; at < likely.size; at += 64)
			__builtin_prefetch(likely.data + at);
	}
	for (size_t i = 0; i < count; i++)
		ids[i] = add_hashed(interner, strings[i].data, strings[i].size, hashes[i]);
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

/*
 * A hash table of fixed-width rows of 64-bit words: a key, then values that start at zero. Rows get
 * dense ids in order of arrival. Adding moves the rows. Not thread-safe, except for lookups alone.
 */
#pragma once

#include "base/hash.h"
#include "base/id_index.h"

struct key_table {
	uint32_t key_words, value_words;
	uint32_t count, capacity;
	uint64_t *rows;
	struct id_index index;
};

#define KEY_TABLE(keys, values) ((struct key_table){.key_words = (keys), .value_words = (values)})

static inline uint64_t *key_table_key(const struct key_table *table, uint32_t id)
{
	return table->rows + (size_t)id * (table->key_words + table->value_words);
}

static inline uint64_t *key_table_values(const struct key_table *table, uint32_t id)
{
	return key_table_key(table, id) + table->key_words;
}

static inline bool words_equal(const uint64_t *a, const uint64_t *b, uint32_t count)
{
	uint64_t difference = 0;
#pragma GCC unroll 4
	for (uint32_t word = 0; word < count; word++)
		difference |= a[word] ^ b[word];
	return !difference;
}

static inline bool key_table_has_key(const struct key_table *table, uint32_t id,
                                     const uint64_t *key)
{
	return words_equal(key_table_key(table, id), key, table->key_words);
}

/* The slot that holds `key`, or the empty one where it belongs. */
static inline struct id_slot *key_table_probe(const struct key_table *table, const uint64_t *key,
                                              uint32_t hash)
{
	for (uint32_t at = hash;; at++) {
		struct id_slot *slot = &table->index.slots[at & table->index.mask];
		if (!slot->id_plus_one ||
		    (slot->hash == hash && key_table_has_key(table, slot->id_plus_one - 1, key)))
			return slot;
	}
}

void key_table_append(struct key_table *table, const uint64_t *key);

/* The id of `key`, which is added if new; it then equals the former count. */
static inline uint32_t key_table_add(struct key_table *table, const uint64_t *key)
{
	id_index_make_room(&table->index, table->count);
	uint32_t hash = hash_words(key, table->key_words);
	struct id_slot *slot = key_table_probe(table, key, hash);
	if (UNLIKELY(!slot->id_plus_one)) {
		key_table_append(table, key);
		*slot = (struct id_slot){.hash = hash, .id_plus_one = table->count};
	}
	return slot->id_plus_one - 1;
}

/*
 * key_table_add for up to KEY_BATCH keys that lie `stride` words apart. In a table larger than the
 * caches this is several times faster, since the misses overlap.
 */
void key_table_add_batch(struct key_table *table, const uint64_t *keys, size_t stride, size_t count,
                         uint32_t *ids);

/* The values of `key`, which is added if new. */
static inline uint64_t *key_table_at(struct key_table *table, const uint64_t *key)
{
	uint32_t id = key_table_add(table, key);
	return key_table_values(table, id);
}

/* Returns the id of the key, or NO_ID if it is absent. */
static inline uint32_t key_table_find(const struct key_table *table, const uint64_t *key)
{
	if (!table->count)
		return NO_ID;
	return key_table_probe(table, key, hash_words(key, table->key_words))->id_plus_one - 1;
}

/* Finds a key of two words. They stay in registers, which suits hot paths. */
static inline uint32_t key_table_find_pair(const struct key_table *table, uint64_t first,
                                           uint64_t second)
{
	uint32_t hash = hash_words((uint64_t[]){first, second}, 2);
	for (uint32_t at = hash; table->count; at++) {
		struct id_slot slot = table->index.slots[at & table->index.mask];
		if (!slot.id_plus_one)
			break;
		const uint64_t *key = key_table_key(table, slot.id_plus_one - 1);
		if (slot.hash == hash && key[0] == first && key[1] == second)
			return slot.id_plus_one - 1;
	}
	return NO_ID;
}

static inline uint32_t key_table_add_pair(struct key_table *table, uint64_t first, uint64_t second)
{
	uint32_t id = key_table_find_pair(table, first, second);
	return LIKELY(id != NO_ID) ? id : key_table_add(table, (uint64_t[]){first, second});
}

/* Spares an empty table from growing until it has `count` rows. */
void key_table_expect(struct key_table *table, size_t count);

/* Frees what only adding and finding need; the rows stay. */
void key_table_seal(struct key_table *table);

/* Leaves an empty table of the same shape. */
void key_table_free(struct key_table *table);

#include "base/key_table.h"

#include "base/alloc.h"
#include "base/id_index.h"

#include <string.h>

static void id_index_resize(struct id_index *index, uint64_t size)
{
	if (size > BIT(32))
		out_of_memory();
	uint32_t mask = size - 1;
	struct id_slot *slots = xcalloc_filled_soon(size, sizeof *slots);
	for (size_t old = 0; index->slots && old <= index->mask; old++) {
		struct id_slot slot = index->slots[old];
		if (!slot.id_plus_one)
			continue;
		uint32_t at = slot.hash & mask;
		while (slots[at].id_plus_one)
			at = (at + 1) & mask;
		slots[at] = slot;
	}
	free(index->slots);
	*index = (struct id_index){.slots = slots, .mask = mask};
}

void id_index_grow(struct id_index *index)
{
	id_index_resize(index, index->slots ? 2 * ((uint64_t)index->mask + 1) : 16);
}

/* A small table grows in place; only a large one is worth a copy into huge pages. */
static uint64_t *grow_rows(uint64_t *rows, size_t used, size_t size)
{
	enum {
		LARGE = 4 << 20
	};
	if (size < LARGE || !used)
		return xreallocarray(rows, size, 1);
	uint64_t *larger = memcpy(xmalloc_filled_soon(size, 1), rows, used);
	free(rows);
	return larger;
}

void key_table_append(struct key_table *table, const uint64_t *key)
{
	if (table->count == table->capacity) {
		table->capacity = MAX(table->capacity * 2, 8);
		size_t row_size = MAX(table->key_words + table->value_words, 1) * sizeof *key;
		table->rows = grow_rows(table->rows, table->count * row_size, table->capacity * row_size);
	}
	uint64_t *row = key_table_key(table, table->count++);
	for (uint32_t word = 0; word < table->key_words; word++)
		row[word] = key[word];
	memset(row + table->key_words, 0, table->value_words * sizeof *row);
}

static inline __attribute__((always_inline)) void add_batch(struct key_table *table,
                                                            const uint64_t *keys, size_t stride,
                                                            size_t count, uint32_t *ids,
                                                            uint32_t words)
{
	struct id_slot *slots = table->index.slots;
	uint32_t hashes[KEY_BATCH], mask = table->index.mask;
	for (size_t i = 0; i < count; i++) {
		hashes[i] = hash_words(keys + i * stride, words);
		__builtin_prefetch(&slots[hashes[i] & mask]);
	}
	for (size_t i = 0; i < count; i++) {
		ids[i] = id_index_guess(&table->index, hashes[i]);
		if (ids[i] != NO_ID)
			__builtin_prefetch(key_table_key(table, ids[i]) + words);
	}
	for (size_t i = 0; i < count; i++) {
		const uint64_t *key = keys + i * stride;
		if (LIKELY(ids[i] != NO_ID && words_equal(key_table_key(table, ids[i]), key, words)))
			continue;
		struct id_slot *slot = key_table_probe(table, key, hashes[i]);
		if (!slot->id_plus_one) {
			key_table_append(table, key);
			*slot = (struct id_slot){.hash = hashes[i], .id_plus_one = table->count};
		}
		ids[i] = slot->id_plus_one - 1;
	}
}

void key_table_add_batch(struct key_table *table, const uint64_t *keys, size_t stride, size_t count,
                         uint32_t *ids)
{
	while (table->count + count >= table->index.mask / 2)
		id_index_grow(&table->index);
	/* The usual widths have their loops unrolled. */
	if (table->key_words == 2)
		add_batch(table, keys, stride, count, ids, 2);
	else if (table->key_words == 3)
		add_batch(table, keys, stride, count, ids, 3);
	else if (table->key_words == 4)
		add_batch(table, keys, stride, count, ids, 4);
	else
		add_batch(table, keys, stride, count, ids, table->key_words);
}

void key_table_expect(struct key_table *table, size_t count)
{
	key_table_free(table);
	table->capacity = MIN(count, INT32_MAX);
	table->rows = xmalloc_filled_soon(
	    table->capacity, MAX(table->key_words + table->value_words, 1) * sizeof *table->rows);
	if (table->key_words)
		id_index_resize(&table->index, BIT(65 - __builtin_clzll((uint64_t)table->capacity + 4)));
}

void key_table_seal(struct key_table *table)
{
	free(table->index.slots);
	table->index = (struct id_index){0};
}

void key_table_free(struct key_table *table)
{
	free(table->rows);
	free(table->index.slots);
	*table = KEY_TABLE(table->key_words, table->value_words);
}

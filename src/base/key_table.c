#include "base/key_table.h"

#include "base/alloc.h"

void key_table_append(struct key_table *table, const uint64_t *key)
{
	if (table->count == table->capacity) {
		table->capacity = MAX(table->capacity * 2, 8);
		table->rows = xreallocarray(table->rows, table->capacity,
		                            (table->key_words + table->value_words) * sizeof *key);
	}
	uint64_t *row = key_table_key(table, table->count++);
	for (uint32_t word = 0; word < table->key_words; word++)
		row[word] = key[word];
	memset(row + table->key_words, 0, table->value_words * sizeof *row);
}

void key_table_free(struct key_table *table)
{
	free(table->rows);
	free(table->index.slots);
	*table = KEY_TABLE(table->key_words, table->value_words);
}

static const struct id_slot *home_slot(const struct key_table *table, const uint64_t *key)
{
	return &table->index.slots[(uint32_t)hash_words(key, table->key_words) & table->index.mask];
}

void key_table_prefetch(const struct key_table *table, const uint64_t *keys, size_t stride,
                        size_t count)
{
	enum {
		ROWS_IN_CACHE = 1 << 13
	};
	if (table->count < ROWS_IN_CACHE)
		return;
	for (size_t i = 0; i < count; i++)
		__builtin_prefetch(home_slot(table, keys + i * stride));
	for (size_t i = 0; i < count; i++) {
		uint32_t id_plus_one = home_slot(table, keys + i * stride)->id_plus_one;
		__builtin_prefetch(key_table_key(table, id_plus_one - !!id_plus_one));
	}
}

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

/* The symbols of an image, sorted, with one for each start. Built once, then read-only. */
#pragma once

#include "base/directory.h"
#include "base/vec.h"
#include "image/image.h"

typedef VEC(struct symbol) symbol_vec;

struct symbol_alias {
	uint64_t start;
	const char *name;
	uint64_t end;
	uint8_t binding, type;
};

struct symbol_table {
	symbol_vec list;
	struct directory directory;
	VEC(struct symbol_alias) aliases; /* the names that lost, by start */
};

/* Makes room in an empty table. */
void symbol_table_reserve(struct symbol_table *table, size_t count);

void symbol_table_add_alias(struct symbol_table *table, const struct symbol *symbol, bool demangle);

/*
 * Appends a symbol that starts no earlier than the last. Of two with one start, perf's choice
 * stays, which it makes on the names as shown; end == start stands for "has no size".
 */
static inline void symbol_table_add(struct symbol_table *table, const struct symbol *symbol,
                                    bool demangle)
{
	if (table->list.count && vec_last(&table->list)->start == symbol->start)
		symbol_table_add_alias(table, symbol, demangle);
	else
		vec_push(&table->list, *symbol);
}

/* Adds sorted symbols with distinct starts, except where the table has one with the same start. */
void symbol_table_merge(struct symbol_table *table, const symbol_vec *more);

/* Makes the table ready for lookups. */
void symbol_table_finish(struct symbol_table *table);

/* Returns how many symbols start at or before the address. */
size_t symbol_table_count_at_most(const struct symbol_table *table, uint64_t address);

/* Returns the last to start of the symbols that cover the address, or NULL. */
const struct symbol *symbol_table_find(const struct symbol_table *table, uint64_t address);

/* Returns one of the names that lost to the symbol; NULL once `index` is past the last. */
const struct symbol_alias *symbol_table_alias(const struct symbol_table *table,
                                              const struct symbol *symbol, size_t index);

void symbol_table_free(struct symbol_table *table);

/* Returns where a symbol without a size ends if nothing follows it. */
static inline uint64_t symbol_end_without_successor(uint64_t start)
{
	return align_up(start, 4096) + 4096;
}

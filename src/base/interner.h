/*
 * Gives each distinct byte string a dense id, in order of arrival. Stored copies never move, are
 * aligned to 8 bytes and end in NUL. A zeroed interner is empty. Not thread-safe, except for
 * lookups alone.
 */
#pragma once

#include "base/arena.h"
#include "base/id_index.h"
#include "base/vec.h"

struct interner {
	VEC(struct bytes) entries;
	struct id_index index;
	struct arena storage;
};

uint32_t interner_add(struct interner *interner, const void *data, size_t size);

/* interner_add for up to KEY_BATCH strings, whose cache misses overlap. */
void interner_add_batch(struct interner *interner, const struct bytes *strings, size_t count,
                        uint32_t *ids);

/* Returns the id of the string, or NO_ID if it is absent. */
uint32_t interner_find(const struct interner *interner, const void *data, size_t size);

void interner_free(struct interner *interner);

static inline uint32_t interner_add_string(struct interner *interner, const char *text)
{
	return interner_add(interner, text, strlen(text));
}

static inline const char *interner_string(const struct interner *interner, uint32_t id)
{
	return (const char *)interner->entries.items[id].data;
}

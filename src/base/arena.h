/* Memory that never moves and is freed all at once. A zeroed arena is empty. Not thread-safe. */
#pragma once

#include "base/basics.h"

struct arena {
	struct arena_block *blocks;
	size_t used, capacity; /* of the newest block */
};

/* Returns zeroed memory that is aligned to 8 bytes. */
void *arena_alloc(struct arena *arena, size_t size) __attribute__((returns_nonnull));

/* A copy with a NUL byte after it. */
void *arena_copy(struct arena *arena, const void *data, size_t size)
    __attribute__((returns_nonnull));

char *arena_strdup(struct arena *arena, const char *text) __attribute__((returns_nonnull));
char *arena_printf(struct arena *arena, const char *format, ...) PRINTF_LIKE(2);
void arena_free(struct arena *arena);

#define ARENA_NEW(arena, type) ((type *)arena_alloc((arena), sizeof(type)))
#define ARENA_ARRAY(arena, type, count) ((type *)arena_alloc((arena), sizeof(type) * (count)))

#include "base/arena.h"

#include "base/alloc.h"
#include "base/strbuf.h"

#include <string.h>

enum {
	FIRST_BLOCK = 256, /* each of many thousand images has an arena, mostly for one message */
	LARGEST_BLOCK = (2 << 20) - 64 /* with its header, one huge page */
};

struct arena_block {
	struct arena_block *older;
	uint8_t data[];
};

static void *take(struct arena *arena, size_t size)
{
	if (size > SIZE_MAX / 2)
		out_of_memory();
	size = align_up(size, 8);
	if (!arena->blocks || size > arena->capacity - arena->used) {
		size_t usual = arena->blocks ? MIN(arena->capacity * 2, LARGEST_BLOCK) : FIRST_BLOCK;
		size_t capacity = MAX(size, usual);
		struct arena_block *block = xmalloc_filled_soon(1, sizeof *block + capacity);
		block->older = arena->blocks;
		*arena = (struct arena){.blocks = block, .capacity = capacity};
	}
	void *memory = arena->blocks->data + arena->used;
	arena->used += size;
	return memory;
}

void *arena_alloc(struct arena *arena, size_t size)
{
	return memset(take(arena, size), 0, size);
}

void *arena_copy(struct arena *arena, const void *data, size_t size)
{
	uint8_t *copy = take(arena, size + 1);
	if (size)
		memcpy(copy, data, size);
	copy[size] = 0;
	return copy;
}

char *arena_strdup(struct arena *arena, const char *text)
{
	return arena_copy(arena, text, strlen(text));
}

char *arena_printf(struct arena *arena, const char *format, ...)
{
	AUTO(strbuf_free) struct strbuf text = {0};
	STRBUF_PRINT_ARGUMENTS(&text, format);
	return arena_copy(arena, text.data, text.size);
}

void arena_free(struct arena *arena)
{
	for (struct arena_block *block = arena->blocks, *older; block; block = older) {
		older = block->older;
		free(block);
	}
	*arena = (struct arena){0};
}

#include "base/directory.h"

#include "base/alloc.h"

enum {
	FEWEST_KEYS = 256
};

void directory_build(struct directory *directory, size_t count,
                     uint64_t (*key_of)(const void *items, size_t index), const void *items)
{
	directory_free(directory);
	if (count < FEWEST_KEYS || count > UINT32_MAX)
		return;
	/* The spread of the middle half sets the scale, since a few keys may lie far from the rest. */
	uint64_t middle = key_of(items, count / 2);
	uint64_t spread = key_of(items, count * 3 / 4) - key_of(items, count / 4);
	while (spread >> directory->shift >= count / 4)
		directory->shift++;
	if (directory->shift > 24)
		return;
	uint64_t reach = (uint64_t)(count / 2) << directory->shift;
	directory->base = middle - MIN(middle, reach);
	directory->buckets = count;
	directory->firsts = xcalloc_filled_soon(count + 1, sizeof *directory->firsts);
	for (size_t i = 0; i < count; i++) {
		uint64_t key = key_of(items, i), bucket = (key - directory->base) >> directory->shift;
		if (key < directory->base || bucket < count)
			directory->firsts[key < directory->base ? 0 : bucket + 1]++;
	}
	for (size_t bucket = 0; bucket < count; bucket++)
		directory->firsts[bucket + 1] += directory->firsts[bucket];
}

void directory_free(struct directory *directory)
{
	free(directory->firsts);
	*directory = (struct directory){0};
}

#include "base/id_index.h"

#include "base/alloc.h"

#include <string.h>

void id_index_grow(struct id_index *index)
{
	if (index->mask == UINT32_MAX)
		out_of_memory();
	uint32_t mask = index->slots ? index->mask * 2 + 1 : 15;
	struct id_slot *slots = xmalloc_filled_soon((size_t)mask + 1, sizeof *slots);
	memset(slots, 0, ((size_t)mask + 1) * sizeof *slots);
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

/* Sorting by keys of several words. */
#pragma once

#include "base/alloc.h"
#include "base/sort.h"

struct word_keys {
	const void *items;
	unsigned count;
	uint64_t (*word_of)(const void *items, size_t index,
	                    unsigned word); /* most significant first */
};

/* A later word is looked at only among ties. */
static inline void sort_from_word(struct word_keys keys, struct sort_pair *order, size_t count,
                                  unsigned word)
{
	for (size_t i = 0; i < count; i++)
		order[i].key = keys.word_of(keys.items, order[i].value, word);
	sort_pairs(order, count);
	for (size_t first = 0, end; word + 1 < keys.count && first < count; first = end) {
		for (end = first + 1; end < count && order[end].key == order[first].key;)
			end++;
		if (end - first > 1)
			sort_from_word(keys, order + first, end - first, word + 1);
	}
}

/* Returns pairs whose values are the items' indexes in order, for the caller to free. */
static inline struct sort_pair *order_by_words(struct word_keys keys, size_t count)
{
	struct sort_pair *order = xmalloc_filled_soon(count, sizeof *order);
	for (size_t i = 0; i < count; i++)
		order[i].value = i;
	sort_from_word(keys, order, count, 0);
	return order;
}

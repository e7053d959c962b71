#include "base/sort.h"

#include "base/alloc.h"

#include <string.h>

enum {
	DIGIT_BITS = 9,
	SHORT_ARRAY = 48
};

static void insertion_sort(struct sort_pair *pairs, size_t count)
{
	for (size_t i = 1; i < count; i++) {
		struct sort_pair pair = pairs[i];
		size_t at = i;
		for (; at && pairs[at - 1].key > pair.key; at--)
			pairs[at] = pairs[at - 1];
		pairs[at] = pair;
	}
}

static void distribute(const struct sort_pair *from, struct sort_pair *to, size_t count,
                       unsigned shift)
{
	size_t next[1 << DIGIT_BITS] = {0};
	for (size_t i = 0; i < count; i++)
		next[bit_field(from[i].key, shift, DIGIT_BITS)]++;
	size_t total = 0;
	for (size_t digit = 0; digit < ARRAY_COUNT(next); digit++) {
		size_t size = next[digit];
		next[digit] = total;
		total += size;
	}
	for (size_t i = 0; i < count; i++)
		to[next[bit_field(from[i].key, shift, DIGIT_BITS)]++] = from[i];
}

void sort_pairs(struct sort_pair *pairs, size_t count)
{
	if (count <= SHORT_ARRAY) {
		insertion_sort(pairs, count);
		return;
	}
	uint64_t varying_bits = 0;
	bool sorted = true;
	for (size_t i = 1; i < count; i++) {
		varying_bits |= pairs[i].key ^ pairs[0].key;
		sorted &= pairs[i - 1].key <= pairs[i].key;
	}
	if (sorted)
		return;
	AUTO_FREE struct sort_pair *spare = xmalloc_filled_soon(count, sizeof *pairs);
	struct sort_pair *from = pairs, *to = spare;
	while (varying_bits) {
		unsigned shift = __builtin_ctzll(varying_bits);
		varying_bits &= ~((BIT(DIGIT_BITS) - 1) << shift);
		distribute(from, to, count, shift);
		struct sort_pair *filled = to;
		to = from;
		from = filled;
	}
	if (from != pairs)
		memcpy(pairs, from, count * sizeof *pairs);
}

int compare_u32(const void *a, const void *b)
{
	return COMPARE(*(const uint32_t *)a, *(const uint32_t *)b);
}

int compare_u64(const void *a, const void *b)
{
	return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

int compare_strings(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Hash functions. They are for tables only: no output may depend on their values. */
#pragma once

#include "base/basics.h"

#include <string.h>

static inline uint64_t hash_step(uint64_t hash, uint64_t word)
{
	hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
	return hash ^ hash >> 32;
}

static inline uint64_t hash_word(uint64_t word)
{
	return hash_step(hash_step(1, word), 0);
}

/* An index for a small cache, at the cost of one multiplication. */
static inline size_t hash_top_bits(uint64_t word, unsigned bits)
{
	return word * UINT64_C(0x9e3779b97f4a7c15) >> (64 - bits);
}

static inline uint64_t hash_words(const uint64_t *words, size_t count)
{
	uint64_t hash = 1;
#pragma GCC unroll 4
	for (size_t i = 0; i < count; i++)
		hash = hash_step(hash,
		                 words[i]); /* NOLINT(clang-analyzer-core.CallAndMessage): it loses count */
	return hash_step(hash, 0);
}

static inline uint64_t hash_bytes(const void *data, size_t size)
{
	const uint8_t *at = data;
	uint64_t hash = size, tail = 0;
	if (size >= 32) {
		/* Four chains of multiplications, which do not wait for each other. */
		uint64_t second = 2, third = 3, fourth = 4;
		for (; size >= 32; size -= 32, at += 32) {
			const unaligned_u64 *words = (const unaligned_u64 *)at;
			hash = hash_step(hash, words[0]);
			second = hash_step(second, words[1]);
			third = hash_step(third, words[2]);
			fourth = hash_step(fourth, words[3]);
		}
		hash = hash_step(hash_step(hash_step(hash, 0) + second, third), fourth);
	}
	for (; size >= 8; size -= 8, at += 8)
		hash = hash_step(hash, *(const unaligned_u64 *)at);
	for (size_t i = 0; i < size; i++)
		tail = tail << 8 | at[i];
	return hash_step(hash_step(hash, tail), 0);
}

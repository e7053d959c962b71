/* Five stages of unlike work, taken in turn. -DEXTRA=20 gives `search` 20% more to do. */
#include <stdint.h>
#include <stdio.h>

#ifndef EXTRA
#define EXTRA 0
#endif

#define STAGE static __attribute__((noinline)) uint64_t

enum {
	ROUNDS = 400,
	TABLE_SIZE = 1 << 14,
};

STAGE fill(uint32_t *table, uint64_t state)
{
	for (int i = 0; i < TABLE_SIZE; i++) {
		state = state * 6364136223846793005U + 1442695040888963407U;
		table[i] = state >> 40;
	}
	return state;
}

STAGE search(const uint32_t *table, uint64_t state)
{
	for (int i = 0; i < 600 * (100 + EXTRA); i++)
		state += table[(state + i) % TABLE_SIZE];
	return state;
}

STAGE divide(uint64_t state)
{
	for (uint64_t i = 1; i < 30000; i++)
		state += state / i + i;
	return state;
}

STAGE mix(uint64_t state)
{
	for (int i = 0; i < 100000; i++)
		state = (state ^ state >> 29) * 0xbf58476d1ce4e5b9U + 1;
	return state;
}

STAGE count(const uint32_t *table, uint64_t state)
{
	for (int i = 0; i < TABLE_SIZE; i++)
		for (uint32_t bits = table[i] & 0xff; bits; bits >>= 2)
			state += bits;
	return state;
}

int main(void)
{
	uint32_t table[TABLE_SIZE];
	uint64_t state = 1;
	for (int round = 0; round < ROUNDS; round++)
		state = count(table, mix(divide(search(table, fill(table, state)))));
	printf("%d\n", (int)(state & 1));
	return 0;
}

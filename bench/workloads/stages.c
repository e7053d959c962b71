/*
 * usage: stages ROUNDS SEARCH OTHERS
 *
 * Five stages of unlike work, taken in turn. SEARCH is how much `search` has to do, and OTHERS how
 * much the rest have, in percent.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#define STAGE static __attribute__((noinline)) uint64_t

enum {
	TABLE_SIZE = 1 << 14,
};

STAGE fill(uint32_t *table, uint64_t state, int work)
{
	for (int i = 0; i < TABLE_SIZE * work / 100; i++) {
		state = state * 6364136223846793005U + 1442695040888963407U;
		table[i % TABLE_SIZE] = state >> 40;
	}
	return state;
}

STAGE search(const uint32_t *table, uint64_t state, int work)
{
	for (int i = 0; i < 600 * work; i++)
		state += table[(state + i) % TABLE_SIZE];
	return state;
}

STAGE divide(uint64_t state, uint64_t work)
{
	for (uint64_t i = 1; i < 300 * work; i++)
		state += state / i + i;
	return state;
}

STAGE mix(uint64_t state, int work)
{
	for (int i = 0; i < 1000 * work; i++)
		state = (state ^ state >> 29) * 0xbf58476d1ce4e5b9U + 1;
	return state;
}

STAGE count(const uint32_t *table, uint64_t state, int work)
{
	for (int i = 0; i < TABLE_SIZE * work / 100; i++)
		for (uint32_t bits = table[i % TABLE_SIZE] & 0xff; bits; bits >>= 2)
			state += bits;
	return state;
}

int main(int argc, char **argv)
{
	if (argc != 4)
		return 1;
	long rounds = strtol(argv[1], NULL, 10);
	int searched = (int)strtol(argv[2], NULL, 10), others = (int)strtol(argv[3], NULL, 10);
	uint32_t table[TABLE_SIZE];
	uint64_t state = fill(table, 1, 100);
	for (long round = 0; round < rounds; round++) {
		state = search(table, fill(table, state, others), searched);
		state = count(table, mix(divide(state, others), others), others);
	}
	printf("%d\n", (int)(state & 1));
	return 0;
}

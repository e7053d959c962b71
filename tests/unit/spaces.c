/* Address spaces against a model that keeps one mapping for each address. */
#include "timeline/spaces.h"

#include "support/support.h"

enum {
	ADDRESSES = 64,
	VERSIONS = 600
};

/* The model's addresses straddle the top of the address space, where arithmetic wraps. */
static uint64_t address_of(size_t index)
{
	return index < ADDRESSES / 2 ? index : UINT64_MAX - (ADDRESSES - 1 - index);
}

static void every_version_stays_as_it_was(void **state)
{
	(void)state;
	struct generator random = {3};
	AUTO(spaces_free) struct spaces spaces = {0};
	uint32_t versions[VERSIONS] = {EMPTY_SPACE}, models[VERSIONS][ADDRESSES];
	memset(models[0], 0xff, sizeof models[0]);
	for (uint32_t version = 1; version < VERSIONS; version++) {
		uint32_t parent = random_below(&random, 4) ? version - 1 : random_below(&random, version);
		size_t first = random_below(&random, ADDRESSES),
		       length = random_below(&random, version % 9 ? 5 : ADDRESSES);
		size_t last = MIN(first + length, ADDRESSES - 1);
		uint32_t mapping = random_below(&random, 8) ? version : NO_ID;
		versions[version] =
		    spaces_map(&spaces, versions[parent], address_of(first), address_of(last), mapping);
		for (size_t i = 0; i < ADDRESSES; i++)
			models[version][i] = i >= first && i <= last ? mapping : models[parent][i];
	}
	for (size_t version = 0; version < VERSIONS; version++) {
		for (size_t i = 0; i < ADDRESSES; i++) {
			struct space_node piece = spaces_find(&spaces, versions[version], address_of(i));
			assert_in_range(address_of(i), piece.start, piece.last);
			for (size_t other = 0; other < ADDRESSES; other++)
				if (address_of(other) >= piece.start && address_of(other) <= piece.last)
					assert_int_equal(piece.mapping, models[version][other]);
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(every_version_stays_as_it_was)};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "image/dwarf/range_map.h"
#include "support/support.h"

enum {
	ADDRESSES = 40
};

static void check_against_painting(struct generator *generator, enum range_priority priority)
{
	AUTO_VEC address_range_vec spans = {0};
	uint32_t painted[ADDRESSES];
	memset(painted, 0xff, sizeof painted);
	for (uint64_t left = random_below(generator, 12); left; left--) {
		struct address_range span = {.start = random_below(generator, ADDRESSES),
		                             .end = random_below(generator, ADDRESSES),
		                             .owner = random_below(generator, 5)};
		vec_push(&spans, span);
		for (uint64_t address = span.start; address < span.end; address++)
			if (priority == LAST_RANGE_WINS || painted[address] == NO_ID)
				painted[address] = span.owner;
	}
	ranges_flatten(&spans, priority);
	for (uint64_t address = 0; address < ADDRESSES; address++)
		assert_int_equal(ranges_owner_at(&spans, address), painted[address]);
}

static void flattening_equals_painting(void **state)
{
	(void)state;
	struct generator generator = {1};
	for (unsigned round = 0; round < 5000; round++)
		check_against_painting(&generator, round % 2 ? FIRST_RANGE_WINS : LAST_RANGE_WINS);
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(flattening_equals_painting)};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "image/common_name.h"

#include "base/alloc.h"
#include "support/support.h"

static void functions_lose_what_a_build_adds(void **state)
{
	(void)state;
	static const struct {
		const char *name, *common;
		bool is_cold;
	} cases[] = {
	    {"parse.isra.0", "parse", false},
	    {"parse.part.3.constprop.12.isra.0", "parse", false},
	    {"parse.lto_priv.0.cold", "parse", true},
	    {"parse.cold.7", "parse", true},
	    {"parse.__uniq.2384923.llvm.1209384", "parse", false},
	    {"parse.1234", "parse", false},
	    {"parse.1234.cold", "parse", true},
	    {"_ZN2ns4workEd.constprop.0.cold", "ns::work", true},
	    {"_ZN4sums5total17h0123456789abcdefE.llvm.88", "sums::total", false},
	    {"_RNvCs15kBYyAo9fc_7mycrate7example.llvm.88", "mycrate::example", false},
	    {"sums::total::h0123456789abcdef", "sums::total", false},
	    {"main._omp_fn.1.cold", "main._omp_fn.1", true},
	};
	for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
		bool is_cold;
		AUTO_FREE char *common = common_function_name(cases[i].name, &is_cold);
		assert_string_equal(common, cases[i].common);
		assert_int_equal(is_cold, cases[i].is_cold);
	}
	AUTO_FREE char *signature = common_function_signature("_ZN2ns4workEd.isra.0");
	assert_string_equal(signature, "ns::work(double)");
}

static void other_dots_stay(void **state)
{
	(void)state;
	static const char *const names[] = {
	    "",           ".",           ".cold",          ".part.1",    "bytes.clone",
	    "main.part",  "main.init.0", "main.f.func1.2", "memcpy@plt", "JS:*run app.js:12",
	    "sums::hash", "v 1.2",
	};
	for (size_t i = 0; i < ARRAY_COUNT(names); i++) {
		AUTO_FREE char *common = common_function_name(names[i], NULL);
		assert_string_equal(common, names[i]);
	}
}

static void binaries_lose_versions_and_hashes(void **state)
{
	(void)state;
	static const char *const cases[][2] = {
	    {"libssl.so.3.0.2", "libssl.so"},
	    {"libc-2.31.so", "libc.so"},
	    {"bench-1a2b3c4d5e6f7a8b", "bench"},
	    {"[JIT] tid 77", "[JIT]"},
	    {"7z", "7z"},
	    {"app-face", "app-face"},
	    {"", ""},
	};
	for (size_t i = 0; i < ARRAY_COUNT(cases); i++) {
		AUTO_FREE char *common = common_binary_name(cases[i][0]);
		assert_string_equal(common, cases[i][1]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
	    cmocka_unit_test(functions_lose_what_a_build_adds),
	    cmocka_unit_test(other_dots_stay),
	    cmocka_unit_test(binaries_lose_versions_and_hashes),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "query/short_names.h"

#include "base/strbuf.h"
#include "base/text.h"
#include "image/own_code.h"
#include "support/support.h"

#define JSON "nlohmann::basic_json<std::map, std::vector, bool>"

/* Pairs of a name and its short form, up to NULL. */
static void check(const char *const *pairs)
{
	AUTO(short_names_free) struct short_names names = {0};
	for (size_t i = 0; pairs[i]; i += 2)
		short_names_add(&names, pairs[i]);
	short_names_settle(&names);
	for (size_t i = 0; pairs[i]; i += 2)
		assert_string_equal(short_name(&names, pairs[i]), pairs[i + 1]);
}

static void a_lone_name_keeps_its_last_scope(void **state)
{
	(void)state;
	static const char *const cases[][3] = {
	    {"nlohmann::detail::lexer<" JSON ", char const*>::get", "lexer<…>::get"},
	    {"v8::internal::(anonymous namespace)::Invoke", "internal::Invoke"},
	    {"app::geometry::vector<double>::operator/=", "vector<…>::operator/="},
	    {"std::vector<" JSON " >::operator[]", "vector<…>::operator[]"},
	    {"std::operator<< <std::char_traits<char> >", "std::operator<< <…>"},
	    {"app::detail::iterator<" JSON " >::operator->", "iterator<…>::operator->"},
	    {"app::run(int, char const**)::{lambda(long, long)#2}::operator()",
	     "run(…)::{lambda(…)#2}::operator()"},
	    {"<core::iter::adapters::map::Map<I,F> as core::iter::traits::Iterator>::fold",
	     "Map<I,F>::fold"},
	    {"core::iter::range::<impl core::iter::Iterator for core::ops::Range<A>>::next",
	     "Range<A>::next"},
	    {"app::scoring::score::{{closure}} (main.rs:3)", "score::{{closure}} (main.rs:3)"},
	    {"example.com/shop/cart.(*Cart[go.shape.int]).Total", "cart.(*Cart[…]).Total"},
	    {"py::Cart.total:/home/me/shop/cart.py", "py::Cart.total:cart.py"},
	    {"JS:*total /home/me/shop/cart.js:12:3", "JS:*total cart.js:12:3"},
	    {"a_long_name_of_a_plain_function_in_c", "a_long_name_of_a_plain_function_in_c"},
	    {"one::two::three::unpaired<bracket::get", "one::two::three::unpaired<bracket::get"},
	};
	for (size_t i = 0; i < ARRAY_COUNT(cases); i++)
		check(cases[i]);
}

static void names_keep_what_tells_them_apart(void **state)
{
	(void)state;
	check((const char *[]){"json::lexer<" JSON ", int>::get", "lexer<…int>::get",
	                       "json::lexer<" JSON ", long>::get", "lexer<…long>::get",
	                       "json::lexer<" JSON ", long>::scan", "lexer<…>::scan", NULL});
	check((const char *[]){"app::formats::json::lexer::get", "json::lexer::get",
	                       "app::formats::yaml::lexer::get", "yaml::lexer::get", NULL});
	check((const char *[]){"py::<module>:/app/shop/__init__.py", "py::<module>:shop/__init__.py",
	                       "py::<module>:/app/bank/__init__.py", "py::<module>:bank/__init__.py",
	                       NULL});
}

static void any_names_stay_distinct(void **state)
{
	(void)state;
	static const char *const pieces[] = {"a",      "lexer",      "a_rather_long_scope",
	                                     "::",     "::",         "<",
	                                     ">",      "<int>",      "<map<a, b> >",
	                                     "(",      ")",          "(char, long)",
	                                     "/",      ".",          " as ",
	                                     "<impl ", " for ",      "operator",
	                                     "py::",   ":",          " ",
	                                     "é",      "…",          "[",
	                                     "]",      "{{closure}}"};
	struct generator generator = {17};
	for (int round = 0; round < 200; round++) {
		AUTO(short_names_free) struct short_names names = {0};
		AUTO(strbuf_free) struct strbuf name = {0};
		for (int i = 0; i < 100; i++) {
			name.size = 0;
			strbuf_puts(&name, round % 2 ? "some::outer::scope::of<it, all>" : "");
			for (uint64_t left = 1 + random_below(&generator, 8); left; left--)
				strbuf_puts(&name, pieces[random_below(&generator, ARRAY_COUNT(pieces))]);
			short_names_add(&names, strbuf_string(&name));
		}
		short_names_settle(&names);
		AUTO(interner_free) struct interner seen = {0};
		for (uint32_t id = 0; id < names.whole.entries.count; id++) {
			const char *whole = interner_string(&names.whole, id),
			           *text = short_name(&names, whole);
			assert_int_equal(interner_add_string(&seen, text), id);
			assert_in_range(strlen(text), 1, strlen(whole));
			for (size_t size; *text; text += size)
				assert_true((size = utf8_character_size(text, strlen(text))));
		}
	}
}

static void sources_are_told_apart_by_path(void **state)
{
	(void)state;
	static const char *const foreign[] = {
	    "/usr/bin/../lib/gcc/x86_64-linux-gnu/12/../../../../include/c++/12/bits/stl_algo.h",
	    "/usr/include/x86_64-linux-gnu/bits/string_fortified.h",
	    "/usr/include/stdlib.h",
	    "/rustc/90b35a62/library/core/src/iter/range.rs",
	    "/usr/lib/go-1.19/src/runtime/malloc.go",
	    "/usr/local/go/src/sort/sort.go",
	    "runtime/proc.go",
	    "/usr/lib/python3.12/json/encoder.py",
	    "<frozen importlib._bootstrap>"};
	static const char *const own[] = {"/home/me/app/src/runtime/loop.c",
	                                  "/home/me/app/src/runtime/loop.go",
	                                  "/home/me/go/src/example.com/a/sort.go",
	                                  "/usr/include/nlohmann/json.hpp",
	                                  "/home/me/core/src/lib.rs",
	                                  "/usr/lib/python3/dist-packages/yaml/parser.py"};
	for (size_t i = 0; i < ARRAY_COUNT(foreign); i++)
		assert_false(source_is_own(foreign[i]));
	for (size_t i = 0; i < ARRAY_COUNT(own); i++)
		assert_true(source_is_own(own[i]));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
	    cmocka_unit_test(a_lone_name_keeps_its_last_scope),
	    cmocka_unit_test(names_keep_what_tells_them_apart),
	    cmocka_unit_test(any_names_stay_distinct),
	    cmocka_unit_test(sources_are_told_apart_by_path),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

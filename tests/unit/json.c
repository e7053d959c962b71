#include "base/json.h"

#include "base/text.h"
#include "support/support.h"

#include <math.h>

static void values_nest_and_keep_their_precision(void **state)
{
	(void)state;
	AUTO(strbuf_free) struct strbuf text = {0};
	struct json json = {.out = &text};
	json_object(&json, NULL);
	json_address(&json, "address", UINT64_MAX);
	json_name(&json, "<a>");
	json_array(&json, NULL);
	json_signed(&json, NULL, INT64_MIN);
	json_double(&json, NULL, 0.1 + 0.2);
	json_double(&json, NULL, NAN);
	json_new_line(&json);
	json_rounded(&json, NULL, -1.0504, 3);
	json_rounded(&json, NULL, -0.0001, 2);
	json_rounded(&json, NULL, 99.999, 2);
	json_rounded(&json, NULL, INFINITY, 2);
	json_end_array(&json);
	json_string(&json, "none", NULL);
	json_string(&json, "text", "</script>\xc3\xa9\xe9\x1b\xc2\x9b\xe2\x80\xa9\"\\x41");
	json_end_object(&json);
	assert_string_equal(strbuf_string(&text),
	                    "{\"address\":\"0xffffffffffffffff\",\"\\u003ca\\u003e\":"
	                    "[-9223372036854775808,0.30000000000000004,null,\n-1.05,0,100,null],"
	                    "\"none\":null,\"text\":\"\\u003c/script\\u003e\xc3\xa9\\\\xe9"
	                    "\\u001b\\u009b\\u2029\\\"\\\\x5cx41\"}");
}

static unsigned read_hex(const char *digits, size_t count)
{
	AUTO_FREE char *copy = xstrndup(digits, count);
	return strtoul(copy, NULL, 16);
}

/* What a JSON reader does with the text between the quotes. */
static void undo_escapes(const char *at, const char *end, struct strbuf *out)
{
	for (; at < end; at++) {
		assert_true(*at != '"');
		if (*at != '\\') {
			strbuf_putc(out, *at);
		} else if (*++at != 'u') {
			assert_non_null(strchr("nt\"\\", *at));
			strbuf_add(out, *at == 'n' ? "\n" : *at == 't' ? "\t" : at, 1);
		} else {
			unsigned code = read_hex(at + 1, 4);
			strbuf_puts(out, code >= 0x2028 ? "\xe2\x80" : code >= 0x80 ? "\xc2" : "");
			strbuf_putc(out, (char)(code >= 0x2028 ? code + 0x80 : code));
			at += 4;
		}
	}
}

static void any_bytes_are_harmless_and_come_back(void **state)
{
	(void)state;
	static const char alphabet[] = "\\\\xx4a\"<>&\n\t\0\x1b\x7f\xc2\x9b\xe2\x80\xa8\xed\xa0\xff";
	struct generator random = {1};
	for (int round = 0; round < 50000; round++) {
		char given[12];
		size_t size = random_below(&random, sizeof given);
		for (size_t i = 0; i < size; i++)
			given[i] = alphabet[random_below(&random, sizeof alphabet - 1)];
		AUTO(strbuf_free) struct strbuf text = {0}, visible = {0}, read = {0}, back = {0};
		json_bytes(&(struct json){.out = &text}, NULL, given, size);
		strbuf_add_visible(&visible, text.data, text.size);
		assert_string_equal(strbuf_string(&visible), strbuf_string(&text));
		assert_null(strpbrk(text.data, "<>&"));
		undo_escapes(text.data + 1, text.data + text.size - 1, &read);
		for (const char *at = strbuf_string(&read); at < read.data + read.size;) {
			bool group = text_starts_with(at, "\\x") && strspn(at + 2, "0123456789abcdef") >= 2;
			strbuf_putc(&back, (char)(group ? read_hex(at + 2, 2) : (uint8_t)*at));
			at += group ? 4 : 1;
		}
		assert_int_equal(back.size, size);
		assert_memory_equal(strbuf_string(&back), given, size);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
	    cmocka_unit_test(values_nest_and_keep_their_precision),
	    cmocka_unit_test(any_bytes_are_harmless_and_come_back),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

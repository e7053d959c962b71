#include "base/cursor.h"
#include "base/directory.h"
#include "base/file.h"
#include "base/interner.h"
#include "base/key_table.h"
#include "base/output.h"
#include "base/parallel.h"
#include "base/sort.h"
#include "base/text.h"
#include "support/support.h"

#include <glob.h>
#include <inttypes.h>
#include <stdio.h>

static void tables_give_dense_stable_ids(void **state)
{
	(void)state;
	struct generator random = {1};
	AUTO(key_table_free) struct key_table table = KEY_TABLE(2, 1);
	AUTO(interner_free) struct interner interner = {0};
	uint64_t expected[5000] = {0};
	for (int i = 0; i < 50000; i++) {
		uint64_t n = random_below(&random, ARRAY_COUNT(expected)), key[] = {n << 40, n % 7};
		uint32_t id = key_table_add(&table, key);
		assert_int_equal(interner_add(&interner, key, sizeof key), id);
		assert_int_equal(++key_table_values(&table, id)[0], ++expected[n]);
		assert_int_equal(key_table_find(&table, key), id);
		key[1]++;
		assert_int_equal(key_table_find(&table, key), NO_ID);
		assert_int_equal(interner_find(&interner, key, sizeof key), NO_ID);
	}
}

static void batches_give_the_ids_that_single_keys_do(void **state)
{
	(void)state;
	struct generator random = {7};
	for (uint32_t words = 1; words <= 6; words++) {
		AUTO(key_table_free) struct key_table single = KEY_TABLE(words, 1), batched = single;
		AUTO(interner_free) struct interner interner = {0};
		for (int round = 0; round < 100; round++) {
			uint64_t keys[KEY_BATCH][6] = {0};
			struct bytes strings[KEY_BATCH];
			uint32_t key_ids[KEY_BATCH], string_ids[KEY_BATCH];
			size_t count = random_below(&random, KEY_BATCH + 1);
			for (size_t i = 0; i < count; i++) {
				keys[i][random_below(&random, words)] = random_below(&random, 8 + 4 * round);
				strings[i] = (struct bytes){(const uint8_t *)keys[i], sizeof **keys * words};
			}
			key_table_add_batch(&batched, keys[0], ARRAY_COUNT(keys[0]), count, key_ids);
			interner_add_batch(&interner, strings, count, string_ids);
			for (size_t i = 0; i < count; i++) {
				uint32_t id = key_table_add(&single, keys[i]);
				assert_int_equal(key_ids[i], id);
				assert_int_equal(string_ids[i], id);
				if (words == 2)
					assert_int_equal(key_table_find_pair(&batched, keys[i][0], keys[i][1]), id);
			}
		}
	}
}

static size_t count_entries(const char *folder)
{
	AUTO_FREE char *pattern = xasprintf("%s/*", folder);
	glob_t found = {0};
	glob(pattern, 0, NULL, &found); /* NOLINT(concurrency-mt-unsafe) */
	size_t count = found.gl_pathc;
	globfree(&found);
	return count;
}

static void an_unfinished_output_has_no_name(void **state)
{
	(void)state;
	char folder[] = "/tmp/hotlens-test-XXXXXX";
	assert_non_null(mkdtemp(folder));
	AUTO_FREE char *path = xasprintf("%s/output", folder);
	for (size_t round = 0; round < 2; round++) {
		AUTO(pending_file_close) struct pending_file file;
		assert_ok(pending_file_open(&file, path, 0600));
		assert_ok(write_all(file.fd, path, "ab", round + 1));
		/* Some file systems have no files without names. */
		assert_int_equal(count_entries(folder), round + !!file.temporary_path);
		assert_ok(pending_file_commit(&file));
		struct stat status;
		assert_int_equal(stat(path, &status), 0);
		assert_int_equal(status.st_size, round + 1);
		assert_int_equal(count_entries(folder), 1);
	}
	unlink(path);
	rmdir(folder);
}

static void sorting_is_stable(void **state)
{
	(void)state;
	struct generator random = {2};
	for (size_t count = 0; count < 3000; count += 1 + count / 2) {
		uint64_t mask = random_word(&random);
		mask &= random_word(&random) | BIT(63);
		AUTO_FREE struct sort_pair *pairs = NEW_ARRAY(struct sort_pair, count);
		for (size_t i = 0; i < count; i++)
			pairs[i] = (struct sort_pair){hash_word(random_below(&random, 200)) & mask, i};
		sort_pairs(pairs, count);
		for (size_t i = 1; i < count; i++) {
			assert_true(pairs[i - 1].key <= pairs[i].key);
			if (pairs[i - 1].key == pairs[i].key)
				assert_true(pairs[i - 1].value < pairs[i].value);
			else
				assert_int_equal(count_at_most(pairs, count, sizeof *pairs, pairs[i].key - 1), i);
		}
	}
}

static uint64_t word_at(const void *words, size_t index)
{
	return ((const uint64_t *)words)[index];
}

static void a_directory_never_narrows_past_the_answer(void **state)
{
	(void)state;
	struct generator random = {4};
	uint64_t keys[1000];
	for (unsigned width = 1; width < 64; width += 2) {
		uint64_t base = width % 3 ? random_word(&random) : -BIT(width - 1);
		for (size_t i = 0; i < ARRAY_COUNT(keys); i++)
			keys[i] = i % 10 ? base + random_below(&random, BIT(width)) : random_word(&random);
		qsort(keys, ARRAY_COUNT(keys), sizeof *keys, compare_u64);
		AUTO(directory_free) struct directory directory = {0};
		directory_build(&directory, ARRAY_COUNT(keys), word_at, keys);
		for (size_t i = 0; i < 3 * ARRAY_COUNT(keys); i++) {
			uint64_t address = keys[i / 3] + i % 3 - 1;
			size_t low = 0, high = ARRAY_COUNT(keys);
			directory_narrow(&directory, address, &low, &high);
			assert_in_range(count_at_most(keys, ARRAY_COUNT(keys), sizeof *keys, address), low,
			                high);
		}
	}
}

static void percentages_round_as_printf_does(void **state)
{
	(void)state;
	AUTO(strbuf_free) struct strbuf text = {0};
	for (int total = 1; total <= 8000; total += 199 + total % 2) {
		for (int part = 0; part <= total; part++) {
			char expected[32];
			snprintf(expected, sizeof expected, "%7.2f", 100.0 * part / total);
			text.size = 0;
			strbuf_two_decimals(&text, 100.0 * part / total, 7);
			assert_string_equal(strbuf_string(&text), expected);
		}
	}
}

static void integers_are_written_as_printf_does(void **state)
{
	(void)state;
	AUTO(strbuf_free) struct strbuf text = {0};
	for (uint64_t i = 0, ten = 1; i < 64; ten = ++i % 20 ? ten * 10 : 1) {
		const uint64_t values[] = {ten - 1, ten, BIT(i) - 1, BIT(i), UINT64_MAX - i};
		for (size_t k = 0; k < ARRAY_COUNT(values); k++) {
			int width = (int)(i % 23);
			AUTO_FREE char *expected =
			    xasprintf("%*" PRIu64 "%0*" PRIx64, width, values[k], width, values[k]);
			text.size = 0;
			strbuf_decimal(&text, values[k], width, ' ');
			strbuf_hex(&text, values[k], width, '0');
			assert_string_equal(strbuf_string(&text), expected);
		}
	}
}

static void untrusted_text_cannot_drive_a_terminal(void **state)
{
	(void)state;
	AUTO(strbuf_free) struct strbuf text = {0};
	strbuf_puts_visible(&text, "a\033[2J\n\tµ\xc2\x9b\xff\xe2\x82");
	assert_string_equal(strbuf_string(&text), "a\\x1b[2J\\x0a\tµ\\xc2\\x9b\\xff\\xe2\\x82");
	for (int byte = 1; byte < 256; byte++) {
		char word[] = "0123456789abcdef";
		word[byte % 16] = (char)byte;
		text.size = 0;
		strbuf_puts_visible(&text, word);
		assert_int_equal(text.size, (byte >= ' ' && byte <= '~') || byte == '\t' ? 16 : 19);
	}
	assert_int_equal(edit_distance("wrok", "work"), 1);
	assert_int_equal(edit_distance("", "abc"), 3);
}

static void a_cursor_never_leaves_its_bytes(void **state)
{
	(void)state;
	const uint8_t data[] = {0xe5, 0x8e, 0x26, 0x7f, 1, 2, 3};
	struct cursor cursor = cursor_over((struct bytes){data, sizeof data}, !HOST_IS_BIG_ENDIAN);
	assert_int_equal(cursor_uleb(&cursor), 624485);
	assert_int_equal(cursor_sleb(&cursor), -1);
	assert_int_equal(cursor_u16(&cursor), 0x102);
	assert_false(cursor.overrun);
	assert_null(cursor_take_array(&cursor, BIT(61), 8));
	assert_true(cursor.overrun);
	assert_int_equal(cursor_u8(&cursor), 0);
}

static struct error *print_index(void *context, unsigned worker, size_t index, struct strbuf *text)
{
	(void)worker;
	strbuf_printf(text, "%zu,", index);
	return index >= *(size_t *)context ? error_new("failed at %zu.", index) : NULL;
}

static void parallel_text_and_errors_do_not_depend_on_threads(void **state)
{
	(void)state;
	size_t failing = 700;
	AUTO(strbuf_free) struct strbuf expected = {0};
	for (size_t i = 0; i <= failing; i++)
		strbuf_printf(&expected, "%zu,", i);
	for (unsigned threads = 1; threads < 20; threads += 3) {
		AUTO(strbuf_free) struct strbuf text = {0};
		struct output output = {.capture = &text};
		assert_error(parallel_print(threads, 1000, print_index, &failing, &output), "at 700.");
		assert_string_equal(strbuf_string(&text), strbuf_string(&expected));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
	    cmocka_unit_test(tables_give_dense_stable_ids),
	    cmocka_unit_test(batches_give_the_ids_that_single_keys_do),
	    cmocka_unit_test(an_unfinished_output_has_no_name),
	    cmocka_unit_test(sorting_is_stable),
	    cmocka_unit_test(a_directory_never_narrows_past_the_answer),
	    cmocka_unit_test(percentages_round_as_printf_does),
	    cmocka_unit_test(untrusted_text_cannot_drive_a_terminal),
	    cmocka_unit_test(integers_are_written_as_printf_does),
	    cmocka_unit_test(a_cursor_never_leaves_its_bytes),
	    cmocka_unit_test(parallel_text_and_errors_do_not_depend_on_threads),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

/* Symbol lookup against a plain search, and damaged binaries against every reader of symbols. */
#include "base/text.h"
#include "image/search/files.h"
#include "image/symbol_table.h"
#include "support/support.h"

#include <sys/mman.h>

static void the_innermost_symbol_is_found(void **state)
{
	(void)state;
	struct generator random = {1};
	for (int round = 0; round < 300; round++) {
		struct symbol_table table = {0};
		AUTO_VEC symbol_vec merged = {0};
		uint64_t ends[64] = {0};
		for (uint64_t start = 0; start < ARRAY_COUNT(ends); start++) {
			struct symbol symbol = {.start = start, .end = start + 1 + random_below(&random, 12)};
			if (!random_below(&random, 4)) {
				vec_push(&merged, symbol);
				ends[start] = symbol.end;
			}
			if (!random_below(&random, 4)) {
				ends[start] = ++symbol.end;
				symbol_table_add(&table, &symbol, false);
			}
		}
		symbol_table_merge(&table, &merged);
		symbol_table_finish(&table);
		for (uint64_t address = 0; address < 80; address++) {
			uint64_t expected = UINT64_MAX;
			for (uint64_t start = 0; start <= address && start < ARRAY_COUNT(ends); start++)
				expected = address < ends[start] ? start : expected;
			const struct symbol *found = symbol_table_find(&table, address);
			assert_int_equal(found ? found->start : UINT64_MAX, expected);
		}
		symbol_table_free(&table);
	}
}

static void use_everything(struct image *image)
{
	const struct symbol *symbols;
	size_t count = image_symbols(image, &symbols);
	for (size_t i = 0; i < count; i++) {
		assert_true(!i || symbols[i - 1].start < symbols[i].start);
		assert_non_null(image_symbol_name(image, &symbols[i]));
		if (symbols[i].start < symbols[i].end)
			assert_ptr_equal(image_symbol_at(image, symbols[i].start), &symbols[i]);
		uint64_t end;
		image_content_at(image, symbols[i].start, &end);
		struct code_relocation relocation;
		image_relocation_in(image, symbols[i].start, 4, &relocation);
		struct bytes code = {0};
		struct error *error = image_read(image, symbols[i].start, &code);
		const struct elf_file *file = image_runtime_file(image);
		assert_true(error || (code.data >= file->bytes.data &&
		                      code.data + code.size <= file->bytes.data + file->bytes.size));
		error_free(error);
	}
	for (uint64_t address = 0; address < 0x2000; address += 32) {
		const struct symbol *symbol = image_symbol_at(image, address);
		assert_true(!symbol || (symbol->start <= address && address < symbol->end));
	}
}

/* Whether the file was read without a complaint. A complaint must say where the fault is. */
static bool is_read_cleanly(struct bytes content)
{
	AUTO(close_fd) int fd = memfd_create("binary", MFD_CLOEXEC);
	assert_ok(write_all(fd, "the binary", content.data, content.size));
	AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", fd);
	struct runtime runtime;
	runtime_init(&runtime, 1);
	struct image_set *set = image_set_new(&(struct image_options){.demangle = true}, &runtime);
	uint32_t id;
	struct error *error = image_set_open(set, path, &id);
	if (!error)
		use_everything(image_set_get(set, id));
	runtime_say_error(&runtime, SEVERITY_DAMAGE, error);
	image_set_free(set);
	bool is_clean = true;
	vec_each (message, &runtime.messages) {
		if (message->severity == SEVERITY_DAMAGE) {
			assert_true(text_starts_with(message->text, path));
			assert_non_null(strstr(message->text, ": at offset 0x"));
			is_clean = false;
		}
	}
	runtime_free(&runtime);
	return is_clean;
}

/* Mostly in the headers and tables at the two ends of the file, where a byte matters most. */
static void damage(struct generator *random, uint8_t *data, size_t size)
{
	for (uint64_t flips = 1 + random_below(random, 24); flips; flips--) {
		uint64_t region = random_below(random, 4);
		size_t at = random_below(random, region == 3 ? size : MIN(size, 6000));
		data[region ? size - 1 - at : at] = random_below(random, 3) ? random_word(random) : 0xff;
	}
}

/* Makes .symtab an unknown section, so that the readers of stripped binaries run. */
static void hide_symtab(const char *path, struct strbuf *content)
{
	struct elf_file *file;
	assert_ok(elf_open(path, &file));
	size_t from_end = file->sections + file->section_count - elf_section_of_type(file, SHT_SYMTAB);
	size_t header_size = file->is_64_bit ? sizeof(Elf64_Shdr) : sizeof(Elf32_Shdr);
	memset(content->data + content->size - from_end * header_size + 4, 0x7f, 4);
	elf_close(file);
}

static void damaged_binaries_are_survived(void **state)
{
	(void)state;
	static const char *const arches[] = {"x86_64", "arm64", "armhf", "ppc64el", "riscv64", "s390x"};
	struct generator random = {2};
	unsetenv("DEBUGINFOD_URLS");
	for (size_t i = 0; i < 2 * ARRAY_COUNT(arches); i++) {
		AUTO_FREE char *path = xasprintf("tests/data/%s/symfs/opt/shapes/shapes", arches[i / 2]);
		AUTO(strbuf_free) struct strbuf whole = {0};
		assert_ok(file_read(path, 1 << 20, &whole));
		if (i % 2)
			hide_symtab(path, &whole);
		AUTO_FREE uint8_t *copy = xmalloc(whole.size);
		memcpy(copy, whole.data, whole.size);
		assert_true(is_read_cleanly((struct bytes){copy, whole.size}));
		unsigned complaints = 0;
		for (int round = 0; round < 300; round++) {
			if (round % 30 == 0)
				assert_false(is_read_cleanly(
				    (struct bytes){(uint8_t *)whole.data, random_below(&random, whole.size)}));
			memcpy(copy, whole.data, whole.size);
			damage(&random, copy, whole.size);
			complaints += !is_read_cleanly((struct bytes){copy, whole.size});
		}
		assert_true(complaints > 0);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
	    cmocka_unit_test(the_innermost_symbol_is_found),
	    cmocka_unit_test(damaged_binaries_are_survived),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

/*
 * usage: list_symbols BINARY
 *
 * Prints a line for each symbol: start, end, origin, content, source file and shown name.
 */
#include "image/search/files.h"

#include <inttypes.h>
#include <stdio.h>

static void print_symbol(struct image *image, const struct symbol *symbol)
{
	static const char *const origins[] = {"named", "plt", "unnamed"};
	static const char *const contents[] = {"-", "code", "thumb", "data"};
	uint64_t end;
	enum content_kind content = image_content_at(image, symbol->start, &end);
	printf("%" PRIx64 "\t%" PRIx64 "\t%s\t%s\t%s\t%s\n", symbol->start, symbol->end,
	       origins[symbol->origin],
	       contents[!content && symbol->is_thumb ? CONTENT_THUMB : content],
	       symbol->file ? symbol->file : "-", image_symbol_name(image, symbol));
}

static void print_symbols(struct image *image)
{
	const struct symbol *symbols;
	size_t count = image_symbols(image, &symbols);
	for (size_t i = 0; i < count; i++)
		print_symbol(image, &symbols[i]);
	const struct elf_file *file = image_runtime_file(image);
	const struct elf_section *text = file ? elf_section_named(file, ".text") : NULL;
	for (uint64_t at = 0; text && at < text->size; at++) {
		const struct symbol *symbol = image_symbol_at(image, text->address + at);
		if (symbol && symbol->origin == SYMBOL_UNNAMED && symbol->start == text->address + at)
			print_symbol(image, symbol);
	}
}

int main(int count, char **words)
{
	struct runtime runtime;
	runtime_init(&runtime, 1);
	struct image_set *set = image_set_new(&(struct image_options){.demangle = true}, &runtime);
	uint32_t id;
	struct error *error =
	    count == 2 ? image_set_open(set, words[1], &id) : error_new("usage: list_symbols BINARY");
	if (!error)
		print_symbols(image_set_get(set, id));
	runtime_say_error(&runtime, SEVERITY_DAMAGE, error);
	image_set_free(set);
	int status = 0;
	vec_each (message, &runtime.messages) {
		if (message->severity >= SEVERITY_WARNING)
			fprintf(stderr, "%s\n", message->text);
		status |= message->severity == SEVERITY_DAMAGE;
	}
	runtime_free(&runtime);
	return status;
}

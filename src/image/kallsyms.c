#include "image/kallsyms.h"

#include "base/file.h"
#include "base/sort.h"
#include "base/text.h"

#include <elf.h>

enum {
	LARGEST_FILE = 1 << 30,
	USUAL_LINE = 36,
	LOWEST_ADDRESS = 1 << 20,
};

/* Hex digits, and nothing else, end at a space. Returns that space, or NULL. */
static char *parse_address(char *at, const char *end, uint64_t *address)
{
	uint64_t value = 0;
	for (const char *first = at; at < end && at - first <= 16; at++) {
		unsigned digit = (unsigned char)*at - '0', letter = ((unsigned char)*at | 32) - 'a';
		if (digit > 9 && letter > 5) {
			*address = value;
			return *at == ' ' && at > first ? at : NULL;
		}
		value = value << 4 | (digit > 9 ? letter + 10 : digit);
	}
	return NULL;
}

/* A module's symbols stand together; a name that comes back later starts a list of its own. */
static symbol_vec *list_for(struct kallsyms *kallsyms, const char *module)
{
	if (!module)
		return &kallsyms->kernel;
	if (!kallsyms->modules.count || !text_equal(vec_last(&kallsyms->modules)->name, module))
		vec_add(&kallsyms->modules)->name = module;
	return &vec_last(&kallsyms->modules)->symbols;
}

/* "ADDRESS TYPE NAME", with a tab and "[MODULE]" after a module's. `end` points at a NUL. */
static bool parse_line(struct kallsyms *kallsyms, char *line, char *end)
{
	uint64_t address;
	char *space = parse_address(line, end, &address);
	if (!space || end - space < 3 || space[2] != ' ')
		return false;
	char letter = space[1], kind = (char)(letter | 32), *name = space + 3;
	if (!address || (kind != 't' && kind != 'w' && kind != 'd' && kind != 'b') ||
	    is_kernel_label(name))
		return true;
	char *module = end[-1] == ']' ? strchr(name, '[') : NULL;
	if (module)
		name[strcspn(name, "\t ")] = 0;
	uint8_t binding = letter == kind ? STB_LOCAL : STB_GLOBAL;
	symbol_vec *list = list_for(kallsyms, module);
	vec_push(list, (struct symbol){.start = address,
	                               .end = address,
	                               .name = name,
	                               .binding = letter == 'W' ? STB_WEAK : binding,
	                               .type = kind == 't' || kind == 'w' ? STT_FUNC : STT_OBJECT});
	return true;
}

/* Names lie in the order of the lines, which decides among aliases. */
static int compare_symbols(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;
	return a->start != b->start ? COMPARE(a->start, b->start) : COMPARE(a->name, b->name);
}

static void sort_symbols(symbol_vec *symbols)
{
	for (size_t i = 1; i < symbols->count; i++) {
		if (symbols->items[i].start < symbols->items[i - 1].start) {
			vec_sort(symbols, compare_symbols);
			return;
		}
	}
}

struct error *kallsyms_parse(struct kallsyms *kallsyms, const char *path, struct strbuf text)
{
	strbuf_putc(&text, '\n');
	*kallsyms = (struct kallsyms){.path = xstrdup(path), .text = text};
	vec_reserve(&kallsyms->kernel, text.size / USUAL_LINE);
	struct error *error = NULL;
	for (char *line = text.data, *next; line < text.data + text.size; line = next) {
		char *end = rawmemchr(line, '\n');
		next = end + 1;
		end -= end > line && end[-1] == '\r';
		*end = 0;
		if (*line && !parse_line(kallsyms, line, end) && !error)
			error = error_at(path, line - text.data, "not a line of kallsyms");
	}
	sort_symbols(&kallsyms->kernel);
	vec_each (module, &kallsyms->modules)
		sort_symbols(&module->symbols);
	return error;
}

struct error *kallsyms_read(struct kallsyms *kallsyms, const char *path)
{
	struct strbuf text = {0};
	struct error *error = file_read(path, LARGEST_FILE, &text);
	if (!error)
		return kallsyms_parse(kallsyms, path, text);
	strbuf_free(&text);
	return error;
}

void kallsyms_free(struct kallsyms *kallsyms)
{
	vec_each (module, &kallsyms->modules)
		vec_free(&module->symbols);
	vec_free(&kallsyms->modules);
	vec_free(&kallsyms->kernel);
	strbuf_free(&kallsyms->text);
	free(kallsyms->path);
	kallsyms->path = NULL;
}

uint64_t kallsyms_address_of(const struct kallsyms *kallsyms, const char *name)
{
	vec_each (symbol, &kallsyms->kernel)
		if (text_equal(symbol->name, name))
			return symbol->start;
	return 0;
}

const symbol_vec *kallsyms_of_module(const struct kallsyms *kallsyms, const char *name)
{
	vec_each (module, &kallsyms->modules)
		if (text_equal(module->name, name))
			return &module->symbols;
	return NULL;
}

static bool list_has(const symbol_vec *symbols, const char *name, uint64_t address)
{
	size_t count = count_at_most(symbols->items, symbols->count, sizeof(struct symbol), address);
	for (; count && symbols->items[count - 1].start == address; count--)
		if (text_equal(symbols->items[count - 1].name, name))
			return true;
	return false;
}

bool kallsyms_has(const struct kallsyms *kallsyms, const char *name, uint64_t address)
{
	vec_each (module, &kallsyms->modules)
		if (list_has(&module->symbols, name, address))
			return true;
	return list_has(&kallsyms->kernel, name, address);
}

void kallsyms_fill_table(const symbol_vec *symbols, uint64_t shift, struct symbol_table *table)
{
	vec_reserve(&table->list, symbols->count);
	for (size_t i = 0; i < symbols->count; i++) {
		struct symbol symbol = symbols->items[i];
		symbol.end = i + 1 < symbols->count ? symbols->items[i + 1].start
		                                    : symbol_end_without_successor(symbol.start);
		/* x86's per-CPU symbols are small offsets, which would wrap around and break the order. */
		if (symbol.start < LOWEST_ADDRESS && shift)
			continue;
		symbol.start += shift;
		symbol.end += shift;
		symbol_table_add(table, &symbol, false);
	}
}

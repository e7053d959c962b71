#include "image/kernel/kallsyms.h"

#include "base/cursor.h"
#include "base/sort.h"
#include "base/text.h"
#include "base/text_file.h"

#include <ctype.h>
#include <elf.h>

enum {
	LARGEST_FILE = 1 << 30,
	USUAL_LINE = 36,
	USUAL_NAME = 22,
	LOWEST_ADDRESS = 1 << 20,
};

#define EACH_BYTE(value) (UINT64_C(0x0101010101010101) * (value))

/* Eight lower-case hex digits at once; false if they are anything else. */
static bool parse_eight_digits(const char *at, uint64_t *value)
{
	uint64_t text = load_u64(at, !HOST_IS_BIG_ENDIAN);
	uint64_t digits = (text & EACH_BYTE(0x0f)) + (text >> 6 & EACH_BYTE(1)) * 9;
	uint64_t letters = (digits + EACH_BYTE(6)) >> 4 & EACH_BYTE(1);
	if (digits & EACH_BYTE(0x10) || text != digits + EACH_BYTE('0') + letters * ('a' - '9' - 1))
		return false;
	digits = (digits | digits >> 4) & UINT64_C(0x00ff00ff00ff00ff);
	digits = (digits | digits >> 8) & UINT64_C(0x0000ffff0000ffff);
	*value = *value << 32 | (uint32_t)(digits | digits >> 16);
	return true;
}

/* Returns the space that ends the number, or NULL. */
static char *parse_address(char *line, const char *end, uint64_t *address)
{
	char *after = line + 16;
	*address = 0;
	if (end - line <= 16 || !parse_eight_digits(line, address) ||
	    !parse_eight_digits(line + 8, address))
		*address = strtoull(line, &after, 16);
	return after > line && isblank(*after) ? after : NULL;
}

/* A module's symbols stand together; a name that comes back later starts a list of its own. */
static kallsym_vec *list_for(struct kallsyms *kallsyms, const char *module)
{
	if (!module)
		return &kallsyms->kernel;
	if (!kallsyms->modules.count || !text_equal(vec_last(&kallsyms->modules)->name, module))
		vec_add(&kallsyms->modules)->name = xstrdup(module);
	return &vec_last(&kallsyms->modules)->symbols;
}

static char *skip_blanks(char *text)
{
	while (*text == ' ' || *text == '\t')
		text++;
	return text;
}

/* "ADDRESS TYPE NAME", with a tab and "[MODULE]" after a module's. `end` points at a NUL. */
static bool parse_line(struct kallsyms *kallsyms, char *line, char *end)
{
	uint64_t address;
	char *space = parse_address(line, end, &address);
	char *type = space ? skip_blanks(space) : end;
	if (end - type < 2 || !isblank(type[1]))
		return false;
	char letter = *type, kind = (char)(letter | 32), *name = skip_blanks(type + 1);
	if (!address || (kind != 't' && kind != 'w' && kind != 'd' && kind != 'b') ||
	    is_kernel_label(name))
		return true;
	char *module = end[-1] == ']' ? strchr(name, '[') : NULL;
	kallsym_vec *list = list_for(kallsyms, module);
	vec_push(list, (struct kallsym){address, kallsyms->text.size, letter});
	char *name_end = module ? name + strcspn(name, "\t ") : end;
	*name_end = 0;
	strbuf_add(&kallsyms->text, name, name_end + 1 - name);
	return true;
}

/* Names lie in the order of the lines, which decides among aliases. */
static int compare_symbols(const void *left, const void *right)
{
	const struct kallsym *a = left, *b = right;
	return a->address != b->address ? COMPARE(a->address, b->address) : COMPARE(a->name, b->name);
}

static void sort_symbols(kallsym_vec *symbols)
{
	for (size_t i = 1; i < symbols->count; i++) {
		if (symbols->items[i].address < symbols->items[i - 1].address) {
			vec_sort(symbols, compare_symbols);
			return;
		}
	}
}

/* Only the names are kept, so a file can be taken piece by piece. */
struct parser {
	struct kallsyms *kallsyms;
	struct error *first_error;
};

static struct parser parser_begin(struct kallsyms *kallsyms, const char *path, size_t size)
{
	*kallsyms = (struct kallsyms){.path = xstrdup(path)};
	kallsyms->kernel.capacity = size / USUAL_LINE;
	kallsyms->kernel.items = xmalloc_filled_soon(kallsyms->kernel.capacity, sizeof(struct kallsym));
	kallsyms->text.capacity = size / USUAL_LINE * USUAL_NAME;
	kallsyms->text.data = xmalloc_filled_soon(kallsyms->text.capacity, 1);
	return (struct parser){.kallsyms = kallsyms};
}

static void take_line(void *context, struct text_line line)
{
	struct parser *parser = context;
	if (!parse_line(parser->kallsyms, line.text, line.text + line.size) && !parser->first_error)
		parser->first_error =
		    error_at(parser->kallsyms->path, line.offset, "not a line of kallsyms");
}

/* `failure` is that of reading the text; the lines before it are kept. */
static struct error *parser_end(struct parser *parser, struct error *failure)
{
	sort_symbols(&parser->kallsyms->kernel);
	vec_each (module, &parser->kallsyms->modules)
		sort_symbols(&module->symbols);
	if (failure)
		error_free(parser->first_error);
	return failure ?: parser->first_error;
}

struct error *kallsyms_parse(struct kallsyms *kallsyms, const char *path, struct strbuf text)
{
	struct parser parser = parser_begin(kallsyms, path, text.size);
	return parser_end(&parser, text_read(path, text, take_line, &parser));
}

struct error *kallsyms_read(struct kallsyms *kallsyms, const char *path)
{
	struct stat status;
	bool fits = stat(path, &status) == 0 && status.st_size <= LARGEST_FILE;
	struct parser parser = parser_begin(kallsyms, path, fits ? status.st_size : 0);
	struct error *error =
	    parser_end(&parser, text_file_read(path, LARGEST_FILE, take_line, &parser));
	if (error && (error->errnum || !fits))
		kallsyms_free(kallsyms);
	return error;
}

void kallsyms_free(struct kallsyms *kallsyms)
{
	vec_each (module, &kallsyms->modules) {
		vec_free(&module->symbols);
		free(module->name);
	}
	vec_free(&kallsyms->modules);
	vec_free(&kallsyms->kernel);
	strbuf_free(&kallsyms->text);
	free(kallsyms->path);
	kallsyms->path = NULL;
}

uint64_t kallsyms_address_of(const struct kallsyms *kallsyms, const char *name)
{
	vec_each (symbol, &kallsyms->kernel)
		if (text_equal(kallsyms->text.data + symbol->name, name))
			return symbol->address;
	return 0;
}

const kallsym_vec *kallsyms_of_module(const struct kallsyms *kallsyms, const char *name)
{
	vec_each (module, &kallsyms->modules)
		if (text_equal(module->name, name))
			return &module->symbols;
	return NULL;
}

static bool list_has(const struct kallsyms *kallsyms, const kallsym_vec *symbols, const char *name,
                     uint64_t address)
{
	size_t count = count_at_most(symbols->items, symbols->count, sizeof *symbols->items, address);
	for (; count && symbols->items[count - 1].address == address; count--)
		if (text_equal(kallsyms->text.data + symbols->items[count - 1].name, name))
			return true;
	return false;
}

bool kallsyms_has(const struct kallsyms *kallsyms, const char *name, uint64_t address)
{
	vec_each (module, &kallsyms->modules)
		if (list_has(kallsyms, &module->symbols, name, address))
			return true;
	return list_has(kallsyms, &kallsyms->kernel, name, address);
}

void kallsyms_fill_table(const struct kallsyms *kallsyms, const kallsym_vec *symbols,
                         uint64_t shift, struct symbol_table *table)
{
	symbol_table_reserve(table, symbols->count);
	bool most_wrap = symbols->count && symbols->items[symbols->count / 2].address + shift < shift;
	for (size_t i = 0; i < symbols->count; i++) {
		const struct kallsym *listed = &symbols->items[i];
		/* x86's per-CPU symbols are small offsets. Any that wrap differently break the order. */
		if ((listed->address < LOWEST_ADDRESS && shift) ||
		    (listed->address + shift < shift) != most_wrap)
			continue;
		uint64_t end = i + 1 < symbols->count ? listed[1].address
		                                      : symbol_end_without_successor(listed->address);
		uint8_t binding = listed->letter & 32 ? STB_LOCAL : STB_GLOBAL;
		struct symbol symbol = {.start = listed->address + shift,
		                        .end = end + shift,
		                        .name = kallsyms->text.data + listed->name,
		                        .binding = listed->letter == 'W' ? STB_WEAK : binding,
		                        .type = kallsym_is_code(listed) ? STT_FUNC : STT_OBJECT};
		symbol_table_add(table, &symbol, false);
	}
}

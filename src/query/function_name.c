#include "query/function_name.h"

#include "base/text.h"
#include "image/demangle.h"
#include "image/folded_code.h"

#include <ctype.h>

/* The first identifier spares demangling nearly every name of a large program. */
struct function_name function_name_from(const char *text)
{
	size_t size = 0;
	while (isalnum((unsigned char)text[size]) || text[size] == '_')
		size++;
	bool is_encoded =
	    text[size] == ' ' || text_starts_with(text, "std::") || text_starts_with(text, "operator");
	return (struct function_name){text, is_encoded ? 0 : size};
}

/* A symbol version may follow. */
static bool is_spelling_of(const char *name, const char *candidate, bool clones)
{
	size_t size = strlen(name);
	if (strncmp(candidate, name, size) != 0)
		return false;
	const char *rest = candidate + size;
	return !*rest || (*rest == '@' && !text_equal(rest, "@plt")) || (clones && *rest == '.');
}

static bool is_name_of(const struct function_name *name, struct image *image,
                       const char *linkage_name, bool clones)
{
	if (!memmem(linkage_name, strlen(linkage_name), name->text, name->stem_size))
		return false;
	if (is_spelling_of(name->text, linkage_name, clones) ||
	    is_spelling_of(name->text, image_demangle(image, linkage_name), clones))
		return true;
	AUTO_FREE char *full_name = demangle_name(linkage_name, true);
	return full_name && text_equal(full_name, name->text);
}

bool function_name_matches(const struct function_name *name, struct image *image,
                           const struct symbol *symbol, bool clones)
{
	if (strstr(name->text, " or "))
		return text_equal(name->text, image_symbol_name(image, symbol));
	const char *alias;
	for (size_t i = 0; (alias = image_symbol_alias(image, symbol, i)); i++)
		if (is_name_of(name, image, alias, clones))
			return true;
	return is_name_of(name, image, symbol->name, clones);
}

/* Leaves out template arguments and whatever else is in angle brackets. */
static void add_without_arguments(struct strbuf *plain, const char *name)
{
	size_t depth = 0;
	for (; *name; name++) {
		if (*name == '<')
			depth++;
		else if (*name == '>' && depth)
			depth--;
		else if (!depth)
			strbuf_putc(plain, *name);
	}
}

static bool abbreviates(const struct function_name *name, const char *shown)
{
	AUTO(strbuf_free) struct strbuf plain = {0};
	add_without_arguments(&plain, shown);
	for (const char *tail = strbuf_string(&plain);; tail += strlen("::")) {
		if (text_equal(tail, name->text))
			return true;
		if (!(tail = strstr(tail, "::")))
			return false;
	}
}

bool function_name_abbreviates(const struct function_name *name, struct image *image,
                               const struct symbol *symbol)
{
	const char *folded;
	for (size_t i = 0; (folded = image_folded_name(image, symbol, i)); i++)
		if (abbreviates(name, image_demangle(image, folded)))
			return true;
	return abbreviates(name, image_symbol_name(image, symbol));
}

const struct symbol *function_name_unnamed(const struct function_name *name, struct image *image)
{
	uint64_t address;
	if (!text_starts_with(name->text, "0x") || !text_to_u64(name->text, 0, &address))
		return NULL;
	const struct symbol *symbol = image_symbol_at(image, address);
	return symbol && symbol->origin == SYMBOL_UNNAMED && symbol->start == address ? symbol : NULL;
}

#include "query/function_name.h"

#include "base/text.h"
#include "image/demangle.h"
#include "image/folded_code.h"
#include "query/name_parts.h"
#include "query/short_names.h"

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

/* Leaves out arguments, remarks, Rust's traits and the "(*" and ")" of Go's methods. */
static const char *bare_name(const char *name, struct strbuf *bare)
{
	AUTO_VEC name_part_vec parts = {0};
	name_parts_find(&parts, name);
	for (size_t at = 0; at < parts.count; at++) {
		struct name_part part = parts.items[at];
		if ((text_starts_with(name + at, "(*") && !part.is_bracket) ||
		    (text_starts_with(name + at, "::<") && parts.items[at + 2].is_bracket))
			at++;
		else if (!part.is_argument && !part.is_bracket && !part.is_remark &&
		         part.scope != ANY_SCOPE && !text_starts_with(name + at, ")."))
			strbuf_putc(bare, name[at]);
	}
	return strbuf_string(bare);
}

static bool is_tail_of(const char *tail, const char *name)
{
	if (!*tail || !text_ends_with(name, tail))
		return false;
	size_t start = strlen(name) - strlen(tail);
	if (start && name[start - 1] == '.')
		return !isdigit((unsigned char)*tail) && !text_equal(tail, "cold");
	/* Node.js marks how a function was compiled, as in "JS:*parse". */
	bool follows_mark = start > 1 && strchr("*~^+", name[start - 1]) && name[start - 2] == ':' &&
	                    !strstr(name, "::");
	return !start || follows_mark || strchr(":/", name[start - 1]);
}

/* Whatever was typed of the arguments must be there too. An ellipsis stands for any text. */
static bool holds_pieces(const char *shown, const char *typed)
{
	for (size_t size; *typed; typed += size + (typed[size] != 0)) {
		size = strcspn(typed, ":. " ELLIPSIS);
		if (!(shown = memmem(shown, strlen(shown), typed, size)))
			return false;
		shown += size;
	}
	return true;
}

enum name_fit shown_name_fit(const struct function_name *name, struct image *image,
                             const char *shown)
{
	if (!holds_pieces(shown, name->text))
		return FIT_NONE;
	if (text_equal(shown, name->text))
		return FIT_WHOLE;
	AUTO(strbuf_free) struct strbuf typed = {0}, bare = {0};
	if (!is_tail_of(bare_name(name->text, &typed), bare_name(shown, &bare)))
		return FIT_NONE;
	enum image_kind kind = image_identity(image)->kind;
	return kind == IMAGE_KERNEL || kind == IMAGE_MODULE || kind == IMAGE_KSYMBOL
	           ? FIT_KERNEL_ABBREVIATION
	           : FIT_ABBREVIATION;
}

enum name_fit function_name_fit(const struct function_name *name, struct image *image,
                                const struct symbol *symbol)
{
	if (function_name_matches(name, image, symbol, true))
		return function_name_matches(name, image, symbol, false) ? FIT_WHOLE : FIT_CLONE;
	const char *folded;
	enum name_fit fit = FIT_NONE;
	for (size_t i = 0; !fit && (folded = image_folded_name(image, symbol, i)); i++)
		fit = shown_name_fit(name, image, image_demangle(image, folded));
	return fit ?: shown_name_fit(name, image, image_symbol_name(image, symbol));
}

const struct symbol *function_name_unnamed(const struct function_name *name, struct image *image)
{
	uint64_t address;
	if (!text_starts_with(name->text, "0x") || !text_to_u64(name->text, 0, &address))
		return NULL;
	const struct symbol *symbol = image_symbol_at(image, address);
	return symbol && symbol->origin == SYMBOL_UNNAMED && symbol->start == address ? symbol : NULL;
}

#include "image/common_name.h"

#include "base/text.h"
#include "image/demangle.h"

#include <ctype.h>

#define DIGITS "0123456789"
#define HEX_DIGITS DIGITS "abcdef"

enum {
	RUST_HASH_SIZE = 16,
	SHORTEST_HASH = 7, /* git's */
};

/* Suffixes that need a number are also words that a Go or Java name may end with. */
static const struct suffix {
	const char *word;
	bool needs_number;
} suffixes[] = {
    {"cold", false},       {"isra", false},    {"constprop", false}, {"lto_priv", false},
    {"localalias", false}, {"argprom", false}, {"argelim", false},   {"part", true},
    {"clone", true},       {"llvm", true},     {"__uniq", true},     {"__part", true},
    {"specialized", true},
};

static bool consists_of(const char *text, const char *characters)
{
	return *text && !text[strspn(text, characters)];
}

static bool is_suffix(const char *word, bool has_number)
{
	for (size_t i = 0; i < ARRAY_COUNT(suffixes); i++)
		if (text_equal(word, suffixes[i].word))
			return has_number || !suffixes[i].needs_number;
	return false;
}

static bool is_identifier(const char *name)
{
	while (isalnum((unsigned char)*name) || *name == '_' || *name == '$')
		name++;
	return !*name;
}

/* Takes off one ".word" or ".word.N", or the bare ".N" that renames a static function. */
static bool drop_suffix(char *name, size_t *size, bool *is_cold)
{
	char *number = memrchr(name, '.', *size), *word = number;
	if (!number || number == name)
		return false;
	if (consists_of(number + 1, DIGITS)) {
		*number = '\0';
		word = memrchr(name, '.', number - name);
		if (!word && is_identifier(name))
			return false;
	}
	if (!word || word == name || !is_suffix(word + 1, word != number)) {
		*number = '.';
		return false;
	}
	*is_cold |= text_equal(word + 1, "cold");
	*word = '\0';
	*size = word - name;
	return true;
}

/* The demangler leaves the hash out, but JIT maps have names that were demangled with it. */
static void drop_rust_hash(char *name)
{
	char *last = strrchr(name, ':');
	if (last && last > name + 1 && last[-1] == ':' && last[1] == 'h' &&
	    strlen(last + 2) == RUST_HASH_SIZE && consists_of(last + 2, HEX_DIGITS))
		last[-1] = '\0';
}

static char *common_name(const char *name, bool with_parameters, bool *is_cold)
{
	char *stem = xstrdup(name);
	size_t size = strlen(stem);
	bool cold = false;
	while (drop_suffix(stem, &size, &cold))
		continue;
	if (is_cold)
		*is_cold = cold;
	drop_rust_hash(stem);
	char *demangled = demangle_name(stem, with_parameters);
	if (!demangled)
		return stem;
	free(stem);
	return demangled;
}

char *common_function_name(const char *name, bool *is_cold)
{
	return common_name(name, false, is_cold);
}

char *common_function_signature(const char *name)
{
	return common_name(name, true, NULL);
}

size_t operator_size(const char *name, size_t at)
{
	static const char *const signs[] = {"()", "[]", "<=>", "<<=", ">>=", "->*", "<<",
	                                    ">>", "<=", ">=",  "->",  "<",   ">",   " "};
	if (name[at] != 'o' || !text_starts_with(name + at, "operator") ||
	    (at && is_name_letter(name[at - 1])))
		return 0;
	size_t size = strlen("operator");
	for (size_t i = 0; i < ARRAY_COUNT(signs); i++) {
		if (!text_starts_with(name + at + size, signs[i]))
			continue;
		size += strlen(signs[i]);
		return size + text_starts_with(name + at + size, " <");
	}
	return 0;
}

/* Rust's "<T as Trait>::f" and "a::<impl T>::f" and Python's "py::<module>" are names. */
static bool opens_arguments(const char *name, const char *at)
{
	if (at == name || *at != '<')
		return at != name && text_starts_with(at, "[go.shape.");
	if (at[-1] == ':')
		return !text_starts_with(at, "<impl ") && !text_starts_with(name, "py::");
	return isalnum((unsigned char)at[-1]) || strchr("_])", at[-1]);
}

/* Returns what follows the closing bracket, or NULL. */
static const char *skip_arguments(const char *at)
{
	char open = *at, close = open == '<' ? '>' : ']';
	for (size_t depth = 0, parentheses = 0; *at; at++) {
		parentheses += (*at == '(') - (*at == ')' && parentheses);
		if (!parentheses)
			depth += (*at == open) - (*at == close && at[-1] != '-');
		if (!depth)
			return at + 1;
	}
	return NULL;
}

char *common_template_name(const char *name)
{
	AUTO(strbuf_free) struct strbuf kept = {0};
	bool has_arguments = false, follows_operator = false;
	for (const char *at = name; *at;) {
		size_t size = operator_size(name, at - name);
		bool opens = (follows_operator && *at == '<') || opens_arguments(name, at);
		follows_operator = size || (follows_operator && *at == ' ');
		if (opens) {
			strbuf_puts(&kept, *at == '<' ? "<…>" : "[…]");
			if (!(at = skip_arguments(at)))
				return NULL;
			has_arguments = true;
		} else {
			strbuf_add(&kept, at, MAX(size, (size_t)1));
			at += MAX(size, (size_t)1);
		}
	}
	return has_arguments ? strbuf_take(&kept) : NULL;
}

char *common_binary_name(const char *name)
{
	if (text_starts_with(name, "[JIT]"))
		return xstrdup("[JIT]");
	struct strbuf kept = {0};
	for (const char *piece = name; *piece;) {
		size_t size = 1 + strcspn(piece + 1, ".-");
		bool is_version = size > 1 && strspn(piece + 1, DIGITS) == size - 1;
		bool is_hash = size > SHORTEST_HASH && strspn(piece + 1, HEX_DIGITS) == size - 1;
		if (piece == name || !(is_version || is_hash))
			strbuf_add(&kept, piece, size);
		piece += size;
	}
	return strbuf_take(&kept);
}

#include "query/name_parts.h"

#include "base/text.h"

#define ANONYMOUS_SCOPE "(anonymous namespace)::"

struct reader {
	const char *name;
	struct name_part *parts;
	size_t size;
};

/* Returns where the bracket at `at` is closed, or 0. */
static size_t closing_of(const char *name, size_t at)
{
	for (size_t depth = 0; name[at]; at++) {
		size_t skipped = operator_size(name, at);
		if (skipped || (name[at] == '-' && name[at + 1] == '>'))
			at += skipped ? skipped - 1 : 1;
		else if (name[at] == '<' || name[at] == '(' || name[at] == '[')
			depth++;
		else if ((name[at] == '>' || name[at] == ')' || name[at] == ']') && !--depth)
			return at;
	}
	return 0;
}

static void set_scope(const struct reader *reader, size_t first, size_t end, uint8_t scope)
{
	for (size_t at = first; at < end; at++)
		reader->parts[at].scope = scope;
}

/* Returns where the word stands outside any inner brackets, or 0. */
static size_t find_word(const char *name, size_t first, size_t end, const char *word)
{
	for (size_t at = first; at < end; at++) {
		if (text_starts_with(name + at, word))
			return at;
		if (strchr("<([", name[at]))
			at = closing_of(name, at) ?: end;
	}
	return 0;
}

/* Of Rust's "<Type as Trait>" and "<impl Trait for Type>", the type is what names the scope. */
static size_t read_rust_type(const struct reader *reader, size_t open, size_t close)
{
	const char *name = reader->name;
	size_t first = open + 1, end = find_word(name, first, close, " as ") ?: close;
	if (text_starts_with(name + first, "impl ")) {
		size_t word = find_word(name, first, close, " for ");
		first = word ? word + strlen(" for ") : first + strlen("impl ");
	}
	set_scope(reader, open, first, ANY_SCOPE);
	set_scope(reader, end, close + 1, ANY_SCOPE);
	return first;
}

static bool is_remark_at(const char *name, size_t at)
{
	if (name[at] == ' ')
		return at && (strchr("([/", name[at + 1]) || text_starts_with(name + at, " file:") ||
		              text_starts_with(name + at, " node:"));
	return name[at] == ':' && text_starts_with(name, "py::") && at >= strlen("py::");
}

/* Returns the size of the name without its remarks, or 0 if it cannot be read. */
static size_t read_brackets(const struct reader *reader)
{
	const char *name = reader->name;
	bool has_rust_type = false;
	for (size_t at = 0; at < reader->size; at++) {
		size_t skipped = operator_size(name, at);
		if (skipped || reader->parts[at].scope) {
			at += skipped ? skipped - 1 : 0;
			continue;
		}
		if (is_remark_at(name, at))
			return at;
		if (text_starts_with(name + at, ANONYMOUS_SCOPE))
			set_scope(reader, at, at + strlen(ANONYMOUS_SCOPE), ANY_SCOPE);
		if (reader->parts[at].scope || !strchr("<([", name[at]))
			continue;
		size_t close = closing_of(name, at);
		if (!close)
			return 0;
		bool is_type = name[at] == '<' && text_starts_with(name + close + 1, "::") &&
		               (!at || text_starts_with(name + at, "<impl "));
		/* Go's "(*T)" and Python's "<module>" are words, and no arguments. */
		bool is_word = !at || name[at - 1] == '.' || text_starts_with(name, "py::");
		if (is_type && !has_rust_type) {
			has_rust_type = true;
			at = read_rust_type(reader, at, close) - 1;
		} else if (!is_word) {
			reader->parts[at].is_bracket = reader->parts[close].is_bracket = true;
			while (++at < close)
				reader->parts[at].is_argument = true;
		}
	}
	return reader->size;
}

/* A lambda or a closure says little without the function that it is in. */
static bool is_nameless_scope(const char *text)
{
	return *text == '{' || text_starts_with(text, "$_") ||
	       (*text == '<' && !text_starts_with(text, "<impl "));
}

static bool ends_folder(const char *name, size_t at)
{
	size_t size = strlen("operator");
	return name[at] == '/' && at && is_name_letter(name[at - 1]) &&
	       !(at >= size && text_starts_with(name + at - size, "operator"));
}

static void count_scopes(const struct reader *reader, size_t size)
{
	const char *name = reader->name;
	unsigned scope = 0;
	for (size_t at = size; at--;) {
		struct name_part *part = &reader->parts[at];
		if (part->scope == ANY_SCOPE)
			continue;
		bool ends_scope = at && name[at] == ':' && name[at - 1] == ':';
		if (!part->is_argument && ends_scope && !is_nameless_scope(name + at + 1))
			scope++;
		/* No folder is shown unless it is needed. */
		if (!part->is_argument && ends_folder(name, at))
			scope = MAX(scope + 1, 2);
		/* One that ends in a closure is named by the function around that. */
		if (!scope && ends_scope && !part->is_argument && name[at + 1] == '{')
			scope = 1;
		part->scope = scope = MIN(scope, ANY_SCOPE - 1);
	}
}

static void read_remark(const struct reader *reader, size_t first)
{
	const char *name = reader->name;
	bool is_path = first < reader->size && !strchr("([", name[first + 1]);
	unsigned folders = 0;
	for (size_t at = reader->size; at-- > first;) {
		folders += is_path && name[at] == '/' && folders < ANY_SCOPE - 2;
		reader->parts[at] =
		    (struct name_part){.scope = folders && at > first ? folders + 1 : 0, .is_remark = true};
	}
}

void name_parts_find(name_part_vec *parts, const char *name)
{
	size_t size = strlen(name);
	parts->count = 0;
	vec_resize(parts, size);
	struct reader reader = {name, parts->items, size};
	size_t proper = read_brackets(&reader);
	if (!proper) {
		memset(parts->items, 0, size * sizeof *parts->items);
		return;
	}
	/* Folded code has several names, each of which needs its scopes. */
	if (!strstr(name, " or "))
		count_scopes(&reader, proper);
	read_remark(&reader, proper);
}

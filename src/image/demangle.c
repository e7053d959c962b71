#include "image/demangle.h"

/* Not base/alloc.h: libiberty declares functions of the same names. */
#include "base/strbuf.h"

#include <ctype.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdlib.h>

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

enum {
	/* Back references let a short name stand for an endless one. */
	LONGEST_NAME = 1 << 18,
	/* libiberty refuses a longer C++ name unless it is told that the stack has room. */
	LONGEST_USUAL_SYMBOL = DEMANGLE_RECURSION_LIMIT / 2,
	LONGEST_SYMBOL = 8192,
	LONGEST_D_NAME = 4096,
	MOST_D_EXPANSION = 1 << 24,
};

struct sink {
	struct strbuf *text;
	jmp_buf too_long;
};

static void append(const char *piece, size_t size, void *context)
{
	struct sink *sink = context;
	if (sink->text->size + size > LONGEST_NAME)
		longjmp(sink->too_long, 1);
	strbuf_add(sink->text, piece, size);
}

static bool demangle_rust_or_cxx(const char *name, int flags, struct strbuf *text)
{
	struct sink sink = {.text = text};
	if (setjmp(sink.too_long))
		return false;
	/* Rust first: its older names are valid C++ ones, with a hash as their last part. */
	if (rust_demangle_callback(name, flags, append, &sink))
		return true;
	text->size = 0;
	return cplus_demangle_v3_callback(name, flags, append, &sink);
}

struct long_symbol {
	const char *name;
	int flags;
	struct strbuf *text;
	bool is_demangled;
};

static void *demangle_long_symbol(void *argument)
{
	struct long_symbol *symbol = argument;
	symbol->is_demangled =
	    demangle_rust_or_cxx(symbol->name, symbol->flags | DMGL_NO_RECURSE_LIMIT, symbol->text);
	return NULL;
}

/*
 * Templates make symbols of thousands of bytes. libiberty keeps its tables on the stack, and one of
 * them can grow with the square of the length, so such a symbol gets a thread with that much room.
 */
static bool demangle_any_length(const char *name, int flags, struct strbuf *text)
{
	size_t size = strlen(name);
	if (size <= LONGEST_USUAL_SYMBOL || size > LONGEST_SYMBOL || strncmp(name, "_Z", 2) != 0)
		return demangle_rust_or_cxx(name, flags, text);
	struct long_symbol symbol = {name, flags, text, false};
	pthread_attr_t attributes;
	pthread_t thread;
	pthread_attr_init(&attributes);
	pthread_attr_setstacksize(&attributes, 16 * size * size);
	if (pthread_create(&thread, &attributes, demangle_long_symbol, &symbol) == 0)
		pthread_join(thread, NULL);
	pthread_attr_destroy(&attributes);
	return symbol.is_demangled;
}

static bool demangle_ocaml(const char *name, struct strbuf *text)
{
	if (strncmp(name, "caml", 4) != 0 || !isupper((unsigned char)name[4]))
		return false;
	for (const char *at = name + 4; *at; at++) {
		if (at[0] == '_' && at[1] == '_') {
			strbuf_putc(text, '.');
			at++;
		} else if (*at == '$' && isxdigit((unsigned char)at[1]) && isxdigit((unsigned char)at[2])) {
			strbuf_putc(text, (char)strtoul((char[]){at[1], at[2], 0}, NULL, 16));
			at += 2;
		} else {
			strbuf_putc(text, *at);
		}
	}
	return true;
}

/* libiberty cannot be stopped within a D name, so this bounds what its back references repeat. */
static bool is_modest_d_name(const char *name)
{
	uint32_t before[LONGEST_D_NAME + 1] = {0}; /* the most that so many bytes can stand for */
	for (size_t at = 0; name[at]; at++) {
		if (at == LONGEST_D_NAME || before[at] > MOST_D_EXPANSION)
			return false;
		before[at + 1] = before[at] + 1;
		if (name[at] != 'Q')
			continue;
		/* The distance is in base 26, and its last digit in lower case. */
		size_t distance = 0;
		const char *digit = name + at + 1;
		for (; isupper((unsigned char)*digit) && distance <= at; digit++)
			distance = 26 * distance + (*digit - 'A');
		distance = 26 * distance + (*digit - 'a');
		if (islower((unsigned char)*digit) && distance <= at)
			before[at + 1] += isdigit((unsigned char)name[at - distance])
			                      ? distance
			                      : before[at] - before[at - distance];
	}
	return true;
}

/* Only words such as " const" follow a function's own parameters. */
static void drop_parameters(struct strbuf *text)
{
	size_t at = text->size;
	while (at && (islower((unsigned char)text->data[at - 1]) || text->data[at - 1] == ' '))
		at--;
	for (size_t depth = 0; at && (depth || text->data[at - 1] == ')');) {
		at--;
		depth += (text->data[at] == ')') - (text->data[at] == '(');
		if (!depth) {
			text->size = at && text->data[at - 1] != '!' ? at : text->size;
			return;
		}
	}
}

static bool demangle_d(const char *name, bool with_parameters, struct strbuf *text)
{
	char *full = strncmp(name, "_D", 2) == 0 && is_modest_d_name(name)
	                 ? dlang_demangle(name, DMGL_DLANG)
	                 : NULL;
	if (!full)
		return false;
	strbuf_puts(text, full);
	free(full);
	if (!with_parameters)
		drop_parameters(text);
	return true;
}

char *demangle_ada(const char *name)
{
	char *text = ada_demangle(name, DMGL_GNAT);
	if (*text != '<') /* which marks a name that is not Ada's */
		return text;
	free(text);
	return NULL;
}

/* These append what `at` describes, and return what follows that, or NULL if it is malformed. */
static const char *add_java_class(const char *at, struct strbuf *text)
{
	for (at++; *at && *at != ';' && *at != ' '; at++)
		strbuf_putc(text, (char)(*at == '/' ? '.' : *at));
	return *at == ';' ? at + 1 : NULL;
}

static const char *add_java_type(const char *at, struct strbuf *text)
{
	static const char letters[] = "BCDFIJSZ";
	static const char *const primitives[] = {"byte", "char", "double", "float",
	                                         "int",  "long", "short",  "boolean"};
	size_t dimensions = strspn(at, "[");
	at += dimensions;
	const char *letter = *at ? strchr(letters, *at) : NULL;
	if (letter)
		strbuf_puts(text, primitives[letter - letters]);
	at = letter ? at + 1 : *at == 'L' ? add_java_class(at, text) : NULL;
	while (dimensions--)
		strbuf_puts(text, "[]");
	return at;
}

/* The parameters stay, since nothing else would tell overloads apart in JIT code. */
char *demangle_java(const char *name)
{
	AUTO(strbuf_free) struct strbuf text = {0};
	const char *at = add_java_class(name, &text);
	if (!at || !*at)
		return NULL;
	at += strspn(at, ":."); /* agents differ in what they put before the method */
	size_t size = strcspn(at, "(");
	strbuf_putc(&text, '.');
	strbuf_add(&text, at, size);
	at += size;
	if (!*at++)
		return strbuf_take(&text);
	strbuf_putc(&text, '(');
	for (const char *separator = ""; at && *at != ')'; separator = ", ") {
		strbuf_puts(&text, separator);
		at = add_java_type(at, &text);
	}
	strbuf_putc(&text, ')');
	return at ? strbuf_take(&text) : NULL;
}

char *demangle_name(const char *name, bool with_parameters)
{
	if (!may_be_mangled(name))
		return NULL;
	const char *suffix = strchrnul(name, '@');
	AUTO(strbuf_free) struct strbuf stem = {0};
	strbuf_add(&stem, name, suffix - name);
	const char *bare = strbuf_string(&stem);
	AUTO(strbuf_free) struct strbuf text = {0};
	if (!demangle_ocaml(bare, &text) && !demangle_d(bare, with_parameters, &text) &&
	    !demangle_any_length(bare, with_parameters ? DMGL_PARAMS | DMGL_ANSI : DMGL_NO_OPTS, &text))
		return NULL;
	strbuf_puts(&text, suffix);
	return strbuf_take(&text);
}

#include "image/demangle.h"

/* Not base/alloc.h: libiberty declares functions of the same names. */
#include "base/strbuf.h"

#include <ctype.h>
#include <setjmp.h>
#include <stdlib.h>

#define HAVE_DECL_BASENAME 1
#include <libiberty/demangle.h>

enum {
	/* Back references let a short name stand for an endless one. */
	LONGEST_NAME = 1 << 18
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

char *demangle_name(const char *name, bool with_parameters)
{
	if (!may_be_mangled(name))
		return NULL;
	const char *suffix = strchrnul(name, '@');
	AUTO(strbuf_free) struct strbuf stem = {0};
	strbuf_add(&stem, name, suffix - name);
	const char *bare = strbuf_string(&stem);
	AUTO(strbuf_free) struct strbuf text = {0};
	if (!demangle_ocaml(bare, &text) &&
	    !demangle_rust_or_cxx(bare, with_parameters ? DMGL_PARAMS | DMGL_ANSI : DMGL_NO_OPTS,
	                          &text))
		return NULL;
	strbuf_puts(&text, suffix);
	return strbuf_take(&text);
}

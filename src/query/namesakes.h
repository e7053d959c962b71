/*
 * The one rule that gives distinct functions distinct names. A name grows only if another function
 * among those added has it too: by its parameters, then its source file, then its line or address;
 * and by its binary, if that is all that differs.
 */
#pragma once

#include "base/arena.h"
#include "base/key_table.h"
#include "base/vec.h"
#include "image/lines.h"

/* A real function, or one that is inlined into it. */
struct function_ref {
	struct image *image;
	const struct symbol *symbol;        /* NULL if unresolved */
	const struct inlined_call *inlined; /* NULL for the real function */
	uint32_t folded_as;                 /* see image_folded_callee; 0 for all its names */
};

/* Among which functions a name must be the only one. */
enum name_scope {
	NAME_PLAIN,     /* none */
	NAME_IN_BINARY, /* for where the binary is shown too */
	NAME_ANYWHERE,
};

/* A zeroed one is empty, and gives plain names. */
struct namesakes {
	VEC(struct function_ref) added;
	struct key_table known;     /* of those added */
	struct key_table qualified; /* those whose names grew: a name for each scope after NAME_PLAIN */
	struct arena text;
};

/* Not demangled; NULL if there is no symbol. */
const char *function_linkage_name(struct function_ref function);

void namesakes_add(struct namesakes *namesakes, struct function_ref function);

/* Call it once, after the last addition. Any thread may then ask for names. */
void namesakes_settle(struct namesakes *namesakes, unsigned threads);

/* NULL if there is no symbol. It lives as long as both the namesakes and the image. */
const char *namesakes_name(const struct namesakes *namesakes, struct function_ref function,
                           enum name_scope scope);

void namesakes_free(struct namesakes *namesakes);

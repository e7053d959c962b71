/*
 * The one rule that gives distinct functions distinct names. A name grows only if another function
 * among those added has it too: by its parameters, then its source file, then its line or address;
 * and by its binary, if that is all that differs.
 */
#pragma once

#include "base/arena.h"
#include "base/interner.h"
#include "base/key_table.h"
#include "base/parallel.h"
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

/* Whether the function's name could grow to this one, whichever namesakes it has. */
bool function_may_be_called(struct function_ref function, const char *name);

/*
 * A name stream applies the rule to text that is written before all functions are known. A name
 * that has been written cannot grow, so the first function to be settled keeps the plain name.
 */
struct name_stream {
	pthread_mutex_t lock;
	struct key_table known; /* gives the index in `functions` */
	VEC(struct streamed_function *) functions, holders;
	struct interner claims; /* names and identities; each has its first claimant in `holders` */
	struct interner binaries;
	struct arena text;
	atomic_uint settled; /* how many functions are */
};

void name_stream_init(struct name_stream *stream);
void name_stream_free(struct name_stream *stream);

/*
 * Returns a function's name, on any thread; NULL if there is no symbol. If the name is not settled
 * yet, this is the plain one, and the ticket is not NO_ID.
 */
const char *name_stream_find(struct name_stream *stream, struct function_ref function,
                             enum name_scope scope, uint32_t *ticket);

/* Returns the final name, or NULL for a false ticket. Call it in the order of the text. */
const char *name_stream_settle(struct name_stream *stream, uint64_t ticket);

/*
 * Source positions and inlined calls of an image's addresses, as llvm-symbolizer gives them. Only
 * the units that are asked about are read. Thread-safe; results live as long as the image set.
 */
#pragma once

#include "image/image.h"

/* There is one of these for each path and checksum in an image, so pointers can be compared. */
struct source_file {
	const char *path; /* joined with the unit's folder; not yet changed by --prefix */
	bool has_md5;
	uint8_t md5[16];
};

struct source_position {
	const struct source_file *file; /* NULL if unknown */
	uint32_t line;                  /* 0 if unknown */
	uint32_t column;                /* 0 if unknown */
	uint32_t discriminator;
};

/* This describes one inlined copy of a function. Each copy has its own. */
struct inlined_call {
	const char *name;                  /* without scope or parameters */
	const char *linkage_name;          /* mangled; usually NULL in C */
	struct source_position call_site;  /* in the caller */
	const struct inlined_call *caller; /* NULL if called by the real function */
};

/* Returns the position of the innermost code at the address. */
struct source_position image_line_at(struct image *image, uint64_t address);

/* Returns the innermost inlined call that holds the address, or NULL. */
const struct inlined_call *image_inlined_at(struct image *image, uint64_t address);

/* The name to show: demangled as perf does it, unless the options say not to. Cached. */
const char *image_inlined_name(struct image *image, const struct inlined_call *call);

/* Returns what all copies of one function in one unit share. */
const struct inlined_function *inlined_function(const struct inlined_call *call);

/* Returns where the function is declared. */
struct source_position inlined_declaration(const struct inlined_call *call);

/* This is what the debug information says of a real function. */
struct source_function {
	const char *name;         /* without scope or parameters; may be NULL */
	const char *linkage_name; /* mangled; usually NULL in C */
	struct source_position declared;
};

/* Describes the real function that holds the address, or returns false if none is known. */
bool image_function_at(struct image *image, uint64_t address, struct source_function *function);

typedef VEC(const struct symbol *) inliner_vec;

/*
 * Appends, by address, the symbols that hold code of an inlined copy of a function. `name` is its
 * plain, linkage or demangled name, with or without scope, template arguments and parameters.
 * Reads every unit, on all threads.
 */
void image_find_inliners(struct image *image, const char *name, inliner_vec *holders);

/* Tells whether DWARF or a runtime's table of lines was found. It is cheap, as nothing is
 * decompressed. */
bool image_has_debug_info(struct image *image);

/* Tells whether DWARF or Go's table may describe any of the addresses from `start` up to `end`. */
bool image_has_debug_info_in(struct image *image, uint64_t start, uint64_t end);

/* Does the work that the first question would wait for, so that it can run beside other work. */
void image_prepare_lines(struct image *image);

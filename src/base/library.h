/* Loads shared libraries only when a command needs them. */
#pragma once

#include "base/error.h"

/* This names a library's function, and the offset of its pointer in the caller's table. */
struct library_function {
	const char *name;
	size_t offset;
};

#define LIBRARY_FUNCTION(table_type, name) {#name, offsetof(table_type, name)}

/*
 * Opens the first of `file_names` (ended by NULL) that loads, and fills `table`. The library stays
 * loaded. An error names `package` as the thing to install. `handle` may be NULL.
 */
struct error *library_load(const char *const *file_names, const char *package,
                           const struct library_function *functions, size_t function_count,
                           void *table, void **handle) MUST_CHECK;

/* Returns the path of a loaded library whose file name starts with `prefix`, or NULL. */
const char *library_path(const char *prefix);

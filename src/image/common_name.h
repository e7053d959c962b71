/* Finds what stays of the name of a function or a binary from one build to the next. */
#pragma once

#include "base/basics.h"

/*
 * From a symbol's name, mangled or not: demangled, without parameters, and without what compilers
 * add to copies and parts (.isra.0, .part.1, .cold, .llvm.123) or to Rust names (::h1a2b...).
 * `is_cold` may be NULL. The caller frees the result.
 */
char *common_function_name(const char *name, bool *is_cold) __attribute__((returns_nonnull));

/* Returns the common name with a C++ function's parameters, which tell overloads apart. */
char *common_function_signature(const char *name) __attribute__((returns_nonnull));

static inline bool is_name_letter(char letter)
{
	return (letter >= '0' && letter <= '9') || ((letter | 0x20) >= 'a' && (letter | 0x20) <= 'z') ||
	       letter == '_' || letter == '#' || letter & 0x80;
}

/* Returns the size of an "operator<<" or its like at `at`, whose signs are no brackets; else 0. */
size_t operator_size(const char *name, size_t at);

/*
 * From a common name: what all instances of a C++ template or a Rust or Go generic share, as in
 * "lexer<…>::get". NULL if it has no arguments. The caller frees the result.
 */
char *common_template_name(const char *name);

/*
 * From a binary's short name: without versions, hashes and process ids, so "libssl.so.3" gives
 * "libssl.so" and "[JIT] tid 7" gives "[JIT]". The caller frees the result.
 */
char *common_binary_name(const char *name) __attribute__((returns_nonnull));

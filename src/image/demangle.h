/* Readable names for the symbols of C++, Rust, D, OCaml, Ada and Java. */
#pragma once

#include "base/basics.h"

#include <string.h>

/* A quick test that spares most C names the demangler. */
static inline bool may_be_mangled(const char *name)
{
	return name[0] == '_' ? name[1] == 'Z' || name[1] == 'R' || name[1] == 'G' || name[1] == 'D'
	                      : name[0] == 'c' && name[1] == 'a' && name[2] == 'm';
}

/* The caller frees the result, which is NULL for a plain name. A suffix such as "@plt" is kept. */
char *demangle_name(const char *name, bool with_parameters);

/* Plain names can look like those of these two languages, so the caller must expect them. */
static inline bool may_be_java(const char *name)
{
	return name[0] == 'L' && strchr(name, ';');
}

static inline bool may_be_ada(const char *name)
{
	return name[0] == '_' ? strncmp(name, "_ada_", 5) == 0 : strstr(name, "__") != NULL;
}

/* "Ljava/lang/String;charAt(I)C" becomes "java.lang.String.charAt(int)". */
char *demangle_java(const char *name);
char *demangle_ada(const char *name);

/* Readable names for C++, Rust and OCaml symbols. */
#pragma once

#include "base/basics.h"

/* A quick test that spares most C names the demangler. */
static inline bool may_be_mangled(const char *name)
{
	return name[0] == '_' ? name[1] == 'Z' || name[1] == 'R' || name[1] == 'G'
	                      : name[0] == 'c' && name[1] == 'a' && name[2] == 'm';
}

/* The caller frees the result, which is NULL for a plain name. A suffix such as "@plt" is kept. */
char *demangle_name(const char *name, bool with_parameters);

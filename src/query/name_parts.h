/* What each byte of a function's name is, in C++, Rust, Go and the names that JITs give. */
#pragma once

#include "base/vec.h"
#include "image/common_name.h"

struct name_part {
	/*
	 * How many scopes or folders must be shown for the byte to be: 0 in "get" and 1 in "lexer::" of
	 * "json::lexer::get". It is ANY_SCOPE for an anonymous namespace, and for the trait in
	 * Rust's "<Type as Trait>::method".
	 */
	uint8_t scope;
	bool is_bracket : 1;  /* it opens or closes template arguments or parameters */
	bool is_argument : 1; /* it stands between such brackets */
	bool is_remark : 1;   /* it follows the name proper, as a source file does */
};

enum {
	ANY_SCOPE = UINT8_MAX
};

typedef VEC(struct name_part) name_part_vec;

/* Gives one part for each byte. A name whose brackets do not pair is all one piece. */
void name_parts_find(name_part_vec *parts, const char *name);

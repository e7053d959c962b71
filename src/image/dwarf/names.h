/* The names of types and variables as a programmer writes them. */
#pragma once

#include "base/strbuf.h"
#include "image/dwarf/entry.h"

enum {
	MAX_DIMENSIONS = 32
};

struct dimensions {
	unsigned count;
	uint64_t lengths[MAX_DIMENSIONS]; /* outermost first; 0 if open-ended or variable */
};

struct dimensions array_dimensions(const struct entry *array);

/* The innermost namespace or class around the entry, or nowhere. */
struct entry_place entry_container(struct entry_place place);

/* With namespaces and classes before it. False, with nothing appended, if it has no name. */
bool add_qualified_name(struct strbuf *name, struct entry_place place);

/* In C's notation. Of an array, the first `outer_dimensions` are left out. */
void add_type_name(struct strbuf *name, struct entry_place place, unsigned outer_dimensions);

bool tag_is_qualifier(unsigned tag);

void unit_free_containers(struct dwarf_unit *unit);

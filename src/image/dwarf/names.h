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
struct entry_ref entry_container(struct entry_ref ref);

/* Appends the name with its namespaces and classes. Returns false if the entry has no name. */
bool add_qualified_name(struct strbuf *name, struct entry_ref ref);

/* Appends the name in C's notation, without the first `outer_dimensions` of an array. */
void add_type_name(struct strbuf *name, struct entry_ref ref, unsigned outer_dimensions);

bool tag_is_qualifier(unsigned tag);

void unit_free_containers(struct dwarf_unit *unit);

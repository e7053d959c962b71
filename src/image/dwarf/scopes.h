/* A unit's functions and the calls inlined into them, walked once into a table by address. */
#pragma once

#include "base/arena.h"
#include "image/dwarf/entry.h"
#include "image/dwarf/range_map.h"
#include "image/lines.h"

/* The inlined copies of one function in one unit share this. */
struct inlined_function {
	const char *name, *linkage_name;
	struct entry_ref origin;
	_Atomic(const char *) shown_name;
};

/* A function that has code, or an inlined copy of one. */
struct scope {
	struct inlined_call call;          /* first, so that a call leads back to its scope */
	struct inlined_function *function; /* NULL for a real function */
	const struct scope *real;          /* the real function that holds it, or itself */
	uint64_t offset;                   /* of its entry, in the unit */
};

struct scopes {
	struct dwarf_unit *unit; /* that has the entries: the split unit, if there is one */
	VEC(struct scope *) list;
	address_range_vec innermost;
	struct arena storage;
};

const struct scopes *unit_scopes(struct dwarf_unit *unit);

/* Returns the innermost scope that holds the address, or NULL. */
static inline const struct scope *scopes_at(const struct scopes *scopes, uint64_t address)
{
	uint32_t index = ranges_owner_at(&scopes->innermost, address);
	return index == NO_ID ? NULL : scopes->list.items[index];
}

void unit_free_scopes(struct dwarf_unit *unit);

/* Range lists and location lists, in the encodings of DWARF 2 to 5 and of GNU's split DWARF 4. */
#pragma once

#include "image/dwarf/entry.h"
#include "image/dwarf/range_map.h"

/*
 * Appends the addresses of an entry, leaving out code that the linker discarded. False if the entry
 * names no addresses at all.
 */
bool entry_add_ranges(const struct entry *entry, uint32_t owner, address_range_vec *ranges);

struct located {
	uint64_t start, end;
	struct bytes expression;
};

typedef VEC(struct located) located_vec;

/* Appends the items of a location list. A lone expression is appended for each range of `scope`. */
void entry_add_locations(const struct entry *entry, unsigned name,
                         const struct address_range *scope, size_t scope_count,
                         located_vec *locations);

/* Range lists and location lists, in the encodings of DWARF 2 to 5 and of GNU's split DWARF 4. */
#pragma once

#include "image/dwarf/entry.h"
#include "image/dwarf/span_map.h"

/*
 * Appends the addresses of an entry, leaving out code that the linker discarded. False if the entry
 * names no addresses at all.
 */
bool entry_add_spans(const struct entry *entry, uint32_t owner, span_vec *spans);

/* The expression that a location attribute gives at the address; empty if there is none. */
struct bytes entry_location_at(const struct entry *entry, unsigned name, uint64_t address);

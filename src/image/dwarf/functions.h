/* Tells which functions the debug information defines, and which one each call calls. */
#pragma once

#include "image/dwarf/debug_info.h"

enum definition {
	NOT_DEFINED,
	DEFINED_WITHOUT_CODE,
	DEFINED,
};

/* Looks for the function with this symbol name in the unit that holds the address. */
enum definition debug_definition_near(struct image *image, uint64_t address, const char *name);

/* The first call reads every unit, on all threads. */
bool debug_defines_anywhere(struct image *image, const char *name);

struct call_site {
	uint64_t last_byte; /* of the instruction */
	const char *callee; /* its linkage name, or else its name */
};

/* The direct calls that end from `start` up to `end`, in the unit that holds `start`. */
size_t debug_call_sites(struct image *image, uint64_t start, uint64_t end,
                        const struct call_site **sites);

/* Tells whether the symbol is that of the function, or of a clone of it such as "name.isra.0". */
bool is_symbol_of(const char *symbol, const char *function);

void unit_free_functions(struct dwarf_unit *unit);

/* A unit's line table. The file names and the rows are read apart, each when first needed. */
#pragma once

#include "image/dwarf/unit.h"
#include "image/lines.h"

/* Returns the file that the unit's entries and rows call by this number; NULL if there is none. */
const struct source_file *unit_source_file(struct dwarf_unit *unit, uint64_t number);

struct source_position unit_line_at(struct dwarf_unit *unit, uint64_t address);

void unit_free_lines(struct dwarf_unit *unit);

/* The other files that debug information may lie in. One that is missing is warned of. */
#pragma once

#include "image/dwarf/unit.h"

bool dwarf_names_alt_file(const struct dwarf_file *file);

/* The file that holds what dwz found to be common to several binaries, or NULL. */
struct dwarf_file *dwarf_alt_file(struct dwarf_file *file);

/* The unit of a .dwo or .dwp that a skeleton stands for; else the unit itself. */
struct dwarf_unit *unit_with_entries(struct dwarf_unit *unit);

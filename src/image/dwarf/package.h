/* The indexes of a .dwp file, which say where each unit's part of each section is. */
#pragma once

#include "image/dwarf/file.h"

/* Gives the listed units their ids and section bases. False if the file is no package. */
bool package_apply_indexes(struct dwarf_file *file);

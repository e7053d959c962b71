#include "image/compilation.h"

#include "image/dwarf/debug_info.h"
#include "image/dwarf/entry.h"

#include <dwarf.h>

struct compilation image_compilation_at(struct image *image, uint64_t address)
{
	struct dwarf_unit *skeleton = debug_unit_at(image_debug_info(image), address);
	struct dwarf_unit *unit = skeleton ? unit_with_entries(skeleton) : NULL;
	struct entry root;
	if (!unit || !entry_read(unit, unit->header_size, &root))
		return (struct compilation){0};
	return (struct compilation){entry_string(&root, DW_AT_producer),
	                            entry_string(&root, DW_AT_name), skeleton->folder};
}

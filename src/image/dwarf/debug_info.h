/* All that is known of one image's debug information: its files, and which unit has an address. */
#pragma once

#include "base/interner.h"
#include "image/dwarf/file.h"
#include "image/dwarf/range_map.h"
#include "image/lines.h"

struct debug_info {
	struct image *image;
	struct runtime *runtime;
	struct dwarf_file *main;         /* NULL if the image has no DWARF */
	uint64_t code_start, code_limit; /* see debug_is_discarded */

	struct once units_mapped;
	address_range_vec unit_ranges;

	struct once functions_read; /* of all units */

	struct once package_opened;
	struct dwarf_file *package;

	pthread_mutex_t lock; /* of the rest */
	VEC(struct dwarf_file *) files;
	struct interner source_keys; /* a path, then its checksum */
	VEC(struct source_file *) sources;
	struct arena storage;
};

struct debug_info *image_debug_info(struct image *image);

/*
 * The debug information of code that the linker dropped stays, with its addresses made 0 or close
 * to it, or else the highest there are.
 */
static inline bool debug_is_discarded(const struct debug_info *info, uint64_t address)
{
	return address < info->code_start || address >= info->code_limit;
}

static inline bool debug_is_live(const struct debug_info *info, uint64_t start, uint64_t end)
{
	return start < end && !debug_is_discarded(info, start);
}

/* Returns the unit whose code holds the address, or NULL. */
struct dwarf_unit *debug_unit_at(struct debug_info *info, uint64_t address);
bool debug_units_cover_any(struct debug_info *info, uint64_t start, uint64_t end);

/* `md5` is 16 bytes, or NULL. */
const struct source_file *debug_source_file(struct debug_info *info, const char *path,
                                            const uint8_t *md5);

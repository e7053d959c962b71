/* This caches an image's types and variables. Only memory analysis makes any of it. */
#pragma once

#include "image/dwarf/debug_info.h"
#include "image/dwarf/entry.h"
#include "image/types.h"

struct data_info {
	struct debug_info *debug;

	struct once units_gathered;
	VEC(struct dwarf_unit *) units; /* see data_each_unit */

	struct once definitions_read;
	struct interner definition_names;
	VEC(struct definition) definitions;

	struct once globals_read;
	VEC(struct global) globals;

	pthread_mutex_t lock;    /* of the rest */
	struct key_table types;  /* unit, offset -> struct data_type * */
	struct key_table frames; /* a function's scope -> its bindings, their count */
	struct arena storage;
};

struct data_info *image_data_info(struct image *image);

/*
 * Visits, on all threads, the units of every file that the image draws on. `rank` orders them the
 * same way each time, and is below `data->units.count`.
 */
void data_each_unit(struct data_info *data,
                    void (*visit)(void *context, unsigned worker, size_t rank), void *context);

/* The one definition of a struct, class or union; nowhere if there is none or several differ. */
struct entry_ref data_find_definition(struct data_info *data, const char *qualified_name);

/* Returns a type of kind TYPE_UNKNOWN for an empty reference. */
const struct data_type *data_type_at(struct data_info *data, struct entry_ref ref);

static inline bool tag_is_aggregate(unsigned tag)
{
	return tag == DW_TAG_structure_type || tag == DW_TAG_class_type || tag == DW_TAG_union_type;
}

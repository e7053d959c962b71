/*
 * The units of a file have headers, abbreviations that give the tags and forms of their entries,
 * what their root entries say, and lazy tables. A file that a unit needs and lacks is warned of.
 */
#pragma once

#include "image/dwarf/file.h"

enum {
	MAX_ATTRIBUTES = 48 /* of one entry; compilers give up to about 20 */
};

struct abbreviation {
	uint64_t code;
	const uint8_t *specifications; /* checked pairs of name and form */
	uint32_t tag;
	int16_t size; /* of all the values, or FORM_SIZE_VARIES */
	uint8_t attribute_count;
	bool has_children;
};

struct abbreviations {
	struct dwarf_file *file;
	uint64_t offset;
	struct dwarf_format format;
	struct once parsed;
	const uint8_t *section_end;
	VEC(struct abbreviation) by_code;
};

void abbreviations_free_all(struct dwarf_file *file);

const struct abbreviation *abbreviations_search(const struct abbreviations *table, uint64_t code);

/* Returns NULL if the table has no such code. */
static inline const struct abbreviation *abbreviations_find(const struct abbreviations *table,
                                                            uint64_t code)
{
	if (LIKELY(code - 1 < table->by_code.count && table->by_code.items[code - 1].code == code))
		return &table->by_code.items[code - 1];
	return abbreviations_search(table, code);
}

struct dwarf_unit {
	uint64_t offset; /* of the header, in its section */
	struct dwarf_file *file;
	enum dwarf_section section;
	struct bytes bytes; /* with the header; see unit_load */
	uint8_t header_size;
	uint8_t type; /* DW_UT_* */
	struct dwarf_format format;
	uint64_t id;          /* the signature of a type unit, or the DWO id */
	uint64_t type_offset; /* of a type unit's type, in the unit */

	/* Where the unit's part of each section starts. */
	uint64_t abbrev_base, str_offsets_base, rnglists_base, loclists_base, loc_base;

	struct once loaded, opened;
	const struct abbreviations *abbreviations;
	unsigned language; /* DW_LANG_*, or 0 */

	/* Also known after unit_open; a split unit has these from its skeleton: see unit_in_image. */
	uint64_t addr_base, split_ranges_base;
	uint64_t base_address;
	uint64_t line_offset;
	bool has_lines;
	const char *folder, *dwo_name; /* may be NULL */

	_Atomic(const char *) last_fault;

	_Atomic(struct dwarf_unit *) skeleton; /* of a split unit */
	struct once split_found;
	struct dwarf_unit *split; /* of a skeleton */

	struct once files_read, rows_read, scopes_read, containers_read, functions_read;
	struct line_files *files;
	struct line_rows *rows;
	struct scopes *scopes;
	struct containers *containers;
	struct unit_functions *functions;
};

/* Makes `file->units` valid. */
void dwarf_list_units(struct dwarf_file *file);

/* The unit of .debug_info that holds the offset, or NULL. */
struct dwarf_unit *dwarf_unit_at(struct dwarf_file *file, uint64_t offset);

/* Returns the type unit with that signature or the split unit with that DWO id, or NULL. */
struct dwarf_unit *dwarf_unit_by_id(struct dwarf_file *file, bool is_type_unit, uint64_t id);

static inline bool unit_is_type_unit(const struct dwarf_unit *unit)
{
	return unit->type == DW_UT_type || unit->type == DW_UT_split_type;
}

/* Before this, only the first SPARSE_HEAD_SIZE of the unit's bytes may be read. */
void unit_load(struct dwarf_unit *unit);

/* Reads the abbreviations and the root entry, once. */
void unit_open(struct dwarf_unit *unit);

/* The unit that has the addresses and the line table: the skeleton, or the unit itself. */
static inline struct dwarf_unit *unit_in_image(struct dwarf_unit *unit)
{
	struct dwarf_unit *skeleton = atomic_load_explicit(&unit->skeleton, memory_order_acquire);
	return skeleton ? skeleton : unit;
}

/* Reports a fault that may recur in many of the unit's entries, once for the unit. */
void unit_damaged(struct dwarf_unit *unit, const char *fault);

/* An entry of the unit's table of addresses; UINT64_MAX, which is no code's, if there is none. */
uint64_t unit_address(struct dwarf_unit *unit, uint64_t index);

/* Returns NULL if the attribute is no string or cannot be read. */
const char *unit_string(struct dwarf_unit *unit, const struct attribute *attribute);

bool dwarf_names_alt_file(const struct dwarf_file *file);

/* Returns the file that holds what dwz found to be common to several binaries, or NULL. */
struct dwarf_file *dwarf_alt_file(struct dwarf_file *file);

/* The unit of a .dwo or .dwp that a skeleton stands for; else the unit itself. */
struct dwarf_unit *unit_with_entries(struct dwarf_unit *unit);

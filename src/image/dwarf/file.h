/*
 * The debug sections of one ELF file: an image's own, the file that dwz shares between binaries, a
 * .dwo or a .dwp. Sections are decompressed and relocated when first asked for. Everything in this
 * folder is built once under a `struct once` and read-only after that, so all threads share it.
 */
#pragma once

#include "base/key_table.h"
#include "base/parallel.h"
#include "image/dwarf/form.h"
#include "image/search/files.h"

enum dwarf_section {
	DEBUG_INFO,
	DEBUG_LINE,
	DEBUG_LOCLISTS,
	DEBUG_LOC,
	DEBUG_TYPES,
	DEBUG_STR,
	DEBUG_RNGLISTS,
	DEBUG_RANGES,
	DEBUG_ABBREV,
	DEBUG_STR_OFFSETS,
	DEBUG_ADDR,
	DEBUG_LINE_STR,
	DEBUG_ARANGES,
	DEBUG_CU_INDEX,
	DEBUG_TU_INDEX,
	DEBUG_SECTION_COUNT
};

struct dwarf_file {
	struct debug_info *owner;
	const struct elf_file *elf;
	bool swap;
	bool is_split; /* a .dwo or .dwp */

	struct lazy_section {
		struct dwarf_file *file;
		struct once loaded;
		struct bytes bytes;
		struct strbuf joined; /* if there are several of that name */
	} sections[DEBUG_SECTION_COUNT];

	/* Of a large compressed .debug_info, which then has only the units that unit_load asks for. */
	struct sparse_content *sparse_info;

	struct once units_listed;
	VEC(struct dwarf_unit) units; /* by offset: those of .debug_info, then those of .debug_types */
	size_t info_unit_count;
	struct key_table units_by_id; /* is a type unit, signature or DWO id -> index */

	pthread_mutex_t lock;
	struct key_table abbreviation_tables; /* offset, format -> struct abbreviations * */

	struct once alt_opened;
	struct dwarf_file *alt;
};

struct dwarf_file *dwarf_file_new(struct debug_info *owner, const struct elf_file *elf,
                                  bool is_split);
void dwarf_file_free(struct dwarf_file *file);

void dwarf_section_load(void *lazy_section);

/* The bytes are empty if the file has no such section. */
static inline struct bytes dwarf_section(struct dwarf_file *file, enum dwarf_section id)
{
	once_run(&file->sections[id].loaded, dwarf_section_load, &file->sections[id]);
	return file->sections[id].bytes;
}

/* The cursor runs from `offset` to the section's end. It has overrun if that is outside. */
static inline struct cursor dwarf_cursor(struct dwarf_file *file, enum dwarf_section id,
                                         uint64_t offset)
{
	struct cursor cursor = cursor_over(dwarf_section(file, id), file->swap);
	cursor_take(&cursor, offset);
	return cursor;
}

/* Decompresses the sections that most questions need, side by side. */
void dwarf_file_prefetch(struct dwarf_file *file);

void dwarf_damaged(struct dwarf_file *file, enum dwarf_section id, uint64_t offset,
                   const char *format, ...) PRINTF_LIKE(4);

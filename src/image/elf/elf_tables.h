/* The symbol tables and relocations of an ELF file, read in place. */
#pragma once

#include "image/elf/elf_file.h"

struct elf_symbol {
	const char *name; /* NULL if it lies outside the string table */
	uint64_t value, size;
	uint32_t section; /* an index or SHN_UNDEF; past every section if it is absolute or common */
	uint8_t binding, type, other;
};

struct elf_symbol_table {
	const struct elf_file *file;
	struct bytes entries, names;
	struct bytes wide_sections; /* each symbol's section, where the index is too large for it */
	size_t count;
	uint64_t file_offset;
};

/* An empty table if `section` is NULL. */
struct error *elf_symbol_table_open(const struct elf_file *file, struct elf_section *section,
                                    struct elf_symbol_table *table) MUST_CHECK;

static inline const uint8_t *elf_symbol_entry(const struct elf_symbol_table *table, size_t index)
{
	return table->entries.data +
	       index * (table->file->is_64_bit ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym));
}

/* In a kernel module the value is made an address, as its section's is. */
static inline struct elf_symbol elf_symbol_get(const struct elf_symbol_table *table, size_t index)
{
	const struct elf_file *file = table->file;
	bool wide = file->is_64_bit, swap = file->swap;
	const uint8_t *at = elf_symbol_entry(table, index);
	const uint8_t *info = at + (wide ? offsetof(Elf64_Sym, st_info) : offsetof(Elf32_Sym, st_info));
	uint32_t name = load_u32(at, swap);
	struct elf_symbol symbol = {
	    .name = name < table->names.size ? (const char *)table->names.data + name : NULL,
	    .value = wide ? load_u64(at + 8, swap) : load_u32(at + 4, swap),
	    .size = wide ? load_u64(at + 16, swap) : load_u32(at + 8, swap),
	    .section = load_u16(info + 2, swap),
	    .binding = ELF64_ST_BIND(info[0]),
	    .type = ELF64_ST_TYPE(info[0]),
	    .other = info[1],
	};
	if (symbol.section >= SHN_LORESERVE)
		symbol.section = symbol.section == SHN_XINDEX && index < table->wide_sections.size / 4
		                     ? load_u32(table->wide_sections.data + 4 * index, swap)
		                     : UINT32_MAX;
	if (file->type == ET_REL && symbol.section < file->section_count)
		symbol.value += file->sections[symbol.section].address;
	return symbol;
}

struct elf_relocation {
	uint64_t
	    location; /* an address; in a kernel module, an offset in the section that it changes */
	int64_t addend;
	uint32_t type;
	struct elf_symbol symbol; /* named "" if there is none */
};

struct elf_relocations {
	struct elf_symbol_table symbols;
	struct bytes entries;
	bool has_addends;
	size_t entry_size, count;
};

/* `section` is of type SHT_REL or SHT_RELA. */
struct error *elf_relocations_open(const struct elf_file *file, struct elf_section *section,
                                   struct elf_relocations *relocations) MUST_CHECK;
uint64_t elf_relocation_location(const struct elf_relocations *relocations, size_t index);
struct elf_relocation elf_relocation_get(const struct elf_relocations *relocations, size_t index);

static inline bool elf_holds_relocations(const struct elf_section *section)
{
	return section->type == SHT_RELA || section->type == SHT_REL;
}

/* Returns the value of a DT_* entry, or 0. */
uint64_t elf_dynamic_value(const struct elf_file *file, uint64_t tag);

/*
 * These find the tables that the loader uses, which need no section headers. They are empty if the
 * file has none that is sound. `tag` is DT_RELA or DT_JMPREL.
 */
struct elf_symbol_table elf_dynamic_symbols(const struct elf_file *file);
struct elf_relocations elf_dynamic_relocations(const struct elf_file *file, uint64_t tag);

/* Applies the absolute relocations of a kernel module's debug section to a copy of its bytes. */
struct error *elf_relocate_debug_section(const struct elf_file *file,
                                         const struct elf_section *section, uint8_t *content,
                                         size_t size) MUST_CHECK;

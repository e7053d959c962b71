#include "image/elf/elf_tables.h"

static struct elf_section *linked_section(const struct elf_file *file,
                                          const struct elf_section *section)
{
	return section->link && section->link < file->section_count ? &file->sections[section->link]
	                                                            : NULL;
}

struct error *elf_symbol_table_open(const struct elf_file *file, struct elf_section *section,
                                    struct elf_symbol_table *table)
{
	*table = (struct elf_symbol_table){.file = file};
	if (!section)
		return NULL;
	struct elf_section *names = linked_section(file, section);
	if (!names || names->type != SHT_STRTAB)
		return error_at(file->path, section->offset, "%s has no string table", section->name);
	TRY(elf_section_bytes(file, section, &table->entries));
	TRY(elf_section_bytes(file, names, &table->names));
	if (!table->names.size || table->names.data[table->names.size - 1])
		return error_at(file->path, names->offset, "the string table %s has no end", names->name);
	struct elf_section *wide =
	    file->section_count >= SHN_LORESERVE ? elf_section_of_type(file, SHT_SYMTAB_SHNDX) : NULL;
	if (wide && linked_section(file, wide) == section)
		TRY(elf_section_bytes(file, wide, &table->wide_sections));
	table->file_offset = section->offset;
	table->count = table->entries.size / (file->is_64_bit ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym));
	return NULL;
}

struct error *elf_relocations_open(const struct elf_file *file, struct elf_section *section,
                                   struct elf_relocations *relocations)
{
	bool has_addends = section->type == SHT_RELA;
	*relocations = (struct elf_relocations){
	    .has_addends = has_addends,
	    .entry_size = (size_t)(has_addends ? 3 : 2) * (file->is_64_bit ? 8 : 4),
	};
	/* A stripped static program keeps its relocations, but not the table that they link to. */
	struct elf_section *symbols = linked_section(file, section);
	if (symbols && symbols->type != SHT_DYNSYM && symbols->type != SHT_SYMTAB)
		symbols = NULL;
	TRY(elf_symbol_table_open(file, symbols, &relocations->symbols));
	TRY(elf_section_bytes(file, section, &relocations->entries));
	relocations->count = relocations->entries.size / relocations->entry_size;
	return NULL;
}

uint64_t elf_relocation_location(const struct elf_relocations *relocations, size_t index)
{
	const struct elf_file *file = relocations->symbols.file;
	const uint8_t *at = relocations->entries.data + index * relocations->entry_size;
	return file->is_64_bit ? load_u64(at, file->swap) : load_u32(at, file->swap);
}

struct elf_relocation elf_relocation_get(const struct elf_relocations *relocations, size_t index)
{
	const struct elf_file *file = relocations->symbols.file;
	struct cursor cursor = elf_cursor(file, relocations->entries);
	cursor_take(&cursor, index * relocations->entry_size);
	struct elf_relocation relocation = {.location = elf_word(file, &cursor)};
	uint64_t info = elf_word(file, &cursor);
	if (relocations->has_addends)
		relocation.addend = sign_extend(elf_word(file, &cursor), file->is_64_bit ? 64 : 32);
	relocation.type = file->is_64_bit ? ELF64_R_TYPE(info) : ELF32_R_TYPE(info);
	uint64_t symbol = file->is_64_bit ? ELF64_R_SYM(info) : ELF32_R_SYM(info);
	if (symbol && symbol < relocations->symbols.count)
		relocation.symbol = elf_symbol_get(&relocations->symbols, symbol);
	if (!relocation.symbol.name)
		relocation.symbol.name = "";
	return relocation;
}

uint64_t elf_dynamic_value(const struct elf_file *file, uint64_t tag)
{
	const struct elf_segment *segment = elf_segment_of_type(file, PT_DYNAMIC);
	struct bytes entries;
	if (!segment || !bytes_slice(file->bytes, segment->offset, segment->file_size, &entries))
		return 0;
	struct cursor cursor = elf_cursor(file, entries);
	for (uint64_t found; (found = elf_word(file, &cursor)) != DT_NULL;) {
		uint64_t value = elf_word(file, &cursor);
		if (found == tag)
			return value;
	}
	return 0;
}

static struct cursor dynamic_table(const struct elf_file *file, uint64_t tag)
{
	uint64_t address = elf_dynamic_value(file, tag);
	struct bytes bytes = {0};
	if (address && !elf_bytes_at(file, address, &bytes))
		bytes.size = 0;
	return elf_cursor(file, bytes);
}

/* Only a hash table tells. GNU's has the symbols in chains, whose last links are odd. */
static uint64_t count_dynamic_symbols(const struct elf_file *file)
{
	struct cursor table = dynamic_table(file, DT_GNU_HASH);
	if (!cursor_left(&table)) {
		table = dynamic_table(file, DT_HASH);
		cursor_u32(&table);
		return cursor_u32(&table);
	}
	uint32_t buckets = cursor_u32(&table), first = cursor_u32(&table);
	uint32_t filter_words = cursor_u32(&table);
	cursor_u32(&table);
	cursor_take_array(&table, filter_words, file->is_64_bit ? 8 : 4);
	uint64_t last = 0;
	for (; buckets && !table.overrun; buckets--) {
		uint32_t start = cursor_u32(&table);
		last = MAX(last, start);
	}
	if (last < first)
		return first;
	cursor_take_array(&table, last - first, 4);
	while (!(cursor_u32(&table) & 1) && !table.overrun)
		last++;
	return last + 1;
}

/* As many as could lie there, since a hash table need not count the undefined ones. */
static struct elf_symbol_table uncounted_dynamic_symbols(const struct elf_file *file)
{
	struct cursor entries = dynamic_table(file, DT_SYMTAB), names = dynamic_table(file, DT_STRTAB);
	struct elf_symbol_table table = {file, cursor_bytes(&entries, cursor_left(&entries)),
	                                 .names =
	                                     cursor_bytes(&names, elf_dynamic_value(file, DT_STRSZ))};
	if (table.entries.size && table.names.size && !table.names.data[table.names.size - 1]) {
		table.count =
		    table.entries.size / (file->is_64_bit ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym));
		table.file_offset = table.entries.data - file->bytes.data;
	}
	return table;
}

struct elf_symbol_table elf_dynamic_symbols(const struct elf_file *file)
{
	struct elf_symbol_table table = uncounted_dynamic_symbols(file);
	uint64_t count = count_dynamic_symbols(file);
	table.count = MIN(table.count, count);
	return table;
}

struct elf_relocations elf_dynamic_relocations(const struct elf_file *file, uint64_t tag)
{
	struct cursor entries = dynamic_table(file, tag);
	struct elf_relocations table = {
	    .symbols = uncounted_dynamic_symbols(file),
	    .entries = cursor_bytes(&entries,
	                            elf_dynamic_value(file, tag == DT_RELA ? DT_RELASZ : DT_PLTRELSZ)),
	    .has_addends = tag == DT_RELA || elf_dynamic_value(file, DT_PLTREL) == DT_RELA};
	table.entry_size = (size_t)(table.has_addends ? 3 : 2) * (file->is_64_bit ? 8 : 4);
	table.count = table.entries.size / table.entry_size;
	return table;
}

/* The relocations that compilers put in DWARF. RISC-V also leaves differences to the linker. */
static const struct debug_relocation {
	uint16_t machine, type;
	uint8_t bits;
	enum {
		SET,
		ADD,
		SUBTRACT
	} action;
} debug_relocations[] = {
    {EM_X86_64, R_X86_64_32, 32, SET},
    {EM_X86_64, R_X86_64_64, 64, SET},
    {EM_AARCH64, R_AARCH64_ABS32, 32, SET},
    {EM_AARCH64, R_AARCH64_ABS64, 64, SET},
    {EM_386, R_386_32, 32, ADD},
    {EM_ARM, R_ARM_ABS32, 32, ADD},
    {EM_PPC64, R_PPC64_ADDR32, 32, SET},
    {EM_PPC64, R_PPC64_ADDR64, 64, SET},
    {EM_PPC, R_PPC_ADDR32, 32, SET},
    {EM_S390, R_390_32, 32, SET},
    {EM_S390, R_390_64, 64, SET},
    {EM_RISCV, R_RISCV_32, 32, SET},
    {EM_RISCV, R_RISCV_64, 64, SET},
    {EM_RISCV, R_RISCV_SET6, 6, SET},
    {EM_RISCV, R_RISCV_SET8, 8, SET},
    {EM_RISCV, R_RISCV_SET16, 16, SET},
    {EM_RISCV, R_RISCV_SET32, 32, SET},
    {EM_RISCV, R_RISCV_ADD8, 8, ADD},
    {EM_RISCV, R_RISCV_ADD16, 16, ADD},
    {EM_RISCV, R_RISCV_ADD32, 32, ADD},
    {EM_RISCV, R_RISCV_ADD64, 64, ADD},
    {EM_RISCV, R_RISCV_SUB6, 6, SUBTRACT},
    {EM_RISCV, R_RISCV_SUB8, 8, SUBTRACT},
    {EM_RISCV, R_RISCV_SUB16, 16, SUBTRACT},
    {EM_RISCV, R_RISCV_SUB32, 32, SUBTRACT},
    {EM_RISCV, R_RISCV_SUB64, 64, SUBTRACT},
};

static const struct debug_relocation *find_debug_relocation(uint16_t machine, uint32_t type)
{
	for (size_t i = 0; i < ARRAY_COUNT(debug_relocations); i++)
		if (debug_relocations[i].machine == machine && debug_relocations[i].type == type)
			return &debug_relocations[i];
	return NULL;
}

static void patch(const struct debug_relocation *kind, uint64_t value, bool is_big_endian,
                  uint8_t *location)
{
	unsigned size = (kind->bits + 7) / 8;
	uint64_t old = 0, mask = bit_field(UINT64_MAX, 0, kind->bits);
	for (unsigned i = 0; i < size; i++)
		old |= (uint64_t)location[is_big_endian ? size - 1 - i : i] << 8 * i;
	if (kind->action != SET)
		value = kind->action == ADD ? old + value : old - value;
	value = (old & ~mask) | (value & mask);
	for (unsigned i = 0; i < size; i++)
		location[is_big_endian ? size - 1 - i : i] = value >> 8 * i;
}

struct error *elf_relocate_debug_section(const struct elf_file *file,
                                         const struct elf_section *section, uint8_t *content,
                                         size_t size)
{
	for (struct elf_section *table = file->sections; table < file->sections + file->section_count;
	     table++) {
		if (!elf_holds_relocations(table) || table->info != section - file->sections)
			continue;
		struct elf_relocations relocations;
		TRY(elf_relocations_open(file, table, &relocations));
		for (size_t i = 0; i < relocations.count; i++) {
			struct elf_relocation entry = elf_relocation_get(&relocations, i);
			const struct debug_relocation *kind = find_debug_relocation(file->machine, entry.type);
			if (!kind)
				continue;
			if (entry.location > size || (kind->bits + 7U) / 8 > size - entry.location)
				return error_at(file->path, table->offset + i * relocations.entry_size,
				                "a relocation lies outside %s", section->name);
			patch(kind, entry.symbol.value + entry.addend, file->is_big_endian,
			      content + entry.location);
		}
	}
	return NULL;
}

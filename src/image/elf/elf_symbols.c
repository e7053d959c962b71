/*
 * Reads an image's symbols from ELF symbol tables by perf's rules, with its mapping symbols, and
 * names what the loader fills in: GOT slots, a kernel module's operands, and PLT stubs, which are
 * named after their slots as objdump does.
 */
#include "arch/plt.h"
#include "arch/registers.h"
#include "base/sort.h"
#include "image/go/go_image.h"
#include "image/internal.h"

static int compare_locations(const void *left, const void *right)
{
	const struct elf_relocation *a = left, *b = right;
	return a->location != b->location ? COMPARE(a->location, b->location)
	                                  : COMPARE(a->type, b->type);
}

/* The addresses from the first to the last of the sections that hold slots. */
static struct load_range slot_range(const struct elf_file *file)
{
	uint64_t start = UINT64_MAX, end = 0;
	for (size_t i = 0; i < file->section_count; i++) {
		const struct elf_section *section = &file->sections[i];
		bool is_powerpc_table = section->flags & SHF_WRITE && text_ends_with(section->name, "plt");
		if (text_starts_with(section->name, ".got") || is_powerpc_table) {
			start = MIN(start, section->address);
			end = MAX(end, section->address + section->size);
		}
	}
	return (struct load_range){.address = start, .size = start < end ? end - start : 0};
}

/* Relative relocations come first and name nothing. A large library has megabytes of them. */
static uint64_t count_relative(const struct elf_file *file, const struct elf_section *section)
{
	bool has_addends = section->type == SHT_RELA;
	return section->address == elf_dynamic_value(file, has_addends ? DT_RELA : DT_REL)
	           ? elf_dynamic_value(file, has_addends ? DT_RELACOUNT : DT_RELCOUNT)
	           : 0;
}

/* Tables that share their bytes would let a small file fill the memory. */
static struct elf_relocations open_relocations(struct image *image, struct elf_section *section,
                                               uint64_t *bytes_read)
{
	const struct elf_file *file = image->runtime_file;
	struct elf_relocations table;
	image_say_damage(image, elf_relocations_open(file, section, &table));
	*bytes_read += table.entries.size;
	if (*bytes_read > file->bytes.size) {
		image_say_damage(image, error_at(file->path, section->offset, "relocation tables overlap"));
		table.count = 0;
	}
	return table;
}

void read_got_slots(struct image *image)
{
	const struct elf_file *file = image->runtime_file;
	struct load_range slots = slot_range(file);
	uint64_t bytes_read = 0;
	for (size_t i = 0; i < file->section_count; i++) {
		struct elf_section *section = &file->sections[i];
		if (!elf_holds_relocations(section) || !(section->flags & SHF_ALLOC))
			continue;
		struct elf_relocations table = open_relocations(image, section, &bytes_read);
		for (uint64_t entry = count_relative(file, section); entry < table.count; entry++)
			if (elf_relocation_location(&table, entry) - slots.address < slots.size)
				vec_push(&image->got_slots, elf_relocation_get(&table, entry));
	}
	if (!file->section_count) {
		struct elf_relocations table = elf_dynamic_relocations(file, DT_JMPREL);
		for (size_t entry = 0; entry < table.count; entry++)
			vec_push(&image->got_slots, elf_relocation_get(&table, entry));
	}
	vec_sort(&image->got_slots, compare_locations);
}

static const struct elf_relocation *find_got_slot(const struct image *image, uint64_t address)
{
	const struct elf_relocation *slots = image->got_slots.items;
	size_t count = count_at_most(slots, image->got_slots.count, sizeof *slots, address);
	return count && slots[count - 1].location == address ? &slots[count - 1] : NULL;
}

const char *image_got_slot_name(struct image *image, uint64_t address)
{
	image_take_up_files(image);
	const struct elf_relocation *slot = find_got_slot(image, address);
	return slot && *slot->symbol.name ? slot->symbol.name : NULL;
}

static void read_code_relocations(void *argument)
{
	struct image *image = argument;
	const struct elf_file *file = image->runtime_file;
	uint64_t bytes_read = 0;
	for (size_t i = 0; i < file->section_count; i++) {
		struct elf_section *section = &file->sections[i];
		if (!elf_holds_relocations(section) || section->info >= file->section_count ||
		    !(file->sections[section->info].flags & SHF_EXECINSTR))
			continue;
		struct elf_relocations table = open_relocations(image, section, &bytes_read);
		for (size_t entry = 0; entry < table.count; entry++) {
			struct elf_relocation relocation = elf_relocation_get(&table, entry);
			relocation.location += file->sections[section->info].address;
			/* Those of no symbol are hints to the linker, such as RISC-V's R_RISCV_RELAX. */
			if (*relocation.symbol.name || relocation.symbol.section)
				vec_push(&image->code_relocations, relocation);
		}
	}
	vec_sort(&image->code_relocations, compare_locations);
}

bool image_relocation_in(struct image *image, uint64_t address, uint64_t size,
                         struct code_relocation *relocation)
{
	const struct elf_file *file = image_runtime_file(image);
	if (!file || file->type != ET_REL)
		return false;
	once_run(&image->code_relocations_read, read_code_relocations, image);
	const struct elf_relocation *all = image->code_relocations.items;
	size_t count = image->code_relocations.count;
	size_t first = address ? count_at_most(all, count, sizeof *all, address - 1) : 0;
	if (first == count || all[first].location - address >= size)
		return false;
	*relocation = (struct code_relocation){
	    .location = all[first].location,
	    .name = all[first].symbol.name,
	    .addend = all[first].addend,
	    .is_defined = all[first].symbol.section != SHN_UNDEF,
	    .symbol_address = all[first].symbol.value,
	};
	return true;
}

static void add_stub(symbol_vec *stubs, uint64_t start, uint64_t size, const char *name)
{
	vec_push(stubs, (struct symbol){.start = start,
	                                .end = start + size,
	                                .name = name,
	                                .origin = SYMBOL_PLT,
	                                .binding = STB_GLOBAL,
	                                .type = STT_FUNC});
}

static const char *stub_name(struct image *image, const struct elf_relocation *slot)
{
	/* A slot that an ifunc resolver fills has no symbol, only the resolver's address. */
	const char *name = *slot->symbol.name ? slot->symbol.name : "*ABS*";
	/* Names are copied, so stubs that all share one huge name must not be let through. */
	image->stub_name_bytes += strlen(name);
	if (image->stub_name_bytes > image->runtime_file->bytes.size)
		return "@plt";
	if (slot->addend)
		return arena_printf(&image->arena, "%s+0x%llx@plt", name, (unsigned long long)slot->addend);
	char *text = arena_alloc(&image->arena, strlen(name) + sizeof "@plt");
	memcpy(stpcpy(text, name), "@plt", sizeof "@plt");
	return text;
}

/* Returns the slot with the name of the ifunc whose resolver fills it, if that is known. */
static struct elf_relocation as_ifunc(const struct image *image, struct elf_relocation slot)
{
	struct bytes content;
	/* Where relocations have no addends, the slot itself holds the resolver's address. */
	if (!slot.addend && !image->runtime_file->is_64_bit &&
	    elf_bytes_at(image->runtime_file, slot.location, &content) && content.size >= 4)
		slot.addend = load_u32(content.data, image->runtime_file->swap) &
		              ~(uint32_t)image->arch->registers->has_mode_bit;
	const symbol_vec *list = &image->symbols.list;
	size_t before = count_at_most(list->items, list->count, sizeof *list->items, slot.addend);
	const struct symbol *resolver = before ? &list->items[before - 1] : NULL;
	if (*slot.symbol.name || !resolver || resolver->start != (uint64_t)slot.addend)
		return slot;
	slot.symbol.name = resolver->name;
	slot.addend = 0;
	const struct symbol_alias *alias;
	for (size_t i = 0; resolver->type != STT_GNU_IFUNC &&
	                   (alias = symbol_table_alias(&image->symbols, resolver, i));
	     i++)
		slot.symbol.name = alias->type == STT_GNU_IFUNC ? alias->name : slot.symbol.name;
	return slot;
}

/* What precedes the first stub is the code that calls the dynamic linker; it gets `header_name`. */
static void scan(struct image *image, uint64_t start, uint64_t size, const char *header_name,
                 symbol_vec *stubs)
{
	const struct elf_file *file = image->runtime_file;
	const struct arch_plt *layout = image->arch->plt;
	struct bytes code;
	if (!elf_bytes_at(file, start, &code) || size > code.size)
		return;
	uint64_t got = elf_dynamic_value(file, DT_PLTGOT), header_size = size;
	bool is_of_ifuncs = header_name && text_equal(header_name, ".iplt");
	for (uint64_t at = 0; at < size;) {
		struct plt_stub stub = {.address = start + at, .got = got};
		struct cursor cursor = elf_cursor(file, (struct bytes){code.data + at, size - at});
		const struct elf_relocation *slot =
		    layout->decode(cursor, &stub) ? find_got_slot(image, stub.slot) : NULL;
		if (slot) {
			header_size = MIN(header_size, at);
			struct elf_relocation named = is_of_ifuncs ? as_ifunc(image, *slot) : *slot;
			add_stub(stubs, stub.address, stub.size, stub_name(image, &named));
			vec_last(stubs)->is_thumb = stub.is_thumb;
		}
		at += slot ? stub.size : layout->alignment;
	}
	if (header_size && header_name)
		add_stub(stubs, start, header_size, header_name);
}

static struct elf_relocations plt_relocations(struct image *image)
{
	struct elf_relocations table = {0};
	struct elf_section *section = elf_section_named(image->runtime_file, ".rela.plt");
	if (section)
		image_say_damage(image, elf_relocations_open(image->runtime_file, section, &table));
	return table;
}

/* 64-bit PowerPC's entries hold no slot: they lie in the order of the relocations. */
static void add_ppc64_stubs(struct image *image, symbol_vec *stubs)
{
	uint64_t glink = elf_dynamic_value(image->runtime_file, DT_PPC64_GLINK);
	struct elf_relocations table = plt_relocations(image);
	bool is_elf_v2 = (image->runtime_file->flags & EF_PPC64_ABI) == 2;
	uint64_t address = glink + 32;
	for (size_t i = 0; glink && i < table.count; i++) {
		struct elf_relocation slot = elf_relocation_get(&table, i);
		uint64_t long_size = i < 0x8000 ? 8 : 12, size = is_elf_v2 ? 4 : long_size;
		add_stub(stubs, address, size, stub_name(image, &slot));
		address += size;
	}
}

/* 32-bit PowerPC's stubs end where the first slot points before it is bound. */
static void add_ppc32_stubs(struct image *image, symbol_vec *stubs)
{
	const struct elf_file *file = image->runtime_file;
	uint64_t size = plt_relocations(image).count * (uint64_t)image->arch->plt->alignment;
	struct bytes slots;
	if (elf_bytes_at(file, elf_dynamic_value(file, DT_PLTGOT), &slots) && slots.size >= 4)
		scan(image, load_u32(slots.data, file->swap) - size, size, NULL, stubs);
}

static void add_section_stubs(struct image *image, symbol_vec *stubs)
{
	static const char *const names[] = {".plt", ".plt.sec", ".plt.got", ".plt.bnd", ".iplt"};
	for (size_t i = 0; i < ARRAY_COUNT(names); i++) {
		const struct elf_section *section = elf_section_named(image->runtime_file, names[i]);
		if (section && section->flags & SHF_EXECINSTR)
			scan(image, section->address, section->size, names[i], stubs);
	}
}

/* Without section headers: a slot that is not yet bound points into the stubs. */
static void add_stubs_near_slots(struct image *image, symbol_vec *stubs)
{
	enum {
		MOST_PER_SLOT = 64, /* bytes, in all of a binary's kinds of stub together */
		SLACK = 4096,       /* for the header, and the stubs of other slots between */
	};
	const struct elf_file *file = image->runtime_file;
	struct bytes slot, code;
	if (!image->got_slots.count || !elf_bytes_at(file, image->got_slots.items->location, &slot))
		return;
	struct cursor cursor = elf_cursor(file, slot);
	uint64_t start = elf_word(file, &cursor) & ~UINT64_C(15);
	if (start && elf_bytes_at(file, start, &code))
		scan(image, start, MIN(code.size, image->got_slots.count * MOST_PER_SLOT + SLACK), NULL,
		     stubs);
}

static int compare_stubs(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;
	return a->start != b->start ? COMPARE(a->start, b->start) : strcmp(a->name, b->name);
}

static void add_plt_symbols(struct image *image)
{
	read_got_slots(image);
	if (!image->arch)
		return;
	AUTO_VEC symbol_vec stubs = {0};
	if (image->arch->plt_layout == PLT_AFTER_GLINK)
		add_ppc64_stubs(image, &stubs);
	else if (image->arch->plt_layout == PLT_BEFORE_SLOT_TARGET)
		add_ppc32_stubs(image, &stubs);
	else if (image->runtime_file->section_count)
		add_section_stubs(image, &stubs);
	else
		add_stubs_near_slots(image, &stubs);
	vec_sort(&stubs, compare_stubs);
	symbol_table_merge(&image->symbols, &stubs);
}

enum {
	MAX_TABLES = 2,
	INDEX_BITS = 31,
	PREFETCH_DISTANCE = 16,
};

enum section_use {
	KEEP_NOTHING,
	KEEP_TYPED,
	KEEP_LABELS_TOO,
	KEEP_DESCRIPTORS, /* PowerPC's .opd, whose entries point to the code */
};

struct loader {
	struct image *image;
	struct elf_symbol_table tables[MAX_TABLES];
	size_t table_count;
	bool is_kernel, has_local_functions, has_distant_parts;
	bool last_has_size; /* one of the symbols at the last address has */
	/* From an address to a table's number, the index of an STT_FILE entry, and the symbol's. */
	VEC(struct sort_pair) entries;
	uint64_t function_start, function_end; /* of the one added so far that reaches furthest */
};

static enum content_kind mapping_symbol_kind(uint16_t machine, const char *name)
{
	bool is_arm = machine == EM_ARM || machine == EM_AARCH64;
	if ((!is_arm && machine != EM_RISCV) || name[0] != '$' || !name[1])
		return CONTENT_UNKNOWN;
	if (is_arm && name[2] && name[2] != '.')
		return CONTENT_UNKNOWN;
	if (name[1] == 'd')
		return CONTENT_DATA;
	if (name[1] == 'x' || (is_arm && name[1] == 'a'))
		return CONTENT_CODE;
	return is_arm && name[1] == 't' ? CONTENT_THUMB : CONTENT_UNKNOWN;
}

static uint8_t *classify_sections(const struct elf_file *file)
{
	uint8_t *uses = NEW_ARRAY(uint8_t, file->section_count);
	for (size_t i = 1; i < file->section_count; i++) {
		const struct elf_section *section = &file->sections[i];
		if (!(section->flags & SHF_ALLOC))
			continue;
		if (file->machine == EM_PPC64 && file->type != ET_REL && text_equal(section->name, ".opd"))
			uses[i] = KEEP_DESCRIPTORS;
		else if (strstr(section->name, "text") || strstr(section->name, "data"))
			uses[i] = KEEP_LABELS_TOO;
		else
			uses[i] = KEEP_TYPED;
	}
	return uses;
}

static bool is_function(const struct elf_symbol *symbol)
{
	return symbol->type == STT_FUNC || symbol->type == STT_GNU_IFUNC;
}

static bool is_wanted(const struct loader *loader, const struct elf_symbol_table *table,
                      const struct elf_symbol *symbol, enum section_use use)
{
	if (use == KEEP_NOTHING || symbol->name == (const char *)table->names.data)
		return false;
	if (symbol->type != STT_NOTYPE)
		return is_function(symbol) || symbol->type == STT_OBJECT;
	unsigned visibility = ELF64_ST_VISIBILITY(symbol->other);
	return use == KEEP_LABELS_TOO && visibility != STV_HIDDEN && visibility != STV_INTERNAL &&
	       mapping_symbol_kind(table->file->machine, symbol->name) == CONTENT_UNKNOWN &&
	       !(loader->is_kernel && is_kernel_label(symbol->name));
}

static bool is_thumb(const struct elf_file *file, const struct elf_symbol *symbol)
{
	return file->machine == EM_ARM && is_function(symbol) && symbol->value & 1;
}

static bool follow_descriptor(const struct elf_file *file, uint64_t *address)
{
	struct bytes descriptor;
	if (!file || !elf_bytes_at(file, *address, &descriptor) || descriptor.size < 8)
		return false;
	*address = load_u64(descriptor.data, file->swap);
	return true;
}

static struct error *collect(struct loader *loader, uint64_t table_number)
{
	const struct elf_symbol_table *table = &loader->tables[table_number];
	const struct elf_file *file = table->file;
	AUTO_FREE uint8_t *uses = classify_sections(file);
	uint64_t source_file = 0;
	for (size_t i = 1; i < MIN(table->count, BIT(INDEX_BITS)); i++) {
		struct elf_symbol symbol = elf_symbol_get(table, i);
		if (!symbol.name)
			return error_at(file->path, table->file_offset,
			                "symbol %zu has its name outside the string table", i);
		if (symbol.type == STT_FILE)
			source_file = i;
		enum section_use use =
		    symbol.section < file->section_count ? uses[symbol.section] : KEEP_NOTHING;
		if (!file->section_count && symbol.section != SHN_UNDEF && symbol.section != UINT32_MAX)
			use = KEEP_TYPED;
		if (!is_wanted(loader, table, &symbol, use))
			continue;
		uint64_t start = symbol.value - is_thumb(file, &symbol);
		if (use == KEEP_DESCRIPTORS && !follow_descriptor(loader->image->runtime_file, &start))
			continue;
		bool is_local = symbol.binding == STB_LOCAL;
		loader->has_local_functions |= is_local && is_function(&symbol);
		uint64_t origin = (table_number << INDEX_BITS | (is_local ? source_file : 0)) << INDEX_BITS;
		vec_push(&loader->entries, (struct sort_pair){start, origin | i});
	}
	return NULL;
}

static uint64_t table_number_of(const struct sort_pair *entry)
{
	return entry->value >> 2 * INDEX_BITS;
}

/* A symbol without a size reaches to the next one, but not out of its section. */
static uint64_t stretched_end(const struct elf_file *file, const struct elf_symbol *symbol,
                              uint64_t start, const struct sort_pair *next)
{
	uint64_t end = next ? next->key : symbol_end_without_successor(start);
	if (!file->section_count)
		return MIN(end, symbol_end_without_successor(start));
	const struct elf_section *section = &file->sections[symbol->section];
	return start - section->address < section->size ? MIN(end, section->address + section->size)
	                                                : end;
}

/* Such as the cases of a switch in i386 code, which would take their function's samples. */
static bool is_inner_label(const struct loader *loader, const struct symbol *symbol)
{
	return !loader->is_kernel && symbol->type == STT_NOTYPE && symbol->binding == STB_LOCAL &&
	       symbol->end == symbol->start && symbol->start > loader->function_start &&
	       symbol->start < loader->function_end;
}

static void add_entry(struct loader *loader, const struct sort_pair *entry, bool may_stretch,
                      const struct sort_pair *next)
{
	const struct elf_symbol_table *table = &loader->tables[table_number_of(entry)];
	struct elf_symbol read = elf_symbol_get(table, bit_field(entry->value, 0, INDEX_BITS));
	struct symbol symbol = {
	    .start = entry->key,
	    .end = entry->key + MIN(read.size, UINT64_MAX - entry->key),
	    .name = read.name,
	    .binding = read.binding,
	    .type = read.type,
	    .is_thumb = is_thumb(table->file, &read),
	};
	if (is_inner_label(loader, &symbol))
		return;
	if (is_function(&read) && symbol.end > loader->function_end) {
		loader->function_start = symbol.start;
		loader->function_end = symbol.end;
	}
	uint64_t source_file = bit_field(entry->value, INDEX_BITS, INDEX_BITS);
	if (source_file) {
		const char *name = elf_symbol_get(table, source_file).name;
		symbol.file = name == (const char *)table->names.data ? NULL : name;
	}
	if (!read.size && may_stretch) {
		uint64_t end = stretched_end(table->file, &read, symbol.start, next);
		symbol.end = MAX(end, symbol.start);
	}
	if (symbol.type == STT_NOTYPE && symbol.binding == STB_LOCAL && !loader->is_kernel &&
	    table->file->sections[read.section].flags & SHF_EXECINSTR &&
	    join_to_last_symbol(loader->image, &symbol, loader->last_has_size || read.size))
		return;
	const symbol_vec *list = &loader->image->symbols.list;
	loader->last_has_size =
	    read.size || (loader->last_has_size && vec_last(list)->start == symbol.start);
	loader->has_distant_parts |= symbol.is_part;
	symbol_table_add(&loader->image->symbols, &symbol, loader->image->demangles);
}

static void add_entries(struct loader *loader)
{
	const struct sort_pair *entries = loader->entries.items;
	size_t count = loader->entries.count;
	symbol_table_reserve(&loader->image->symbols, count);
	for (size_t i = 0, next = 0; i < count; i++) {
		const struct sort_pair *soon = &entries[MIN(i + PREFETCH_DISTANCE, count - 1)];
		__builtin_prefetch(elf_symbol_entry(&loader->tables[table_number_of(soon)],
		                                    bit_field(soon->value, 0, INDEX_BITS)));
		while (next < count && entries[next].key == entries[i].key)
			next++;
		/* Of one table's symbols at an address, perf stretches the last, which then may win. */
		bool is_last =
		    i + 1 == next || table_number_of(&entries[i + 1]) != table_number_of(&entries[i]);
		add_entry(loader, &entries[i], is_last, next < count ? &entries[next] : NULL);
	}
}

static void open_table(struct loader *loader, const struct elf_file *file, uint32_t type)
{
	if (!file)
		return;
	struct elf_symbol_table *table = &loader->tables[loader->table_count];
	if (type == SHT_DYNSYM && !file->section_count)
		*table = elf_dynamic_symbols(file);
	else
		image_say_damage(loader->image,
		                 elf_symbol_table_open(file, elf_section_of_type(file, type), table));
	loader->table_count += table->count > 0;
}

static const struct elf_file *with_symtab(const struct elf_file *file)
{
	return file && elf_section_of_type(file, SHT_SYMTAB) ? file : NULL;
}

void load_elf_symbols(struct image *image)
{
	const struct elf_file *runtime_file = image->runtime_file;
	struct loader loader = {.image = image,
	                        .is_kernel = image->identity.kind == IMAGE_KERNEL ||
	                                     image->identity.kind == IMAGE_MODULE};
	/* The table beside the debug information has every symbol; any other may have lost some. */
	const struct elf_file *whole = with_symtab(find_debug_file_for_symbols(image));
	image->symbol_file = whole ? whole : with_symtab(runtime_file);
	if (!image->symbol_file)
		image->symbol_file = open_mini_debug_info(image);
	open_table(&loader, image->symbol_file, SHT_SYMTAB);
	if (!whole || !loader.table_count)
		open_table(&loader, runtime_file, SHT_DYNSYM);

	vec_expect(&loader.entries, loader.tables[0].count + loader.tables[1].count);
	for (size_t i = 0; i < loader.table_count; i++)
		image_say_damage(image, collect(&loader, i));
	sort_pairs(loader.entries.items, loader.entries.count);
	add_entries(&loader);
	vec_free(&loader.entries);
	if (loader.has_distant_parts)
		join_distant_parts(image);

	if (!runtime_file || loader.is_kernel)
		return;
	add_plt_symbols(image);
	go_load(image);
	if (loader.has_local_functions)
		return;
	image->unnamed = NEW(struct unnamed_functions);
	*image->unnamed = (struct unnamed_functions){
	    .file = runtime_file, .named = &image->symbols, .runtime = image_runtime(image)};
}

static void read_marks(void *argument)
{
	struct image *image = argument;
	const struct elf_file *file = image->symbol_file;
	if (!file)
		return;
	struct elf_symbol_table table;
	image_say_damage(image,
	                 elf_symbol_table_open(file, elf_section_of_type(file, SHT_SYMTAB), &table));
	for (size_t i = 1; i < table.count; i++) {
		struct elf_symbol symbol = elf_symbol_get(&table, i);
		if (symbol.type != STT_NOTYPE || !symbol.name || symbol.section >= file->section_count ||
		    !(file->sections[symbol.section].flags & SHF_EXECINSTR))
			continue;
		enum content_kind kind = mapping_symbol_kind(file->machine, symbol.name);
		if (kind != CONTENT_UNKNOWN)
			vec_push(&image->marks, (struct sort_pair){symbol.value, kind});
	}
	sort_pairs(image->marks.items, image->marks.count);
}

/* An Arm stub is Arm code, after four bytes of Thumb if Thumb code calls it. */
static enum content_kind stub_content_at(const struct symbol *stub, uint64_t address, uint64_t *end)
{
	bool in_thumb = stub->is_thumb && address < stub->start + 4;
	*end = in_thumb ? stub->start + 4 : stub->end;
	return in_thumb ? CONTENT_THUMB : CONTENT_CODE;
}

enum content_kind image_content_at(struct image *image, uint64_t address, uint64_t *end)
{
	image_take_up_files(image);
	once_run(&image->marks_read, read_marks, image);
	const struct sort_pair *marks = image->marks.items;
	size_t count = count_at_most(marks, image->marks.count, sizeof *marks, address);
	*end = count < image->marks.count ? marks[count].key : UINT64_MAX;
	const struct elf_section *section = count ? elf_section_at(image->symbol_file, address) : NULL;
	if (section && marks[count - 1].key >= section->address) {
		*end = MIN(*end, section->address + section->size);
		return (enum content_kind)marks[count - 1].value;
	}
	const struct symbol *symbol = image_symbol_at(image, address);
	return symbol && symbol->origin == SYMBOL_PLT ? stub_content_at(symbol, address, end)
	                                              : CONTENT_UNKNOWN;
}

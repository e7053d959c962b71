/* Names for places that the loader fills in: GOT slots, and operands in a kernel module's code. */
#include "image/internal.h"

static int compare_places(const void *left, const void *right)
{
	const struct elf_relocation *a = left, *b = right;
	return a->place != b->place ? COMPARE(a->place, b->place) : COMPARE(a->type, b->type);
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
static struct elf_relocations open_table(struct image *image, struct elf_section *section,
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
		struct elf_relocations table = open_table(image, section, &bytes_read);
		for (uint64_t entry = count_relative(file, section); entry < table.count; entry++)
			if (elf_relocation_place(&table, entry) - slots.address < slots.size)
				vec_push(&image->got_slots, elf_relocation_get(&table, entry));
	}
	vec_sort(&image->got_slots, compare_places);
}

const struct elf_relocation *find_got_slot(const struct image *image, uint64_t address)
{
	const struct elf_relocation *slots = image->got_slots.items;
	size_t count = count_at_most(slots, image->got_slots.count, sizeof *slots, address);
	return count && slots[count - 1].place == address ? &slots[count - 1] : NULL;
}

const char *image_got_slot_name(struct image *image, uint64_t address)
{
	image_load(image);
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
		struct elf_relocations table = open_table(image, section, &bytes_read);
		for (size_t entry = 0; entry < table.count; entry++) {
			struct elf_relocation relocation = elf_relocation_get(&table, entry);
			relocation.place += file->sections[section->info].address;
			/* Those of no symbol are hints to the linker, such as RISC-V's R_RISCV_RELAX. */
			if (*relocation.symbol.name || relocation.symbol.section)
				vec_push(&image->code_relocations, relocation);
		}
	}
	vec_sort(&image->code_relocations, compare_places);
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
	if (first == count || all[first].place - address >= size)
		return false;
	*relocation = (struct code_relocation){
	    .place = all[first].place,
	    .name = all[first].symbol.name,
	    .addend = all[first].addend,
	    .is_defined = all[first].symbol.section != SHN_UNDEF,
	    .symbol_address = all[first].symbol.value,
	};
	return true;
}

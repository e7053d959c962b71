/* Symbols for PLT stubs, named as objdump names them: after the slot that each jumps through. */
#include "arch/plt.h"
#include "image/internal.h"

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
	for (uint64_t at = 0; at < size;) {
		struct plt_stub stub = {.address = start + at, .got = got};
		struct cursor cursor = elf_cursor(file, (struct bytes){code.data + at, size - at});
		const struct elf_relocation *slot =
		    layout->decode(cursor, &stub) ? find_got_slot(image, stub.slot) : NULL;
		if (slot) {
			header_size = MIN(header_size, at);
			add_stub(stubs, stub.address, stub.size, stub_name(image, slot));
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
	static const char *const names[] = {".plt", ".plt.sec", ".plt.got", ".plt.bnd"};
	for (size_t i = 0; i < ARRAY_COUNT(names); i++) {
		const struct elf_section *section = elf_section_named(image->runtime_file, names[i]);
		if (section && section->flags & SHF_EXECINSTR)
			scan(image, section->address, section->size, names[i], stubs);
	}
}

static int compare_stubs(const void *left, const void *right)
{
	const struct symbol *a = left, *b = right;
	return a->start != b->start ? COMPARE(a->start, b->start) : strcmp(a->name, b->name);
}

void add_plt_symbols(struct image *image)
{
	read_got_slots(image);
	if (!image->arch)
		return;
	AUTO_VEC symbol_vec stubs = {0};
	if (image->arch->plt_layout == PLT_AFTER_GLINK)
		add_ppc64_stubs(image, &stubs);
	else if (image->arch->plt_layout == PLT_BEFORE_SLOT_TARGET)
		add_ppc32_stubs(image, &stubs);
	else
		add_section_stubs(image, &stubs);
	vec_sort(&stubs, compare_stubs);
	symbol_table_merge(&image->symbols, &stubs);
}

/* Symbols for the functions of a stripped binary, whose bounds its unwind tables still give. */
#include "image/eh_frame.h"
#include "image/internal.h"

/* From start to end. */
typedef VEC(struct sort_pair) range_vec;

static struct error *read_frame_ranges(const struct elf_file *file, range_vec *ranges)
{
	struct frame_section section;
	TRY(frame_section_open(file, false, &section));
	struct frame_entry entry;
	struct error *error = NULL;
	for (uint64_t offset = 0; frame_section_next(&section, &offset, &entry, &error);)
		if (entry.start && entry.start < entry.end)
			vec_push(ranges, (struct sort_pair){entry.start, entry.end});
	return error;
}

/* An entry of .ARM.exidx holds only a start: it reaches to the next, or to its section's end. */
static struct error *read_arm_ranges(const struct elf_file *file, range_vec *ranges)
{
	struct elf_section *table = elf_section_of_type(file, SHT_ARM_EXIDX);
	struct bytes entries;
	TRY(elf_section_bytes(file, table, &entries));
	for (size_t at = 0; at + 8 <= entries.size; at += 8) {
		int64_t distance = sign_extend(load_u32(entries.data + at, file->swap), 31);
		uint32_t start = (table->address + at + distance) & ~UINT64_C(1);
		const struct elf_section *section = elf_section_at(file, start);
		if (section && section->flags & SHF_EXECINSTR)
			vec_push(ranges, (struct sort_pair){start, section->address + section->size});
	}
	return NULL;
}

/* Nearly every Arm instruction has the condition "always" in its top bits; few Thumb pairs do. */
static bool looks_like_thumb(const struct elf_file *file, const struct symbol *function)
{
	struct bytes code;
	if (function->start % 4 || !elf_bytes_at(file, function->start, &code))
		return true;
	size_t words = MIN(MIN(code.size, function->end - function->start) / 4, 8), always = 0;
	for (size_t i = 0; i < words; i++)
		always += code.data[4 * i + 3] >> 4 == 0xe;
	return always * 2 <= words;
}

static const char *address_name(struct arena *arena, uint64_t address)
{
	size_t digits = (67 - __builtin_clzll(address | 1)) / 4;
	char *name = arena_alloc(arena, sizeof "0x" + digits);
	name[0] = '0';
	name[1] = 'x';
	for (char *at = name + 1 + digits; digits--; address >>= 4)
		*at-- = "0123456789abcdef"[address & 15];
	return name;
}

/* Takes the ranges that start outside every symbol, and ends each before whatever is next. */
static void fill_gaps(struct image *image, const range_vec *ranges, symbol_vec *functions)
{
	const symbol_vec *named = &image->symbols.list;
	uint64_t covered = 0;
	for (size_t i = 0, next = 0; i < ranges->count; i++) {
		uint64_t start = ranges->items[i].key, end = ranges->items[i].value;
		for (; next < named->count && named->items[next].start <= start; next++)
			covered = MAX(covered, named->items[next].end);
		if (next < named->count)
			end = MIN(end, named->items[next].start);
		if (i + 1 < ranges->count)
			end = MIN(end, ranges->items[i + 1].key);
		if (start < covered || start >= end)
			continue;
		struct symbol function = {.start = start,
		                          .end = end,
		                          .name = address_name(&image->arena, start),
		                          .origin = SYMBOL_UNNAMED,
		                          .type = STT_FUNC};
		function.is_thumb = image->runtime_file->machine == EM_ARM &&
		                    looks_like_thumb(image->runtime_file, &function);
		vec_push(functions, function);
	}
}

void add_unnamed_symbols(struct image *image)
{
	const struct elf_file *file = image->runtime_file;
	AUTO_VEC range_vec ranges = {0};
	image_say_damage(image, read_frame_ranges(file, &ranges));
	if (file->machine == EM_ARM)
		image_say_damage(image, read_arm_ranges(file, &ranges));
	sort_pairs(ranges.items, ranges.count);
	AUTO_VEC symbol_vec functions = {0};
	vec_reserve(&functions, ranges.count);
	fill_gaps(image, &ranges, &functions);
	symbol_table_merge(&image->symbols, &functions);
}

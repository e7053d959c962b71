#include "image/dwarf/debug_info.h"

#include "image/dwarf/lists.h"

enum {
	UNITS_PER_THREAD = 64
};

static uint64_t lowest_code_address(const struct elf_file *elf)
{
	uint64_t lowest = UINT64_MAX;
	for (size_t i = 0; i < elf->section_count; i++)
		if (elf->sections[i].flags & SHF_EXECINSTR && elf->sections[i].size)
			lowest = MIN(lowest, elf->sections[i].address);
	return lowest == UINT64_MAX ? 1 : lowest;
}

static void *make_debug_info(struct image *image)
{
	struct debug_info *info = NEW(struct debug_info);
	info->image = image;
	info->runtime = image_runtime(image);
	const struct elf_file *elf = image_debug_file(image);
	if (elf && elf_section_named(elf, ".debug_info")) {
		info->main = dwarf_file_new(info, elf, false);
		info->code_start = lowest_code_address(elf);
		info->code_limit = (elf->is_64_bit ? UINT64_MAX : UINT32_MAX) - 1;
	}
	return info;
}

static void free_debug_info(void *state)
{
	struct debug_info *info = state;
	vec_each (file, &info->files)
		dwarf_file_free(*file);
	vec_free(&info->files);
	vec_free(&info->unit_ranges);
	interner_free(&info->source_keys);
	vec_free(&info->sources);
	arena_free(&info->storage);
	free(info);
}

struct debug_info *image_debug_info(struct image *image)
{
	return image_slot(image, IMAGE_SLOT_LINES, make_debug_info, free_debug_info);
}

struct unit_mapping {
	struct dwarf_file *file;
	struct unit_addresses {
		bool known;
		address_range_vec ranges;
	} *by_unit;
};

/* Returns the cause of a fault, or NULL. */
static const char *read_address_set(struct unit_mapping *mapping, struct cursor *section)
{
	struct dwarf_file *file = mapping->file;
	const uint8_t *start = section->at;
	uint8_t offset_size;
	struct cursor set = dwarf_take_contribution(section, &offset_size);
	if (!set.overrun && !cursor_left(&set))
		return NULL;
	cursor_u16(&set); /* the version */
	uint64_t offset = dwarf_number(&set, offset_size);
	unsigned size = cursor_u8(&set);
	cursor_u8(&set); /* the size of segments */
	if (set.overrun)
		return "is cut short";
	const struct dwarf_unit *unit = dwarf_unit_at(file, offset);
	if (!unit || unit->offset != offset || size != unit->format.address_size)
		return "fits no unit";
	size_t header_size = set.at - start;
	cursor_take(&set, align_up(header_size, 2 * size) - header_size);

	uint32_t index = unit - file->units.items;
	mapping->by_unit[index].known = true;
	while (cursor_left(&set) >= 2 * size) {
		uint64_t address = dwarf_number(&set, size), end = address + dwarf_number(&set, size);
		if (debug_is_live(file->owner, address, end))
			vec_push(&mapping->by_unit[index].ranges, (struct address_range){address, end, index});
	}
	return NULL;
}

static void read_aranges(struct unit_mapping *mapping)
{
	struct cursor section = dwarf_cursor(mapping->file, DEBUG_ARANGES, 0);
	for (const uint8_t *first = section.at; cursor_left(&section);) {
		uint64_t offset = section.at - first;
		const char *fault = read_address_set(mapping, &section);
		if (fault) {
			dwarf_damaged(mapping->file, DEBUG_ARANGES, offset, "the address table %s", fault);
			return;
		}
	}
}

/* clang writes no .debug_aranges, and a program may mix its objects with gcc's. */
static void read_root_addresses(void *context, unsigned worker, size_t index)
{
	(void)worker;
	struct unit_mapping *mapping = context;
	struct dwarf_unit *unit = &mapping->file->units.items[index];
	struct entry root;
	if (!mapping->by_unit[index].known && !unit_is_type_unit(unit) && unit->type != DW_UT_partial &&
	    entry_read(unit, unit->header_size, &root))
		entry_add_ranges(&root, index, &mapping->by_unit[index].ranges);
}

static void map_units(void *argument)
{
	struct debug_info *info = argument;
	struct dwarf_file *file = info->main;
	dwarf_file_prefetch(file);
	dwarf_list_units(file);
	size_t count = file->info_unit_count, unknown = 0;
	struct unit_mapping mapping = {file, NEW_ARRAY(struct unit_addresses, count)};
	read_aranges(&mapping);
	for (size_t i = 0; i < count; i++)
		unknown += !mapping.by_unit[i].known;
	parallel_each(MIN(info->runtime->threads, 1 + unknown / UNITS_PER_THREAD), count,
	              read_root_addresses, &mapping);
	for (size_t i = 0; i < count; i++) {
		vec_each (range, &mapping.by_unit[i].ranges)
			vec_push(&info->unit_ranges, *range);
		vec_free(&mapping.by_unit[i].ranges);
	}
	free(mapping.by_unit);
	/* Of the copies of an inline function, the linker keeps the first; all may claim its place. */
	ranges_flatten(&info->unit_ranges, FIRST_RANGE_WINS);
}

struct dwarf_unit *debug_unit_at(struct debug_info *info, uint64_t address)
{
	if (!info->main)
		return NULL;
	once_run(&info->units_mapped, map_units, info);
	uint32_t index = ranges_owner_at(&info->unit_ranges, address);
	return index == NO_ID ? NULL : &info->main->units.items[index];
}

bool debug_units_cover_any(struct debug_info *info, uint64_t start, uint64_t end)
{
	if (!info->main)
		return false;
	once_run(&info->units_mapped, map_units, info);
	size_t begun = count_at_most(info->unit_ranges.items, info->unit_ranges.count,
	                             sizeof *info->unit_ranges.items, end - 1);
	return begun && info->unit_ranges.items[begun - 1].end > start;
}

const struct source_file *debug_source_file(struct debug_info *info, const char *path,
                                            const uint8_t *md5)
{
	struct source_file file = {.has_md5 = md5};
	AUTO(strbuf_free) struct strbuf key = {0};
	strbuf_add(&key, path, strlen(path) + 1);
	if (md5) {
		memcpy(file.md5, md5, sizeof file.md5);
		strbuf_add(&key, md5, sizeof file.md5);
	}
	LOCK_SCOPE(&info->lock);
	uint32_t id = interner_add(&info->source_keys, key.data, key.size);
	if (id == info->sources.count) {
		file.path = interner_string(&info->source_keys, id);
		vec_push(&info->sources, arena_copy(&info->storage, &file, sizeof file));
	}
	return info->sources.items[id];
}

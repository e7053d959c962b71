#include "image/dwarf/file.h"

#include "base/text.h"
#include "image/dwarf/debug_info.h"
#include "image/dwarf/functions.h"
#include "image/dwarf/line_table.h"
#include "image/dwarf/names.h"
#include "image/dwarf/scopes.h"
#include "image/elf/sparse_content.h"

#include <inttypes.h>
#include <stdio.h>

enum {
	WORTH_A_THREAD = 64 << 10, /* compressed bytes */
	LARGE_INFO = 8 << 20,
	INFO_SPAN = 512 << 10,
};

static const char *const section_names[DEBUG_SECTION_COUNT] = {
    [DEBUG_INFO] = "info",         [DEBUG_LINE] = "line",
    [DEBUG_LOCLISTS] = "loclists", [DEBUG_LOC] = "loc",
    [DEBUG_TYPES] = "types",       [DEBUG_STR] = "str",
    [DEBUG_RNGLISTS] = "rnglists", [DEBUG_RANGES] = "ranges",
    [DEBUG_ABBREV] = "abbrev",     [DEBUG_STR_OFFSETS] = "str_offsets",
    [DEBUG_ADDR] = "addr",         [DEBUG_LINE_STR] = "line_str",
    [DEBUG_ARANGES] = "aranges",   [DEBUG_CU_INDEX] = "cu_index",
    [DEBUG_TU_INDEX] = "tu_index",
};

struct section_name {
	char text[32];
};

static struct section_name name_of(const struct dwarf_file *file, enum dwarf_section id)
{
	struct section_name name;
	snprintf(name.text, sizeof name.text, ".debug_%s%s", section_names[id],
	         file->is_split && id < DEBUG_CU_INDEX ? ".dwo" : "");
	return name;
}

struct dwarf_file *dwarf_file_new(struct debug_info *owner, const struct elf_file *elf,
                                  bool is_split)
{
	struct dwarf_file *file = NEW(struct dwarf_file);
	file->owner = owner;
	file->elf = elf;
	file->swap = elf->swap;
	file->is_split = is_split;
	file->units_by_id = KEY_TABLE(2, 1);
	file->abbreviation_tables = KEY_TABLE(2, 1);
	for (unsigned id = 0; id < DEBUG_SECTION_COUNT; id++)
		file->sections[id].file = file;
	LOCK_SCOPE(&owner->lock);
	vec_push(&owner->files, file);
	return file;
}

void dwarf_file_free(struct dwarf_file *file)
{
	vec_each (unit, &file->units) {
		unit_free_lines(unit);
		unit_free_scopes(unit);
		unit_free_functions(unit);
		unit_free_containers(unit);
	}
	vec_free(&file->units);
	key_table_free(&file->units_by_id);
	abbreviations_free_all(file);
	sparse_content_free(file->sparse_info);
	for (unsigned id = 0; id < DEBUG_SECTION_COUNT; id++)
		strbuf_free(&file->sections[id].joined);
	free(file);
}

static struct bytes content_of(struct dwarf_file *file, struct elf_section *section)
{
	struct bytes bytes;
	struct error *error = elf_section_bytes(file->elf, section, &bytes);
	if (!error)
		return bytes;
	runtime_say_error(file->owner->runtime, SEVERITY_DAMAGE, error);
	return (struct bytes){0};
}

/* In a .dwo, gcc gives each type unit a section of its own. */
static void join_namesakes(struct lazy_section *lazy, struct elf_section *first)
{
	const struct elf_file *elf = lazy->file->elf;
	uint64_t end = first->offset + first->size;
	for (struct elf_section *next = first + 1; next < elf->sections + elf->section_count; next++) {
		if (!text_equal(next->name, first->name) || next->offset < end)
			continue;
		end = next->offset + next->size;
		if (!lazy->joined.size)
			strbuf_add(&lazy->joined, lazy->bytes.data, lazy->bytes.size);
		struct bytes more = content_of(lazy->file, next);
		strbuf_add(&lazy->joined, more.data, more.size);
		lazy->bytes = (struct bytes){(const uint8_t *)lazy->joined.data, lazy->joined.size};
	}
}

static uint64_t unit_size(struct bytes head, const void *file)
{
	struct cursor cursor = cursor_over(head, ((const struct dwarf_file *)file)->swap);
	uint64_t length = cursor_u32(&cursor);
	if (length == UINT32_MAX)
		length = cursor_u64(&cursor);
	return cursor.overrun ? head.size : MIN(length, INT64_MAX) + (cursor.at - head.data);
}

static struct sparse_content *open_sparse_info(const struct dwarf_file *file,
                                               const struct elf_section *section)
{
	struct sparse_source source = {.is_mapped = !file->elf->allocation,
	                               .record_size = unit_size,
	                               .context = file,
	                               .threads = file->owner->runtime->threads,
	                               .span_size = INFO_SPAN};
	return elf_section_zlib_stream(file->elf, section, &source.stream, &source.size) &&
	               source.size >= LARGE_INFO
	           ? sparse_content_open(&source)
	           : NULL;
}

void dwarf_section_load(void *lazy_section)
{
	struct lazy_section *lazy = lazy_section;
	struct dwarf_file *file = lazy->file;
	enum dwarf_section id = lazy - file->sections;
	struct elf_section *section = elf_section_named(file->elf, name_of(file, id).text);
	if (section && id == DEBUG_INFO && !file->is_split &&
	    (file->sparse_info = open_sparse_info(file, section)))
		lazy->bytes = sparse_content_bytes(file->sparse_info);
	else
		lazy->bytes = content_of(file, section);
	if (section && file->is_split && (id == DEBUG_INFO || id == DEBUG_TYPES))
		join_namesakes(lazy, section);
}

static void prefetch_one(void *context, unsigned worker, size_t index)
{
	(void)worker;
	struct lazy_section *lazy = ((struct lazy_section **)context)[index];
	once_run(&lazy->loaded, dwarf_section_load, lazy);
}

void dwarf_file_prefetch(struct dwarf_file *file)
{
	static const enum dwarf_section needed[] = {DEBUG_INFO,   DEBUG_LINE,     DEBUG_STR,
	                                            DEBUG_ABBREV, DEBUG_RNGLISTS, DEBUG_RANGES};
	struct lazy_section *slow[ARRAY_COUNT(needed)];
	size_t count = 0;
	for (size_t i = 0; i < ARRAY_COUNT(needed); i++) {
		const struct elf_section *section =
		    elf_section_named(file->elf, name_of(file, needed[i]).text);
		if (section && section->size >= WORTH_A_THREAD &&
		    (section->flags & SHF_COMPRESSED || text_starts_with(section->name, ".z")))
			slow[count++] = &file->sections[needed[i]];
	}
	parallel_each(file->owner->runtime->threads, count, prefetch_one, slow);
}

void dwarf_damaged(struct dwarf_file *file, enum dwarf_section id, uint64_t offset,
                   const char *format, ...)
{
	AUTO(strbuf_free) struct strbuf cause = {0};
	STRBUF_PRINT_ARGUMENTS(&cause, format);
	runtime_say(file->owner->runtime, SEVERITY_DAMAGE, "%s: at offset 0x%" PRIx64 " of %s: %s",
	            file->elf->path, offset, name_of(file, id).text, strbuf_string(&cause));
}

#include "image/elf/elf_file.h"

#include "base/alloc.h"
#include "base/text.h"
#include "image/elf/decompress.h"
#include "image/elf/elf_tables.h"

enum {
	SMALL_FILE = 32 << 10,
	COMPRESS_ZSTD = 2 /* ELFCOMPRESS_ZSTD, which older <elf.h> lack */
};

/* Where the ELF header says that the other headers are. */
struct header_tables {
	uint64_t segments_at, sections_at;
	uint64_t segment_count, section_count;
	uint32_t names_index;
	uint16_t segment_size, section_size;
};

bool is_elf(struct bytes bytes)
{
	return bytes.size >= SELFMAG && memcmp(bytes.data, ELFMAG, SELFMAG) == 0;
}

static struct error *read_header(struct elf_file *file, struct header_tables *tables)
{
	if (!is_elf(file->bytes) || file->bytes.size < EI_NIDENT)
		return error_at(file->path, 0, "not an ELF file");
	uint8_t class = file->bytes.data[EI_CLASS], order = file->bytes.data[EI_DATA];
	if (class != ELFCLASS32 && class != ELFCLASS64)
		return error_at(file->path, EI_CLASS, "unknown ELF class %u", class);
	if (order != ELFDATA2LSB && order != ELFDATA2MSB)
		return error_at(file->path, EI_DATA, "unknown byte order %u", order);
	file->is_64_bit = class == ELFCLASS64;
	file->is_big_endian = order == ELFDATA2MSB;
	file->swap = file->is_big_endian != HOST_IS_BIG_ENDIAN;

	struct cursor cursor = elf_cursor(file, file->bytes);
	cursor_take(&cursor, EI_NIDENT);
	file->type = cursor_u16(&cursor);
	file->machine = cursor_u16(&cursor);
	cursor_u32(&cursor);
	file->entry = elf_word(file, &cursor);
	tables->segments_at = elf_word(file, &cursor);
	tables->sections_at = elf_word(file, &cursor);
	file->flags = cursor_u32(&cursor);
	cursor_u16(&cursor);
	tables->segment_size = cursor_u16(&cursor);
	tables->segment_count = cursor_u16(&cursor);
	tables->section_size = cursor_u16(&cursor);
	tables->section_count = cursor_u16(&cursor);
	tables->names_index = cursor_u16(&cursor);
	return cursor.overrun ? error_at(file->path, file->bytes.size, "the ELF header is cut short")
	                      : NULL;
}

static struct error *find_table(const struct elf_file *file, const char *what, uint64_t offset,
                                uint64_t count, size_t entry_size, size_t expected_size,
                                struct cursor *cursor)
{
	struct bytes table = {0};
	if (count && entry_size != expected_size)
		return error_at(file->path, offset, "%s headers of %zu bytes, not %zu", what, entry_size,
		                expected_size);
	if (count &&
	    (count > file->bytes.size || !bytes_slice(file->bytes, offset, count * entry_size, &table)))
		return error_at(file->path, offset, "the %s headers run past the end of the file", what);
	*cursor = elf_cursor(file, table);
	return NULL;
}

static struct error *read_segments(struct elf_file *file, const struct header_tables *tables)
{
	struct cursor cursor = {0};
	TRY(find_table(file, "program", tables->segments_at, tables->segment_count,
	               tables->segment_size, file->is_64_bit ? sizeof(Elf64_Phdr) : sizeof(Elf32_Phdr),
	               &cursor));
	file->segments = NEW_ARRAY(struct elf_segment, tables->segment_count);
	while (file->segment_count < tables->segment_count) {
		struct elf_segment *segment = &file->segments[file->segment_count++];
		segment->type = cursor_u32(&cursor);
		if (file->is_64_bit)
			segment->flags = cursor_u32(&cursor);
		segment->offset = elf_word(file, &cursor);
		segment->address = elf_word(file, &cursor);
		elf_word(file, &cursor);
		segment->file_size = elf_word(file, &cursor);
		segment->memory_size = elf_word(file, &cursor);
		if (!file->is_64_bit)
			segment->flags = cursor_u32(&cursor);
		segment->alignment = elf_word(file, &cursor);
	}
	return NULL;
}

/* Returns the offset of the section's name. */
static uint32_t read_section(const struct elf_file *file, struct cursor *cursor,
                             struct elf_section *section)
{
	uint32_t name = cursor_u32(cursor);
	section->name = "";
	section->type = cursor_u32(cursor);
	section->flags = elf_word(file, cursor);
	section->address = elf_word(file, cursor);
	section->offset = elf_word(file, cursor);
	section->size = elf_word(file, cursor);
	section->link = cursor_u32(cursor);
	section->info = cursor_u32(cursor);
	section->alignment = elf_word(file, cursor);
	section->entry_size = elf_word(file, cursor);
	return name;
}

static struct error *name_sections(struct elf_file *file, uint32_t names_index,
                                   const uint32_t *name_offsets)
{
	const struct elf_section *table = &file->sections[names_index];
	struct bytes names;
	if (!bytes_slice(file->bytes, table->offset, table->size, &names) || !names.size ||
	    names.data[names.size - 1])
		return error_at(file->path, table->offset, "the section names are cut short");
	for (size_t i = 0; i < file->section_count; i++) {
		if (name_offsets[i] >= names.size)
			return error_at(file->path, table->offset, "section %zu has no name", i);
		file->sections[i].name = (const char *)names.data + name_offsets[i];
	}
	return NULL;
}

static struct error *read_sections(struct elf_file *file, struct header_tables *tables)
{
	if (!tables->sections_at)
		return NULL;
	size_t size = file->is_64_bit ? sizeof(Elf64_Shdr) : sizeof(Elf32_Shdr);
	struct cursor cursor = {0};
	/* Numbers too large for the ELF header are kept in the first section's. */
	struct elf_section first;
	TRY(find_table(file, "section", tables->sections_at, 1, tables->section_size, size, &cursor));
	read_section(file, &cursor, &first);
	if (tables->segment_count == PN_XNUM)
		tables->segment_count = first.info;
	uint64_t count = tables->section_count ? tables->section_count : first.size;
	uint32_t names_index = tables->names_index == SHN_XINDEX ? first.link : tables->names_index;
	TRY(find_table(file, "section", tables->sections_at, count, size, size, &cursor));
	if (names_index && names_index >= count)
		return error_at(file->path, tables->sections_at, "the section names are missing");

	AUTO_FREE uint32_t *name_offsets = NEW_ARRAY(uint32_t, count);
	file->sections = NEW_ARRAY(struct elf_section, count);
	file->section_count = count;
	for (size_t i = 0; i < count; i++)
		name_offsets[i] = read_section(file, &cursor, &file->sections[i]);
	if (names_index && file->sections[names_index].type == SHT_NULL)
		return error_at(file->path, tables->sections_at + names_index * size,
		                "in place of a section header, it has " HALF_COPIED);
	return names_index ? name_sections(file, names_index, name_offsets) : NULL;
}

/* The kernel loads a module's lasting code first, in the file's order. The rest may go anywhere. */
static void lay_out_module(struct elf_file *file)
{
	uint64_t next = 0;
	for (int pass = 0; pass < 2; pass++) {
		for (size_t i = 0; i < file->section_count; i++) {
			struct elf_section *section = &file->sections[i];
			bool is_lasting_code =
			    section->flags & SHF_EXECINSTR && !text_starts_with(section->name, ".init");
			if (!(section->flags & SHF_ALLOC) || is_lasting_code != (pass == 0))
				continue;
			section->address = align_up(next, MAX(section->alignment, 1));
			next = section->address + section->size;
		}
		/* It lies far from the code, so that no sample falls into a guessed section. */
		next = MAX(next, BIT(28));
	}
}

struct build_id elf_notes_build_id(struct bytes notes, bool swap)
{
	struct cursor cursor = cursor_over(notes, swap);
	while (cursor_left(&cursor)) {
		uint32_t name_size = cursor_u32(&cursor), size = cursor_u32(&cursor);
		uint32_t type = cursor_u32(&cursor);
		const uint8_t *name = cursor_take(&cursor, align_up(name_size, 4));
		struct bytes content = cursor_bytes(&cursor, size);
		if (!cursor.overrun && type == NT_GNU_BUILD_ID && name_size == 4 && !memcmp(name, "GNU", 4))
			return build_id_from(content);
		cursor_take(&cursor, align_up(size, 4) - size);
	}
	return (struct build_id){0};
}

struct build_id elf_read_notes_build_id(const char *path)
{
	AUTO(strbuf_free) struct strbuf notes = {0};
	error_free(file_read(path, 1 << 16, &notes));
	return elf_notes_build_id((struct bytes){(const uint8_t *)notes.data, notes.size}, false);
}

static void find_build_id(struct elf_file *file)
{
	struct bytes notes;
	for (size_t i = 0; i < file->section_count && !file->build_id.size; i++) {
		const struct elf_section *section = &file->sections[i];
		if (section->type == SHT_NOTE &&
		    bytes_slice(file->bytes, section->offset, section->size, &notes))
			file->build_id = elf_notes_build_id(notes, file->swap);
	}
	for (size_t i = 0; i < file->segment_count && !file->build_id.size; i++) {
		const struct elf_segment *segment = &file->segments[i];
		if (segment->type == PT_NOTE &&
		    bytes_slice(file->bytes, segment->offset, segment->file_size, &notes))
			file->build_id = elf_notes_build_id(notes, file->swap);
	}
}

static struct error *read_headers(struct elf_file *file)
{
	struct header_tables tables = {0};
	TRY(read_header(file, &tables));
	TRY(read_sections(file, &tables));
	TRY(read_segments(file, &tables));
	if (file->type == ET_REL)
		lay_out_module(file);
	find_build_id(file);
	return NULL;
}

static struct error *finish_opening(const char *path, struct elf_file opened,
                                    struct elf_file **file)
{
	*file = NEW(struct elf_file);
	**file = opened;
	(*file)->path = xstrdup(path);
	struct error *error = read_headers(*file);
	if (error) {
		elf_close(*file);
		*file = NULL;
	}
	return error;
}

struct error *elf_open_memory(const char *path, struct bytes content, struct elf_file **file)
{
	return finish_opening(
	    path, (struct elf_file){.bytes = content, .allocation = (void *)content.data}, file);
}

struct error *elf_open(const char *path, struct elf_file **file)
{
	struct mapped_file mapping;
	*file = NULL;
	TRY(file_map(path, &mapping));
	return elf_open_mapped(path, mapping, file);
}

struct error *elf_open_copy_if_small(const char *path, struct elf_file **file)
{
	AUTO(close_fd) int fd = -1;
	struct mapped_file mapping = {0};
	*file = NULL;
	TRY(file_open_regular(path, &fd, NULL));
	if (fstat(fd, &mapping.status) == 0 && mapping.status.st_size <= SMALL_FILE) {
		size_t size = mapping.status.st_size;
		uint8_t *copy = xmalloc(size);
		struct elf_file opened = {.bytes = {copy, size}, .allocation = copy, .mapping = mapping};
		if (pread(fd, copy, size, 0) == (ssize_t)size && is_elf(opened.bytes))
			return finish_opening(path, opened, file);
		free(copy);
	}
	TRY(file_map_fd(fd, path, &mapping));
	return elf_open_mapped(path, mapping, file);
}

struct error *elf_open_mapped(const char *path, struct mapped_file mapping, struct elf_file **file)
{
	*file = NULL;
	enum compression compression = compression_of(mapping.bytes);
	if (compression == COMPRESSION_NONE)
		return finish_opening(path, (struct elf_file){.bytes = mapping.bytes, .mapping = mapping},
		                      file);
	struct bytes content = {0};
	struct error *error = decompress_all(compression, mapping.bytes, &content);
	struct elf_file opened = {
	    .bytes = content, .allocation = (void *)content.data, .mapping.status = mapping.status};
	file_unmap(&mapping);
	return error ? error_wrap(error, "%s: at offset 0x0", path)
	             : finish_opening(path, opened, file);
}

void elf_drop_content(struct elf_file *file)
{
	for (size_t i = 0; i < file->section_count; i++)
		free((void *)file->sections[i].decoded.data);
	struct stat status = file->mapping.status;
	file_unmap(&file->mapping);
	file->mapping.status = status;
	free(file->allocation);
	free(file->sections);
	free(file->segments);
	file->bytes = (struct bytes){0};
	file->allocation = NULL;
	file->sections = NULL;
	file->segments = NULL;
	file->section_count = file->segment_count = 0;
}

void elf_close(struct elf_file *file)
{
	if (!file)
		return;
	elf_drop_content(file);
	free(file->path);
	free(file);
}

static bool is_zdebug(const struct elf_section *section)
{
	return text_starts_with(section->name, ".zdebug_");
}

struct elf_section *elf_section_named(const struct elf_file *file, const char *name)
{
	for (size_t i = 0; i < file->section_count; i++) {
		struct elf_section *section = &file->sections[i];
		if (section->type != SHT_NOBITS &&
		    (text_equal(section->name, name) ||
		     (is_zdebug(section) && text_equal(section->name + 2, name + 1))))
			return section;
	}
	return NULL;
}

struct elf_section *elf_section_of_type(const struct elf_file *file, uint32_t type)
{
	for (size_t i = 0; i < file->section_count; i++)
		if (file->sections[i].type == type)
			return &file->sections[i];
	return NULL;
}

struct elf_section *elf_section_at(const struct elf_file *file, uint64_t address)
{
	for (size_t i = 0; i < file->section_count; i++) {
		struct elf_section *section = &file->sections[i];
		if ((section->flags & (SHF_ALLOC | SHF_TLS)) == SHF_ALLOC &&
		    address - section->address < section->size)
			return section;
	}
	return NULL;
}

const struct elf_segment *elf_segment_of_type(const struct elf_file *file, uint32_t type)
{
	for (size_t i = 0; i < file->segment_count; i++)
		if (file->segments[i].type == type)
			return &file->segments[i];
	return NULL;
}

struct packed_section {
	enum compression compression; /* COMPRESSION_NONE if it is unknown */
	struct bytes stream;
	uint64_t size;
};

static struct packed_section read_packing(const struct elf_file *file,
                                          const struct elf_section *section, struct bytes stored)
{
	struct cursor cursor = elf_cursor(file, stored);
	uint32_t method = ELFCOMPRESS_ZLIB;
	struct packed_section packed = {.compression = COMPRESSION_NONE};
	if (section->flags & SHF_COMPRESSED) {
		method = cursor_u32(&cursor);
		cursor_take(&cursor, file->is_64_bit ? 4 : 0);
		packed.size = elf_word(file, &cursor);
		elf_word(file, &cursor);
	} else {
		cursor.swap = !HOST_IS_BIG_ENDIAN;
		cursor_take(&cursor, strlen("ZLIB"));
		packed.size = cursor_u64(&cursor);
	}
	if (!cursor.overrun && (method == ELFCOMPRESS_ZLIB || method == COMPRESS_ZSTD))
		packed.compression = method == COMPRESS_ZSTD ? COMPRESSION_ZSTD : COMPRESSION_ZLIB;
	packed.stream = cursor_bytes(&cursor, cursor_left(&cursor));
	return packed;
}

static struct error *decompress_section(const struct elf_file *file,
                                        const struct elf_section *section, struct bytes stored,
                                        struct bytes *content)
{
	struct packed_section packed = read_packing(file, section, stored);
	if (packed.compression == COMPRESSION_NONE)
		return error_at(file->path, section->offset, "%s: unknown compression", section->name);
	struct error *error =
	    decompress_exactly(packed.compression, packed.stream, packed.size, content);
	if (!file->allocation)
		file_release_pages(stored);
	return error_wrap(error, "%s: at offset 0x%llx: %s", file->path,
	                  (unsigned long long)section->offset, section->name);
}

static bool is_compressed(const struct elf_section *section)
{
	return section->flags & SHF_COMPRESSED || is_zdebug(section);
}

static bool needs_relocating(const struct elf_file *file, const struct elf_section *section)
{
	return file->type == ET_REL && section->type == SHT_PROGBITS &&
	       (text_starts_with(section->name, ".debug_") || is_zdebug(section)) &&
	       !text_ends_with(section->name, ".dwo");
}

static struct error *decode_section(const struct elf_file *file, struct elf_section *section,
                                    struct bytes stored)
{
	struct bytes content = {0};
	if (is_compressed(section))
		TRY(decompress_section(file, section, stored, &content));
	else
		content =
		    (struct bytes){memcpy(xmalloc(stored.size + 1), stored.data, stored.size), stored.size};
	uint8_t *copy = (uint8_t *)content.data;
	struct error *error = needs_relocating(file, section)
	                          ? elf_relocate_debug_section(file, section, copy, content.size)
	                          : NULL;
	if (error)
		free(copy);
	else
		section->decoded = content;
	return error;
}

struct error *elf_section_bytes(const struct elf_file *file, struct elf_section *section,
                                struct bytes *bytes)
{
	struct bytes stored;
	*bytes = (struct bytes){0};
	if (!section || section->type == SHT_NOBITS)
		return NULL;
	if (!bytes_slice(file->bytes, section->offset, section->size, &stored))
		return error_at(file->path, section->offset, "%s runs past the end of the file",
		                section->name);
	if (!is_compressed(section) && !needs_relocating(file, section)) {
		*bytes = stored;
		return NULL;
	}
	LOCK_SCOPE(&section->lock);
	if (!section->decoded.data)
		TRY(decode_section(file, section, stored));
	*bytes = section->decoded;
	return NULL;
}

bool elf_section_zlib_stream(const struct elf_file *file, const struct elf_section *section,
                             struct bytes *stream, uint64_t *size)
{
	struct bytes stored;
	if (!is_compressed(section) || needs_relocating(file, section) ||
	    !bytes_slice(file->bytes, section->offset, section->size, &stored))
		return false;
	struct packed_section packed = read_packing(file, section, stored);
	*stream = packed.stream;
	*size = packed.size;
	return packed.compression == COMPRESSION_ZLIB;
}

static bool tail_of(const struct elf_file *file, uint64_t offset, uint64_t size, uint64_t skip,
                    struct bytes *bytes)
{
	struct bytes whole;
	return skip < size && bytes_slice(file->bytes, offset, size, &whole) &&
	       bytes_slice(whole, skip, size - skip, bytes);
}

bool elf_bytes_at(const struct elf_file *file, uint64_t address, struct bytes *bytes)
{
	const struct elf_section *section = elf_section_at(file, address);
	if (section)
		return section->type != SHT_NOBITS &&
		       tail_of(file, section->offset, section->size, address - section->address, bytes);
	for (size_t i = 0; i < file->segment_count; i++) {
		const struct elf_segment *segment = &file->segments[i];
		if (segment->type == PT_LOAD &&
		    tail_of(file, segment->offset, segment->file_size, address - segment->address, bytes))
			return true;
	}
	return false;
}

/*
 * An ELF file of any class and byte order, mapped and read in place. Opening reads only the
 * headers; a compressed section is decompressed when it is first asked for. Thread-safe once open.
 */
#pragma once

#include "base/build_id.h"
#include "base/cursor.h"
#include "base/file.h"
#include "base/parallel.h"

#include <elf.h>

struct elf_section {
	const char *name;
	uint32_t type, link, info;
	uint64_t flags;
	uint64_t address;      /* in a kernel module: as the kernel lays it out, with the text at 0 */
	uint64_t offset, size; /* in the file, so before decompressing */
	uint64_t entry_size, alignment;

	/* Private: the content, where it differs from the bytes in the file. */
	pthread_mutex_t lock;
	struct bytes decoded;
};

struct elf_segment {
	uint32_t type, flags;
	uint64_t offset, address, file_size, memory_size, alignment;
};

struct elf_file {
	char *path;
	struct bytes bytes;
	bool is_64_bit, is_big_endian;
	bool swap; /* the byte order is not the host's */
	uint16_t type, machine;
	uint32_t flags;
	uint64_t entry;
	struct build_id build_id;
	struct elf_section *sections;
	struct elf_segment *segments;
	size_t section_count, segment_count;

	struct mapped_file mapping; /* empty if the file lives in memory */
	void *allocation;
};

/* Tells whether the bytes begin as an ELF file does. */
bool is_elf(struct bytes bytes);

/* Opens the file, also one compressed as a whole with gzip, xz or zstd, as kernel modules are. */
struct error *elf_open(const char *path, struct elf_file **file) MUST_CHECK;

/* Opens the file as elf_open does, but reads a small one into memory, which is faster. */
struct error *elf_open_copy_if_small(const char *path, struct elf_file **file) MUST_CHECK;

/* Opens a mapped file, and takes over the mapping even on failure. `path` is for messages. */
struct error *elf_open_mapped(const char *path, struct mapped_file mapping, struct elf_file **file)
    MUST_CHECK;

/* Takes over `content`, which is from malloc, even on failure. `path` is for messages. */
struct error *elf_open_memory(const char *path, struct bytes content, struct elf_file **file)
    MUST_CHECK;

/* Leaves a file without bytes, sections or segments. What its header said stays. */
void elf_drop_content(struct elf_file *file);

/* A NULL file is ignored. */
void elf_close(struct elf_file *file);

/* The first section of that name or type with bytes in the file, or NULL. ".debug_x" finds
 * ".zdebug_x". */
struct elf_section *elf_section_named(const struct elf_file *file, const char *name);
struct elf_section *elf_section_of_type(const struct elf_file *file, uint32_t type);

/* Returns the allocated section that holds the address, or NULL. */
struct elf_section *elf_section_at(const struct elf_file *file, uint64_t address);

/*
 * The content, valid until the file is closed: decompressed (zlib, zstd, .zdebug) and, for the
 * debug sections of a kernel module, relocated. Empty if `section` is NULL. Different sections can
 * be decompressed by different threads at once.
 */
struct error *elf_section_bytes(const struct elf_file *file, struct elf_section *section,
                                struct bytes *bytes) MUST_CHECK;

/* Returns false unless the content is just what a zlib stream holds; `size` is what it claims. */
bool elf_section_zlib_stream(const struct elf_file *file, const struct elf_section *section,
                             struct bytes *stream, uint64_t *size);

/* Returns the first segment of that type, or NULL. */
const struct elf_segment *elf_segment_of_type(const struct elf_file *file, uint32_t type);

/* The bytes from `address` to the end of its section, or else of its segment. */
bool elf_bytes_at(const struct elf_file *file, uint64_t address, struct bytes *bytes);

/* The build id among ELF notes; its size is 0 if there is none. */
struct build_id elf_notes_build_id(struct bytes notes, bool swap);

/* Reads the build id from the notes of the running kernel, or of a module, in sysfs. */
struct build_id elf_read_notes_build_id(const char *path);

static inline struct cursor elf_cursor(const struct elf_file *file, struct bytes bytes)
{
	return cursor_over(bytes, file->swap);
}

/* An address or size, of the file's class. */
static inline uint64_t elf_word(const struct elf_file *file, struct cursor *cursor)
{
	return file->is_64_bit ? cursor_u64(cursor) : cursor_u32(cursor);
}

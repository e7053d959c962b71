#include "image/kernel/kcore.h"

#include "base/key_table.h"
#include "base/vec.h"
#include "image/elf/elf_file.h"

#include <inttypes.h>
#include <link.h>

enum {
	HEADERS_SIZE = 1 << 16,
	WINDOW_STEP = 1 << 17,
	WINDOW_SIZE = 2 * WINDOW_STEP,
	JOINED_GAP = 1 << 20, /* keeps the headers of a copy within HEADERS_SIZE */
};

struct kcore {
	int fd; /* -1 if there is only the mapped copy */
	struct mapped_file copy;
	struct elf_file *headers;
	pthread_mutex_t lock;
	struct key_table window_ids; /* by first address */
	VEC(struct bytes) windows;
};

static struct bytes read_piece(const struct kcore *kcore, uint64_t offset, size_t size)
{
	uint8_t *data = xmalloc(size);
	if (kcore->fd >= 0) {
		ssize_t got = pread(kcore->fd, data, size, (off_t)offset);
		return (struct bytes){data, MAX(got, 0)};
	}
	struct bytes copy = kcore->copy.bytes;
	if (offset >= copy.size)
		return (struct bytes){data, 0};
	size = MIN(size, copy.size - offset);
	return (struct bytes){memcpy(data, copy.data + offset, size), size};
}

static struct error *read_headers(const char *path, int fd, struct mapped_file copy,
                                  struct kcore **opened)
{
	struct kcore *kcore = NEW(struct kcore);
	*kcore = (struct kcore){.fd = fd, .copy = copy, .window_ids = KEY_TABLE(1, 0)};
	struct error *error =
	    elf_open_memory(path, read_piece(kcore, 0, HEADERS_SIZE), &kcore->headers);
	*opened = error ? NULL : kcore;
	if (error)
		kcore_close(kcore);
	return error;
}

struct error *kcore_open(const char *path, struct kcore **kcore)
{
	int fd;
	*kcore = NULL;
	TRY(file_open_regular(path, &fd, NULL));
	return read_headers(path, fd, (struct mapped_file){0}, kcore);
}

struct error *kcore_open_mapped(const char *path, struct mapped_file copy, struct kcore **kcore)
{
	return read_headers(path, -1, copy, kcore);
}

struct error *kcore_content(struct kcore *kcore, const char **path, struct bytes *content)
{
	*path = kcore->headers->path;
	if (!kcore->copy.bytes.size)
		TRY(file_map_fd(kcore->fd, *path, &kcore->copy));
	*content = kcore->copy.bytes;
	return NULL;
}

void kcore_close(struct kcore *kcore)
{
	if (!kcore)
		return;
	vec_each (window, &kcore->windows)
		free((void *)window->data);
	vec_free(&kcore->windows);
	key_table_free(&kcore->window_ids);
	elf_close(kcore->headers);
	close_fd(&kcore->fd);
	file_unmap(&kcore->copy);
	free(kcore);
}

static bool read_in_segment(struct kcore *kcore, const struct elf_segment *segment,
                            uint64_t address, struct bytes *bytes)
{
	uint64_t within = (address - segment->address) % WINDOW_STEP, first = address - within;
	uint64_t skipped = first - segment->address;
	LOCK_SCOPE(&kcore->lock);
	uint32_t id = key_table_add(&kcore->window_ids, &first);
	if (id == kcore->windows.count)
		vec_push(&kcore->windows, read_piece(kcore, segment->offset + skipped,
		                                     MIN(segment->file_size - skipped, WINDOW_SIZE)));
	struct bytes window = kcore->windows.items[id];
	return within < window.size && bytes_slice(window, within, window.size - within, bytes);
}

bool kcore_read(struct kcore *kcore, uint64_t address, struct bytes *bytes)
{
	for (size_t i = 0; i < kcore->headers->segment_count; i++) {
		const struct elf_segment *segment = &kcore->headers->segments[i];
		if (segment->type == PT_LOAD && address - segment->address < segment->file_size)
			return read_in_segment(kcore, segment, address, bytes);
	}
	return false;
}

static int compare_starts(const void *left, const void *right)
{
	const struct kcore_range *a = left, *b = right;
	return COMPARE(a->start, b->start);
}

static void join_ranges(kcore_ranges *ranges)
{
	vec_sort(ranges, compare_starts);
	size_t count = 0;
	vec_each (range, ranges) {
		struct kcore_range *last = count ? &ranges->items[count - 1] : NULL;
		if (last && range->start - MIN(range->start, last->end) < JOINED_GAP)
			last->end = MAX(last->end, range->end);
		else
			ranges->items[count++] = *range;
	}
	ranges->count = count;
}

typedef VEC(struct elf_segment) segment_vec;

/* The parts of the ranges that the file has. A kernel may list its text twice. */
static segment_vec find_parts(const struct elf_file *file, const kcore_ranges *ranges)
{
	segment_vec parts = {0};
	vec_each (range, ranges) {
		for (size_t i = 0; i < file->segment_count; i++) {
			const struct elf_segment *whole = &file->segments[i];
			uint64_t start = MAX(range->start, whole->address);
			uint64_t end = MIN(range->end, whole->address + whole->file_size);
			bool is_new = whole->type == PT_LOAD && start < end;
			vec_each (part, &parts)
				is_new &= start < part->address || end > part->address + part->file_size;
			if (is_new)
				vec_push(&parts,
				         (struct elf_segment){.offset = whole->offset + start - whole->address,
				                              .address = start,
				                              .file_size = end - start});
		}
	}
	return parts;
}

static struct error *copy_part(const struct kcore *kcore, const struct elf_segment *part, int fd,
                               const char *name)
{
	for (uint64_t done = 0; done < part->file_size; done += WINDOW_SIZE) {
		size_t size = MIN(part->file_size - done, WINDOW_SIZE);
		struct bytes piece = read_piece(kcore, part->offset + done, size);
		struct error *error = piece.size == size
		                          ? write_all(fd, name, piece.data, size)
		                          : error_new("%s: cannot read the memory at 0x%" PRIx64,
		                                      kcore->headers->path, part->address + done);
		free((void *)piece.data);
		TRY(error);
	}
	return NULL;
}

struct error *kcore_copy(struct kcore *kcore, kcore_ranges *ranges, int fd, const char *name)
{
	const struct elf_file *source = kcore->headers;
	if (source->swap || source->is_64_bit != (sizeof(long) == 8))
		return error_new("%s has another word size than this program", source->path);
	join_ranges(ranges);
	AUTO_VEC segment_vec parts = find_parts(source, ranges);
	ElfW(Ehdr) header;
	memcpy(&header, source->bytes.data, sizeof header);
	header.e_phoff = sizeof header;
	header.e_phnum = parts.count;
	header.e_shoff = header.e_shnum = header.e_shstrndx = 0;
	AUTO(strbuf_free) struct strbuf headers = {0};
	strbuf_add(&headers, &header, sizeof header);
	uint64_t offset = HEADERS_SIZE;
	vec_each (part, &parts) {
		ElfW(Phdr) segment = {.p_type = PT_LOAD,
		                      .p_flags = PF_R | PF_W | PF_X,
		                      .p_offset = offset,
		                      .p_vaddr = part->address,
		                      .p_filesz = part->file_size,
		                      .p_memsz = part->file_size,
		                      .p_align = 1};
		strbuf_add(&headers, &segment, sizeof segment);
		offset += part->file_size;
	}
	if (!parts.count || headers.size > HEADERS_SIZE)
		return error_new("%s has the kernel's code in %zu parts", source->path, parts.count);
	strbuf_repeat(&headers, 0, HEADERS_SIZE - headers.size);
	TRY(write_all(fd, name, headers.data, headers.size));
	vec_each (part, &parts)
		TRY(copy_part(kcore, part, fd, name));
	return NULL;
}

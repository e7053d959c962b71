#include "image/kernel/kcore.h"

#include "base/key_table.h"
#include "base/vec.h"
#include "image/elf/elf_file.h"

enum {
	HEADERS_SIZE = 1 << 16,
	WINDOW_STEP = 1 << 17,
	WINDOW_SIZE = 2 * WINDOW_STEP,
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

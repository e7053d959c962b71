#include "image/kcore.h"

#include "base/key_table.h"
#include "base/vec.h"
#include "image/elf_file.h"

enum {
	HEADERS_SIZE = 1 << 16,
	WINDOW_STEP = 1 << 17,
	WINDOW_SIZE = 2 * WINDOW_STEP,
};

struct kcore {
	int fd;
	struct elf_file *headers;
	pthread_mutex_t lock;
	struct key_table window_ids; /* by first address */
	VEC(struct bytes) windows;
};

static struct bytes read_piece(int fd, uint64_t offset, size_t size)
{
	uint8_t *data = xmalloc(size);
	ssize_t got = pread(fd, data, size, (off_t)offset);
	return (struct bytes){data, MAX(got, 0)};
}

struct error *kcore_open(const char *path, struct kcore **kcore)
{
	AUTO(close_fd) int fd = -1;
	struct elf_file *headers;
	*kcore = NULL;
	TRY(file_open_regular(path, &fd, NULL));
	TRY(elf_open_memory(path, read_piece(fd, 0, HEADERS_SIZE), &headers));
	*kcore = NEW(struct kcore);
	**kcore = (struct kcore){.fd = fd, .headers = headers, .window_ids = KEY_TABLE(1, 0)};
	fd = -1;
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
	close(kcore->fd);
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
		vec_push(&kcore->windows, read_piece(kcore->fd, segment->offset + skipped,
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

#include "image/jit/growing_dump.h"

#include "base/clock.h"
#include "image/internal.h"
#include "image/jit/jit_dump.h"

enum {
	USUAL_READ = 1 << 18,
	LARGEST_READ = 1 << 24,
	READS_AT_ONCE = 64, /* so that a long file does not hold up the samples */
	MOST_FUNCTIONS = 1 << 22,
};

static void adopt(struct image *image, struct jit_dump *rules)
{
	image->jit->is_growing = true;
	image->jit->process.dump_path = image->identity.name;
	image->jit_dump = rules;
}

uint32_t live_image_move(struct image *image, struct image_set *images)
{
	uint32_t id = image_set_add(images, &image->identity);
	if (image->jit_dump && image->jit->is_growing) {
		adopt(image_set_get(images, id), image->jit_dump);
		image->jit_dump = NULL;
	}
	return id;
}

void growing_dump_open(struct growing_dump *dump, struct image_set *images, int32_t pid,
                       const char *path)
{
	/* The time stands in for an inode, so that each opening has an image of its own. */
	uint32_t id = image_set_add(
	    images, &(struct image_identity){IMAGE_JIT, path, .inode = clock_now(CLOCK_MONOTONIC),
	                                     .pid = pid, .is_jit_dump = true});
	struct image *image = image_set_get(images, id);
	adopt(image, NEW(struct jit_dump));
	image->jit_dump->is_big_endian = HOST_IS_BIG_ENDIAN;
	*dump = (struct growing_dump){pid, id, image, .fd = -1};
	AUTO_FREE char *inside = xasprintf("%s%s", locate_container_root(image), path);
	error_free(file_open_regular(inside, &dump->fd, NULL));
	growing_dump_read(dump);
}

void growing_dump_close(struct growing_dump *dump)
{
	close_fd(&dump->fd);
	strbuf_free(&dump->buffer);
	vec_free(&dump->waiting);
}

/* A function without rules matters only because it may replace one that has some. */
static void take_functions(struct growing_dump *dump, const struct jit_dump *piece)
{
	struct jit_dump *all = dump->image->jit_dump;
	uint64_t now = clock_now(CLOCK_MONOTONIC);
	vec_each (read, &piece->placements) {
		const struct jit_function *function = &piece->functions.items[read->function];
		struct bytes rules = function->eh_frame;
		if (!rules.size && !all->functions.count)
			continue;
		struct jit_placement placement = *read;
		placement.time = read->time <= now ? read->time : 0; /* a later one is of another clock */
		placement.address = 0;
		if (rules.size && all->functions.count < MOST_FUNCTIONS) {
			placement.address = JIT_SPARE_ADDRESSES + all->functions.count * BIT(32);
			rules.data = arena_copy(&all->names, rules.data, rules.size);
			vec_push(&all->functions, (struct jit_function){placement.address, function->size, "",
			                                                .compiled_at = function->compiled_at,
			                                                .eh_frame = rules});
		}
		vec_push(&dump->waiting, placement);
	}
}

enum progress {
	ADVANCED,
	AT_END,
	RECORD_IS_LARGER,
};

static enum progress read_piece(struct growing_dump *dump, size_t size)
{
	dump->buffer.size = dump->header_size;
	uint8_t *added = (uint8_t *)strbuf_extend(&dump->buffer, size);
	ssize_t count = pread(dump->fd, added, size, (off_t)dump->offset);
	if (count <= 0 || starts_with_zeros((struct bytes){added, count}))
		return AT_END;
	struct jit_dump *piece;
	struct bytes bytes = {(uint8_t *)dump->buffer.data, dump->header_size + count};
	struct error *error = jit_dump_read("", bytes, &piece);
	size_t used = piece ? piece->settled_size - dump->header_size : 0;
	if (piece) {
		take_functions(dump, piece);
		dump->header_size = piece->header_size;
		dump->offset += used;
	}
	/* A header may yet be completed. */
	if (error && piece)
		close_fd(&dump->fd);
	error_free(error);
	jit_dump_close(piece);
	return (size_t)count < size ? AT_END : used ? ADVANCED : RECORD_IS_LARGER;
}

void growing_dump_read(struct growing_dump *dump)
{
	if (dump->placed == dump->waiting.count)
		dump->placed = dump->waiting.count = 0;
	enum progress progress = ADVANCED;
	for (unsigned i = 0; i < READS_AT_ONCE && dump->fd >= 0 && progress == ADVANCED; i++) {
		progress = read_piece(dump, USUAL_READ);
		if (progress == RECORD_IS_LARGER)
			progress = read_piece(dump, LARGEST_READ);
	}
	if (progress == RECORD_IS_LARGER)
		close_fd(&dump->fd);
}

const struct jit_placement *growing_dump_next(struct growing_dump *dump, uint64_t time)
{
	bool is_due =
	    dump->placed < dump->waiting.count && dump->waiting.items[dump->placed].time <= time;
	return is_due ? &dump->waiting.items[dump->placed++] : NULL;
}

/*
 * An open file costs pages of memory and one of the 65,530 mappings that Linux allows a process. So
 * where a recording has very many binaries, the small ones keep only their symbols, and their files
 * are opened again if more is asked of them.
 */
#include "image/internal.h"

enum {
	/* The names of a larger binary are not worth copying. */
	MOST_SYMBOLS = 1000,
	MOST_NAME_BYTES = 64 << 10,
};

static bool is_one_of_many(const struct image *image)
{
	return image->identity.kind == IMAGE_FILE && image->set->count > MANY_IMAGES &&
	       !image->set->options.is_live;
}

struct error *image_open_binary(const struct image *image, const char *path, struct elf_file **file)
{
	return is_one_of_many(image) ? elf_open_copy_if_small(path, file) : elf_open(path, file);
}

/* A member of a bundle has no inode, and a path through /proc ends with its process. */
static bool can_be_opened_again(const struct image *image)
{
	vec_each (file, &image->open_files)
		if (!(*file)->mapping.status.st_ino || text_starts_with((*file)->path, "/proc/"))
			return false;
	return image->open_files.count && image->runtime_file != image->held_file;
}

static void copy_name(const char **name, char *room, size_t *used)
{
	size_t size = strnlen(*name, MOST_NAME_BYTES) + 1;
	if (room)
		*name = memcpy(room + *used, *name, size);
	*used += size;
}

/* Returns the size of the names. If it is given room, it moves them there. */
static size_t copy_names(struct image *image, char *room)
{
	size_t used = 0;
	const char *source = NULL, *source_copy = NULL;
	vec_each (symbol, &image->symbols.list) {
		if (symbol->origin == SYMBOL_NAMED)
			copy_name(&symbol->name, room, &used);
		if (symbol->file && symbol->file != source) {
			source = source_copy = symbol->file;
			copy_name(&source_copy, room, &used);
		}
		symbol->file = symbol->file ? source_copy : NULL;
	}
	vec_each (alias, &image->symbols.aliases)
		copy_name(&alias->name, room, &used);
	return used;
}

/* It moves to a block of its own size, since a cut-off end is too small to be used again. */
#define MAKE_TIGHT(vec)                                                        \
	do {                                                                       \
		AUTO_FREE void *loose = (vec)->items;                                  \
		size_t size = ((vec)->capacity = (vec)->count) * sizeof *(vec)->items; \
		(vec)->items = size ? memcpy(xmalloc(size), loose, size) : NULL;       \
	} while (0)

void image_set_files_aside(struct image *image)
{
	if (!is_one_of_many(image) || !can_be_opened_again(image) || image->go_table ||
	    image->symbols.list.count + image->symbols.aliases.count > MOST_SYMBOLS)
		return;
	size_t name_bytes = copy_names(image, NULL);
	if (name_bytes >= MOST_NAME_BYTES)
		return;
	copy_names(image, arena_alloc(&image->arena, name_bytes));
	MAKE_TIGHT(&image->symbols.list);
	MAKE_TIGHT(&image->symbols.aliases);
	vec_free(&image->got_slots);
	LOCK_SCOPE(&image->lock);
	vec_each (file, &image->open_files)
		elf_drop_content(*file);
	image->is_set_aside = true;
}

static bool is_same_content(const struct elf_file *before, const struct elf_file *now)
{
	const struct stat *a = &before->mapping.status, *b = &now->mapping.status;
	return a->st_size == b->st_size &&
	       (before->build_id.size
	            ? build_id_equal(&before->build_id, &now->build_id)
	            : is_same_inode(a, b) && !memcmp(&a->st_mtim, &b->st_mtim, sizeof a->st_mtim));
}

/* If it fails, the file stays empty. */
static struct error *open_again(struct image *image, struct elf_file *file)
{
	struct elf_file *now;
	TRY(elf_open_copy_if_small(file->path, &now));
	bool is_same = is_same_content(file, now);
	if (is_same) {
		LOCK_SCOPE(&image->lock);
		struct elf_file empty = *file;
		*file = *now;
		*now = empty;
	}
	elf_close(now);
	return is_same ? NULL : error_new("%s was changed after its symbols had been read", file->path);
}

static void take_up(void *argument)
{
	struct image *image = argument;
	vec_each (file, &image->open_files)
		image_say_damage(image, open_again(image, *file));
	if (image->runtime_file)
		read_got_slots(image);
}

void image_take_up_files(struct image *image)
{
	image_load(image);
	if (image->is_set_aside)
		once_run(&image->files_taken_up, take_up, image);
}

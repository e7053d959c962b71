#include "image/search/held_files.h"

#include "image/internal.h"

enum {
	MOST_HELD = 10000 /* a process may have 65,530 mappings */
};

static struct elf_file *file_in(const uint64_t *slot)
{
	return (struct elf_file *)(uintptr_t)*slot;
}

/* Takes the file out of `former` if that has it. */
static void hold(struct key_table *files, struct key_table *former, struct image *image)
{
	const struct image_identity *identity = &image->identity;
	if (identity->kind != IMAGE_FILE || !identity->code_size)
		return;
	uint64_t key[] = {hash_bytes(identity->name, strlen(identity->name)),
	                  hash_bytes(identity->build_id.bytes, identity->build_id.size),
	                  identity->inode};
	uint64_t *slot = key_table_at(files, key);
	uint32_t row = key_table_find(former, key);
	if (!*slot && row != NO_ID) {
		*slot = *key_table_values(former, row);
		*key_table_values(former, row) = 0;
	} else if (!*slot && files->count <= MOST_HELD) {
		*slot = (uintptr_t)locate_mapped_file(image);
	}
	image->held_file = file_in(slot);
}

void held_files_update(struct held_files *held, struct image_set *set)
{
	struct key_table files = KEY_TABLE(3, 1);
	for (uint32_t id = 0; id < set->count; id++)
		hold(&files, &held->files, image_set_get(set, id));
	held_files_free(held);
	held->files = files;
}

void held_files_add(struct held_files *held, struct image *image)
{
	if (!held->files.count)
		held->files = KEY_TABLE(3, 1);
	hold(&held->files, &KEY_TABLE(3, 1), image);
}

struct image_set *image_set_of_running_programs(const struct arch *arch, struct runtime *runtime)
{
	struct image_options options = {
	    .recording_path = "", .is_live = true, .arch = arch, .is_big_endian = HOST_IS_BIG_ENDIAN};
	struct image_set *set = image_set_new(&options, runtime);
	set->is_this_release = true;
	set->debuginfod.has_given_up = true;
	return set;
}

void held_files_free(struct held_files *held)
{
	for (uint32_t row = 0; row < held->files.count; row++)
		elf_close(file_in(key_table_values(&held->files, row)));
	key_table_free(&held->files);
}

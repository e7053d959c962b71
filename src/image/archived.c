/* Finding an image's files in the bundle that the recording came in. */
#include "image/internal.h"

struct bundle_key image_bundle_key(const struct image *image, enum bundle_role role,
                                   const char *asked, struct build_id_text *storage)
{
	const struct image_identity *identity = &image->identity;
	*storage = build_id_format(&identity->build_id);
	bool is_small_vdso = identity->kind == IMAGE_VDSO && identity->is_32_bit;
	return (struct bundle_key){role, is_small_vdso ? "[vdso32]" : identity->name, storage->text,
	                           identity->inode, asked};
}

const char *image_map_bundled(struct image *image, enum bundle_role role, const char *asked,
                              struct mapped_file *file)
{
	const struct manifest_line *line;
	do {
		struct build_id_text storage;
		struct bundle_key key = image_bundle_key(image, role, asked, &storage);
		line = bundle_map(image->set->options.bundle, &key, file);
	} while (!line && (image = image->twin));
	return line ? line->origin : NULL;
}

struct elf_file *open_bundled_elf(struct image *image, enum bundle_role role, const char *asked)
{
	struct mapped_file mapping;
	struct elf_file *file = NULL;
	const char *origin = image_map_bundled(image, role, asked, &mapping);
	if (origin)
		image_say_damage(image, error_wrap(elf_open_mapped(origin, mapping, &file), "%s",
		                                   image->set->options.recording_path));
	return file;
}

bool is_bundled_as_data(const struct image *image)
{
	struct build_id_text storage;
	struct bundle_key key = image_bundle_key(image, ROLE_DATA, NULL, &storage);
	return bundle_lists(image->set->options.bundle, &key);
}

bool image_trusts_host(const struct image *image)
{
	for (; image; image = image->twin)
		if (!image->set->options.bundle || image->set->is_vouched_for)
			return true;
	return false;
}

bool image_trusts_paths(const struct image *image)
{
	return image_trusts_host(image) || image->set->options.symfs;
}

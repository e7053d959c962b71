#include "image/image_union.h"

#include "image/internal.h"

/* The ways to know an image again, the surest first. */
enum likeness {
	SAME_BUILD_AND_NAME,
	SAME_BUILD,
	SAME_FILE,
	LIKENESS_COUNT,
};

struct uniter {
	struct image_set *united;
	struct interner keys;
	u32_vec id_of_key;
};

static bool is_unchanged_file(const struct image *image)
{
	const struct image_set *set = image->set;
	if (image->identity.kind != IMAGE_FILE || set->options.bundle)
		return false;
	if (set->options.symfs || set->is_vouched_for)
		return true;
	struct elf_file *file;
	error_free(elf_open(image->identity.name, &file));
	const struct build_id *id = &image->identity.build_id;
	bool is_same =
	    file && (id->size ? build_id_equal(id, &file->build_id) : !doubt_about_file(image, file));
	elf_close(file);
	return is_same;
}

/* Empty if the image cannot be known in that way. */
static struct strbuf make_key(const struct image *image, enum likeness likeness)
{
	const struct image_identity *identity = &image->identity;
	struct strbuf key = {0};
	if (likeness == SAME_FILE ? !is_unchanged_file(image) : !identity->build_id.size)
		return key;
	strbuf_add(&key, (uint8_t[]){likeness, identity->kind, identity->is_32_bit}, 3);
	if (likeness == SAME_FILE) {
		strbuf_add(&key, &identity->inode, sizeof identity->inode);
		strbuf_printf(&key, "%s\n", image->set->options.host_name ?: "");
	} else {
		strbuf_add(&key, identity->build_id.bytes, BUILD_ID_MAX);
	}
	/* Two kernels line up only if both are placed, and by the same symbol. */
	if (identity->kind == IMAGE_KERNEL && identity->load_address)
		strbuf_printf(&key, "%s\n", identity->reference_symbol ?: "");
	if (likeness != SAME_BUILD)
		strbuf_puts(&key, identity->name);
	return key;
}

/* Copies of a binary that one recording has under several names stay apart, as in its own report.
 */
static bool may_stand_for(const struct image *known, const struct image *image,
                          enum likeness likeness)
{
	if (likeness == SAME_FILE)
		return !known->identity.build_id.size || !image->identity.build_id.size;
	return likeness == SAME_BUILD_AND_NAME || known->set != image->set;
}

static bool has_names(struct image *image)
{
	const struct symbol *symbols;
	return image_symbols(image, &symbols);
}

static bool is_bundled(struct image *image)
{
	AUTO(file_unmap) struct mapped_file file = {0};
	return image_map_bundled(image, ROLE_BINARY, NULL, &file);
}

/* A binary may be gone from where one recording saw it, and still be where another did. */
static struct image *better_image(struct image *known, struct image *image)
{
	if (!known->identity.build_id.size || !image->identity.build_id.size)
		return image->identity.build_id.size ? image : known;
	if (known->set->options.bundle || image->set->options.bundle)
		return is_bundled(image) && !is_bundled(known) ? image : known;
	if (text_equal(known->identity.name, image->identity.name) || has_names(known))
		return known;
	bool is_better = has_names(image);
	(is_better ? known : image)->is_problem_said = true;
	return is_better ? image : known;
}

/* The one that stands in keeps the other, whose bundle may have files that its own lacks. */
static struct image *join(struct image *known, struct image *image)
{
	struct image *better = better_image(known, image), *last = better;
	while (last->twin)
		last = last->twin;
	if (known->identity.build_id.size && image->identity.build_id.size)
		last->twin = better == known ? image : known;
	return better;
}

static uint32_t add_image(struct uniter *uniter, struct image *image)
{
	struct image_set *united = uniter->united;
	uint32_t id = NO_ID;
	size_t known_keys = uniter->keys.entries.count;
	for (enum likeness likeness = 0; likeness < LIKENESS_COUNT; likeness++) {
		AUTO(strbuf_free) struct strbuf key = make_key(image, likeness);
		uint32_t key_id = key.size ? interner_add(&uniter->keys, key.data, key.size) : NO_ID;
		if (id != NO_ID || key_id >= known_keys)
			continue;
		uint32_t other = uniter->id_of_key.items[key_id];
		if (may_stand_for(united->borrowed.items[other], image, likeness))
			id = other;
	}
	if (id == NO_ID) {
		id = united->count++;
		vec_push(&united->borrowed, image);
	} else {
		united->borrowed.items[id] = join(united->borrowed.items[id], image);
	}
	while (uniter->id_of_key.count < uniter->keys.entries.count)
		vec_push(&uniter->id_of_key, id);
	return id;
}

struct image_set *image_set_unite(struct image_set *const *sets, size_t count, u32_vec *ids)
{
	struct uniter uniter = {.united = image_set_new(&sets[0]->options, sets[0]->runtime)};
	for (size_t set = 0; set < count; set++) {
		for (uint32_t id = 0; id < sets[set]->count; id++) {
			uint32_t new_id = add_image(&uniter, image_set_get(sets[set], id));
			vec_push(&ids[set], new_id);
		}
	}
	interner_free(&uniter.keys);
	vec_free(&uniter.id_of_key);
	return uniter.united;
}

uint64_t image_offset_shift(const struct image *image, const struct image *stand_in)
{
	return image->identity.kind == IMAGE_KERNEL
	           ? image->identity.load_address - stand_in->identity.load_address
	           : 0;
}

/*
 * Packs an image's files into a bundle, and finds them in one. Files go where --symfs would look
 * for them, so that an unpacked bundle serves perf as well.
 */
#include "image/search/packing.h"

#include "image/dwarf/debug_info.h"
#include "image/dwarf/unit.h"
#include "image/internal.h"
#include "image/jit/jit_dump.h"

static struct bundle_key image_bundle_key(const struct image *image, enum bundle_role role,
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
	*file = (struct mapped_file){0};
	if (!image->set->options.bundle && !image->twin)
		return NULL;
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

bool image_is_loaded(const struct image *image)
{
	return image->loaded.done;
}

void image_find_debug_files(struct image *image)
{
	struct dwarf_file *file = image_debug_info(image)->main;
	if (!file)
		return;
	if (dwarf_names_alt_file(file))
		dwarf_alt_file(file);
	dwarf_list_units(file);
	for (size_t i = 0; i < file->info_unit_count; i++)
		unit_with_entries(&file->units.items[i]);
}

/* The key of `file` needs only its role, and what is asked for. */
static void pack(struct bundle_draft *draft, struct image *image, struct packed_file file)
{
	struct build_id_text storage;
	file.key = image_bundle_key(image, file.key.role, file.key.asked, &storage);
	if (file.origin)
		bundle_draft_add(draft, &file);
	else
		bundle_draft_add_missing(draft, &file.key);
}

static void note_missing(struct bundle_draft *draft, struct image *image, enum bundle_role role)
{
	pack(draft, image, (struct packed_file){.key.role = role});
}

static void pack_elf(struct bundle_draft *draft, struct image *image, struct bundle_key key,
                     const struct elf_file *file, const char *member_path)
{
	pack(draft, image,
	     (struct packed_file){key, file->path, .path = member_path, .content = file->bytes,
	                          .life = file->mapping.bytes.size ? CONTENT_MAPPED : CONTENT_LASTING});
}

static char *path_of_debug_file(const struct build_id *id, const char *path)
{
	struct build_id_text hex = build_id_format(id);
	return id->size ? xasprintf("/usr/lib/debug/.build-id/%.2s/%s.debug", hex.text, hex.text + 2)
	                : xasprintf("/usr/lib/debug/%s.debug", path);
}

static bool has_own_code(const struct image *image)
{
	return image->runtime_file ||
	       (image->identity.kind != IMAGE_FILE && image->identity.kind != IMAGE_VDSO &&
	        image->set->recorded_kernel.memory);
}

/* Nothing names a .dwp, and a .dwo is asked for with its unit's folder and then without. */
static bool was_a_guess(const struct image *image, const struct related_file *related)
{
	return text_ends_with(related->asked, ".dwp") ||
	       (related != vec_last(&image->related_files) && *related[1].asked != '/' &&
	        text_ends_with(related->asked, related[1].asked));
}

static void pack_elf_files(struct bundle_draft *draft, struct image *image)
{
	const struct elf_file *binary = image_runtime_file(image), *debug = image->debug_file;
	const char *member_path = image->identity.kind == IMAGE_KERNEL ? "vmlinux" : image->path;
	if (binary)
		pack_elf(draft, image, (struct bundle_key){.role = ROLE_BINARY}, binary, member_path);
	else if (!has_own_code(image))
		note_missing(draft, image, ROLE_BINARY);
	if (debug && debug != binary) {
		AUTO_FREE char *debug_path = path_of_debug_file(&debug->build_id, member_path);
		pack_elf(draft, image, (struct bundle_key){.role = ROLE_DEBUG}, debug, debug_path);
	} else if (binary && image->identity.kind != IMAGE_VDSO && !image_has_debug_info(image)) {
		note_missing(draft, image, ROLE_DEBUG);
	}
	vec_each (related, &image->related_files) {
		struct bundle_key key = {.role = ROLE_RELATED, .asked = related->asked};
		if (related->file)
			pack_elf(draft, image, key, related->file, related->asked);
		else if (!was_a_guess(image, related))
			pack(draft, image, (struct packed_file){.key = key});
	}
}

static void pack_jit_dump(struct bundle_draft *draft, struct image *image)
{
	const char *path = image->jit->process.dump_path;
	if (image->jit_dump)
		pack(draft, image,
		     (struct packed_file){{.role = ROLE_JIT_DUMP},
		                          path,
		                          .path = path,
		                          .content = image->jit_dump->file.bytes,
		                          .life = CONTENT_MAPPED});
	else
		note_missing(draft, image, ROLE_JIT_DUMP);
}

static void pack_jit_map(struct bundle_draft *draft, struct image *image)
{
	if (!image->perf_map.size) {
		const struct image *dump = image->jit->process.dump;
		if (!dump || !dump->jit_dump)
			note_missing(draft, image, ROLE_JIT_MAP);
		return;
	}
	/* Parsing added a last line ending and made all NULs. The process may have written more. */
	AUTO(strbuf_free) struct strbuf text = {0};
	strbuf_add(&text, image->perf_map.data, image->perf_map.size - 1);
	for (size_t i = 0; i < text.size; i++)
		text.data[i] = (char)(text.data[i] ?: '\n');
	pack(draft, image,
	     (struct packed_file){{.role = ROLE_JIT_MAP},
	                          image->path,
	                          .path = image->identity.name,
	                          .content = {(uint8_t *)text.data, text.size},
	                          .life = CONTENT_PASSING});
}

void pack_image(struct bundle_draft *draft, struct image *image)
{
	enum image_kind kind = image->identity.kind;
	if (kind == IMAGE_KERNEL || kind == IMAGE_MODULE || kind == IMAGE_KSYMBOL)
		recorded_kernel_memory(image->set);
	if (kind == IMAGE_JIT)
		(image->identity.is_jit_dump ? pack_jit_dump : pack_jit_map)(draft, image);
	else if (kind == IMAGE_FILE && !image->runtime_file && !image->debug_file && !image->problem)
		note_missing(draft, image, ROLE_DATA);
	else if (kind != IMAGE_KSYMBOL && kind != IMAGE_MEMORY)
		pack_elf_files(draft, image);
}

static void put_kallsyms(struct strbuf *text, const struct kallsyms *kallsyms,
                         const kallsym_vec *symbols, const char *module)
{
	vec_each (symbol, symbols) {
		strbuf_hex(text, symbol->address, 16, '0');
		strbuf_printf(text, " %c %s%s%s\n", symbol->letter, kallsyms->text.data + symbol->name,
		              module ? "\t" : "", module ?: "");
	}
}

/* The kernel's own list and a module's may be from two files, so one is made from both. */
static void pack_kallsyms(struct bundle_draft *draft, struct image_set *set)
{
	const struct kallsyms *best = best_kallsyms(set);
	const char *origin = best->path;
	AUTO(strbuf_free) struct strbuf text = {0};
	put_kallsyms(&text, best, &best->kernel, NULL);
	bool is_needed = false;
	for (uint32_t id = 0; id < set->count; id++) {
		struct image *image = image_set_get(set, id);
		if (!image_is_loaded(image))
			continue;
		enum image_kind kind = image->identity.kind;
		is_needed |= kind == IMAGE_KERNEL && !image->symbols.list.count;
		const struct kallsyms *from = best;
		const kallsym_vec *symbols = kind == IMAGE_MODULE ? module_kallsyms(image, &from) : NULL;
		if (symbols) {
			put_kallsyms(&text, from, symbols, image->short_name);
			origin = origin ?: from->path;
		}
	}
	struct bundle_key key = {.role = prefers_kallsyms(set) ? ROLE_GIVEN_KALLSYMS : ROLE_KALLSYMS};
	if (text.size)
		bundle_draft_add(draft, &(struct packed_file){key, origin, "kallsyms",
		                                              .content = {(uint8_t *)text.data, text.size},
		                                              .life = CONTENT_PASSING});
	else if (is_needed)
		bundle_draft_add_missing(draft, &key);
}

void pack_kernel(struct bundle_draft *draft, struct image_set *set)
{
	bool has_samples = false;
	for (uint32_t id = 0; id < set->count; id++) {
		const struct image *image = image_set_get(set, id);
		has_samples |= image_is_loaded(image) && (image->identity.kind == IMAGE_KERNEL ||
		                                          image->identity.kind == IMAGE_MODULE);
	}
	if (has_samples)
		pack_kallsyms(draft, set);
	struct kcore *memory = set->recorded_kernel.memory;
	struct packed_file file = {{.role = ROLE_KCORE}, .member = "kcore", .life = CONTENT_MAPPED};
	if (!memory)
		return;
	struct error *error = kcore_content(memory, &file.origin, &file.content);
	if (error)
		bundle_draft_add_missing(draft, &file.key);
	else
		bundle_draft_add(draft, &file);
	runtime_say_error(set->runtime, SEVERITY_WARNING, error);
}

void pack_source(struct bundle_draft *draft, struct source_cache *cache, struct image *image,
                 const struct source_file *file)
{
	const struct source_text *text = source_cache_get(cache, image, file);
	struct packed_file packed = {
	    {text && text->is_stale ? ROLE_STALE_SOURCE : ROLE_SOURCE, .asked = file->path},
	    .path = file->path,
	    .life = CONTENT_PASSING};
	/* The text has lost its line endings, and its checksum is of the bytes. */
	AUTO(file_unmap) struct mapped_file bytes = {0};
	if (text && text->is_bundled) {
		packed.origin = image_map_bundled(image, packed.key.role, file->path, &bytes);
		packed.origin = packed.origin ?: image_map_bundled(image, ROLE_SOURCE, file->path, &bytes);
	} else if (text) {
		struct error *error = file_map(text->path, &bytes);
		if (!error && !is_same_inode(&bytes.status, &text->status))
			error = error_new("%s was replaced while it was being packed", text->path);
		packed.origin = error ? NULL : text->path;
		runtime_say_error(image_runtime(image), SEVERITY_WARNING, error);
	}
	packed.content = bytes.bytes;
	pack(draft, image, packed);
}

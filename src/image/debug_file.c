/* Finding the files that hold what was stripped from a binary. */
#include "image/inflate.h"
#include "image/internal.h"

#include <libdeflate.h>

enum {
	LARGEST_CHECKSUMMED_GIB = 16
};

/* What a candidate must match: a build id if there is one, else the debuglink's checksum. */
struct wanted {
	const struct build_id *build_id;
	bool has_checksum;
	uint32_t checksum;
	bool is_named; /* by a path that the binary gives */
};

static bool wants_id(const struct wanted *wanted)
{
	return wanted->build_id && wanted->build_id->size;
}

static bool needs_checksum(const struct elf_file *file, const struct wanted *wanted)
{
	return wanted->has_checksum && !(wants_id(wanted) && file->build_id.size);
}

static bool matches(const struct elf_file *file, const struct wanted *wanted)
{
	if (needs_checksum(file, wanted))
		return libdeflate_crc32(0, file->bytes.data, file->bytes.size) == wanted->checksum;
	return !wants_id(wanted) ||
	       (file->build_id.size && build_id_equal(wanted->build_id, &file->build_id));
}

/* NULL if there is no such file, or if it is bad or for another build, which is said. */
static struct elf_file *open_matching(struct image *image, const char *path,
                                      const struct wanted *wanted)
{
	struct stat status;
	if (!path || stat(path, &status) != 0 || !S_ISREG(status.st_mode))
		return NULL;
	struct elf_file *file;
	struct error *error = elf_open(path, &file);
	if (error) {
		runtime_say_error(image_runtime(image), error->errnum ? SEVERITY_WARNING : SEVERITY_DAMAGE,
		                  error);
		return NULL;
	}
	if (wanted->is_named && !image_owners_can_read(image, path, &file->mapping.status, NULL))
		runtime_say(image_runtime(image), SEVERITY_WARNING,
		            "%s is not used: %s names it as a debug file, but nothing shows that the owner "
		            "of that binary may read it",
		            path, image->identity.name);
	else if (needs_checksum(file, wanted) &&
	         (uint64_t)file->bytes.size >> 30 >= LARGEST_CHECKSUMMED_GIB)
		runtime_say(image_runtime(image), SEVERITY_WARNING,
		            "%s is not used: with no build id to check it by, a debug file must be below "
		            "the limit of %d GiB",
		            path, LARGEST_CHECKSUMMED_GIB);
	else if (matches(file, wanted))
		return file;
	else
		runtime_say(image_runtime(image), SEVERITY_WARNING,
		            "%s is the debug file of another build of %s, so it is not used", path,
		            image->identity.name);
	elf_close(file);
	return NULL;
}

static bool has_dwarf(const struct elf_file *file)
{
	return file &&
	       (elf_section_named(file, ".debug_info") || elf_section_named(file, ".debug_line"));
}

static bool is_same_file(const char *path, const struct elf_file *file)
{
	struct stat status;
	return file && stat(path, &status) == 0 && status.st_ino == file->mapping.status.st_ino &&
	       status.st_dev == file->mapping.status.st_dev;
}

/* Frees the path. A file with only symbols is kept until a better one is found. */
static bool try_debug_file(struct image *image, char *path, const struct wanted *wanted)
{
	struct elf_file *file = path && !is_same_file(path, image->runtime_file)
	                            ? open_matching(image, path, wanted)
	                            : NULL;
	free(path);
	if (has_dwarf(file) || (file && !image->debug_file && elf_section_of_type(file, SHT_SYMTAB)))
		image->debug_file = image_keep_file(image, file);
	else
		elf_close(file);
	return has_dwarf(image->debug_file);
}

/* The length of the path's folder, with the final slash. */
static int folder_size(const char *path)
{
	return (int)(path_base_name(path) - path);
}

static bool try_debuglink(struct image *image)
{
	const struct elf_file *binary = image->runtime_file;
	struct elf_section *section = binary ? elf_section_named(binary, ".gnu_debuglink") : NULL;
	if (!section)
		return false;
	struct bytes link;
	image_say_damage(image, elf_section_bytes(binary, section, &link));
	struct cursor cursor = elf_cursor(binary, link);
	const char *name = cursor_string(&cursor);
	cursor_take(&cursor, -(strlen(name) + 1) % 4);
	struct wanted wanted = {&image->build_id, true, cursor_u32(&cursor), true};
	if (cursor.overrun) {
		image_say_damage(image,
		                 error_at(binary->path, section->offset, ".gnu_debuglink is cut short"));
		return false;
	}
	const char *root = image->is_named_by_user ? "" : image->root, *path = image->path;
	if (image->set->symfs_is_flat && *root)
		path = "/";
	int size = folder_size(path);
	return try_debug_file(image, xasprintf("%s%.*s%s", root, size, path, name), &wanted) ||
	       try_debug_file(image, xasprintf("%s%.*s.debug/%s", root, size, path, name), &wanted) ||
	       try_debug_file(image, xasprintf("%s/usr/lib/debug%.*s%s", image->root, size, path, name),
	                      &wanted);
}

static bool try_by_build_id(struct image *image)
{
	const struct build_id *id = &image->build_id;
	struct wanted wanted = {.build_id = id};
	if (try_debug_file(image, locate_in_cache(image->set, id, "debug"), &wanted) ||
	    try_debug_file(image, locate_in_debug_folder(image, id, ".debug"), &wanted))
		return true;
	const char *root = image->root, *path = image->path;
	if (*path != '/')
		return false;
	/* Where /lib is a link into /usr, a debug package may use either name. */
	const char *short_path = text_starts_with(path, "/usr/") ? path + strlen("/usr") : path;
	return try_debug_file(image, xasprintf("%s/usr/lib/debug%s.debug", root, path), &wanted) ||
	       try_debug_file(image, xasprintf("%s/usr/lib/debug%s", root, path), &wanted) ||
	       try_debug_file(image, xasprintf("%s/usr/lib/debug%s", root, short_path), &wanted);
}

static void take_bundled(struct image *image)
{
	struct elf_file *file = open_bundled_elf(image, ROLE_DEBUG, NULL);
	if (file &&
	    (!file->build_id.size || matches(file, &(struct wanted){.build_id = &image->build_id})))
		image->debug_file = image_keep_file(image, file);
	else
		elf_close(file);
}

static void seek_on_disk(void *argument)
{
	struct image *image = argument;
	if (has_dwarf(image->runtime_file))
		image->debug_file = image->runtime_file;
	if (!image->debug_file)
		take_bundled(image);
	if (!has_dwarf(image->debug_file) && !(image->build_id.size && try_by_build_id(image)))
		try_debuglink(image);
}

static void ask_server(void *argument)
{
	struct image *image = argument;
	if (!has_dwarf(image->debug_file))
		try_debug_file(
		    image,
		    debuginfod_fetch(&image->set->debuginfod, FETCH_DEBUG_FILE, &image->build_id, NULL),
		    &(struct wanted){.build_id = &image->build_id});
}

const struct elf_file *find_debug_file_for_symbols(struct image *image)
{
	once_run(&image->disk_searched, seek_on_disk, image);
	const struct elf_file *binary = image->runtime_file;
	if (!image->debug_file && !(binary && elf_section_of_type(binary, SHT_SYMTAB)))
		once_run(&image->server_asked, ask_server, image);
	return image->debug_file;
}

const struct elf_file *image_debug_file(struct image *image)
{
	image_load(image);
	/* Addresses from kallsyms are not those of any debug file. */
	if (!image->runtime_file && !image->symbol_file)
		return NULL;
	once_run(&image->disk_searched, seek_on_disk, image);
	once_run(&image->server_asked, ask_server, image);
	const struct elf_file *file = has_dwarf(image->debug_file) ? image->debug_file : NULL;
	if (!file && image->runtime_file && elf_section_named(image->runtime_file, ".debug_frame"))
		return image->runtime_file;
	return file;
}

static struct error *open_packed_elf(const struct elf_file *binary, struct elf_section *section,
                                     struct elf_file **file)
{
	struct bytes packed, content;
	TRY(elf_section_bytes(binary, section, &packed));
	AUTO_FREE char *name = xasprintf("%s: at offset 0x%llx: %s", binary->path,
	                                 (unsigned long long)section->offset, section->name);
	TRY(error_wrap(decompress_all(COMPRESSION_XZ, packed, &content), "%s", name));
	return elf_open_memory(name, content, file);
}

const struct elf_file *open_mini_debug_info(struct image *image)
{
	const struct elf_file *binary = image->runtime_file;
	struct elf_section *section = binary ? elf_section_named(binary, ".gnu_debugdata") : NULL;
	struct elf_file *file = NULL;
	if (section)
		image_say_damage(image, open_packed_elf(binary, section, &file));
	return file ? image_keep_file(image, file) : NULL;
}

static void list_related_paths(struct image *image, const char *path, struct arena *arena,
                               string_vec *paths)
{
	const struct elf_file *debug_file = image_debug_file(image);
	const char *debug_path = debug_file ? debug_file->path : "", *base = path_base_name(path);
	if (*path == '/') {
		vec_push(paths, arena_printf(arena, "%s%s", image->root, path));
	} else {
		/* The path is relative to the file itself, not to a link to it. */
		AUTO_FREE char *real = realpath(debug_path, NULL);
		const char *from = real ? real : debug_path;
		vec_push(paths, arena_printf(arena, "%.*s%s", folder_size(from), from, path));
	}
	vec_push(paths, arena_printf(arena, "%.*s%s", folder_size(debug_path), debug_path, base));
	vec_push(paths, arena_printf(arena, "%s%.*s%s", image->is_named_by_user ? "" : image->root,
	                             folder_size(image->path), image->path, base));
}

static struct elf_file *find_related_on_host(struct image *image, const char *path,
                                             const struct build_id *build_id)
{
	AUTO(arena_free) struct arena arena = {0};
	AUTO_VEC string_vec paths = {0};
	bool has_id = build_id && build_id->size;
	if (has_id || image_trusts_paths(image))
		list_related_paths(image, path, &arena, &paths);
	AUTO_FREE char *packaged = has_id ? locate_in_debug_folder(image, build_id, ".debug") : NULL;
	struct wanted wanted = {.build_id = build_id}, named = {.build_id = build_id, .is_named = true};
	struct elf_file *file = NULL;
	for (size_t i = 0; i < paths.count && !file; i++)
		file = open_matching(image, paths.items[i], &named);
	file = file ?: open_matching(image, packaged, &wanted);
	if (!file && has_id) {
		AUTO_FREE char *fetched =
		    debuginfod_fetch(&image->set->debuginfod, FETCH_DEBUG_FILE, build_id, NULL);
		file = open_matching(image, fetched, &wanted);
	}
	return file;
}

const struct elf_file *image_find_related_file(struct image *image, const char *path,
                                               const struct build_id *build_id)
{
	struct elf_file *file =
	    open_bundled_elf(image, ROLE_RELATED, path) ?: find_related_on_host(image, path, build_id);
	if (file)
		image_keep_file(image, file);
	LOCK_SCOPE(&image->lock);
	vec_push(&image->related_files, (struct related_file){xstrdup(path), file});
	return file;
}

char *image_fetch_source(struct image *image, const char *path)
{
	image_load(image);
	return debuginfod_fetch(&image->set->debuginfod, FETCH_SOURCE, &image->build_id, path);
}

/*
 * Finds the binary that was recorded, refusing any that is not shown to be it, and the files that
 * hold what was stripped from it.
 */
#include "base/proc.h"
#include "image/elf/decompress.h"
#include "image/internal.h"
#include "image/jit/jit_dump.h"

#include <dirent.h>
#include <errno.h>
#include <libdeflate.h>
#include <limits.h>
#include <link.h>
#include <sys/auxv.h>

#define DEBUG_FOLDER "/usr/lib/debug"

/* A copy in the cache is ours, whoever made it. It counts as ours if we have rebuilt the binary. */
static uid_t owner_of_cached(const struct image *image)
{
	if (!image->set->is_this_machine || *image->path != '/')
		return UNKNOWN_USER;
	struct stat status = {0};
	for (const char *end = image->path; *end;) {
		end = strchrnul(end + 1, '/');
		AUTO_FREE char *part = xstrndup(image->path, end - image->path);
		if (lstat(part, &status) != 0 || (status.st_uid && status.st_uid != geteuid()))
			return UNKNOWN_USER;
	}
	return S_ISREG(status.st_mode) ? status.st_uid : UNKNOWN_USER;
}

/* The client of debuginfod keeps files as ID/executable and ID/debuginfo. */
static bool is_from_server(const struct elf_file *file)
{
	AUTO_FREE char *end =
	    xasprintf("/%s/%s", build_id_format(&file->build_id).text, path_base_name(file->path));
	return text_ends_with(file->path, end);
}

static uid_t owner_of_file(const struct stat *status)
{
	return status->st_ino ? status->st_uid : UNKNOWN_USER; /* a bundle's members have no inode */
}

static uid_t owner_of(const struct image *image, const struct elf_file *file)
{
	const char *cache = image->set->cache_folder;
	AUTO_FREE char *entries = cache ? xasprintf("%s/.build-id/", cache) : NULL;
	uid_t owner = owner_of_file(&file->mapping.status);
	if (entries && text_starts_with(file->path, entries) && (!owner || owner == geteuid()))
		return owner_of_cached(image);
	return is_from_server(file) ? UNKNOWN_USER : owner;
}

static u32_vec list_owners(struct image *image)
{
	u32_vec owners = {0};
	if (image->jit_dump)
		vec_push(&owners, owner_of_file(&image->jit_dump->file.status));
	LOCK_SCOPE(&image->lock);
	vec_each (file, &image->open_files)
		if ((*file)->mapping.status.st_mode)
			vec_push(&owners, owner_of(image, *file));
	return owners;
}

static bool lies_under(const path_steps *steps, const char *folder)
{
	struct stat status;
	return folder && stat(folder, &status) == 0 && path_steps_include(steps, &status);
}

/* To give the root folder says nothing about any one file. */
static bool lies_in_given_folder(const path_steps *steps, const char *folder)
{
	path_steps below_root = {.items = steps->items, .count = MAX(steps->count, 1) - 1};
	return lies_under(&below_root, folder);
}

/* Debug information can name any file, so it gets only those that its owner could read anyway. */
bool image_owners_can_read(struct image *image, const char *path, const struct stat *status,
                           const char *given_folder)
{
	AUTO_VEC u32_vec owners = list_owners(image);
	bool is_contained = text_starts_with(image->root, "/proc/");
	AUTO_VEC path_steps steps = {0};
	vec_each (listed, &owners) {
		if (!is_contained && (*listed == 0 || *listed == geteuid()))
			continue;
		if (!steps.count)
			steps = path_steps_of(path, status);
		/* A container's users, even its root, have no rights outside it. */
		uid_t owner = is_contained && !lies_under(&steps, image->root) ? UNKNOWN_USER : *listed;
		bool is_given =
		    owner == UNKNOWN_USER && (lies_in_given_folder(&steps, given_folder) ||
		                              lies_in_given_folder(&steps, image->set->options.symfs));
		if (owner != 0 && !is_given && !path_steps_admit(&steps, owner))
			return false;
	}
	return true;
}

static bool exists(const char *path)
{
	struct stat status;
	return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

char *locate_in_cache(const struct image_set *set, const struct build_id *id, const char *name)
{
	if (!set->cache_folder || !id->size)
		return NULL;
	struct build_id_text hex = build_id_format(id);
	return xasprintf("%s/.build-id/%.2s/%s/%s", set->cache_folder, hex.text, hex.text + 2, name);
}

/*
 * Looks in each --debug-dir for what a debug package would install as /usr/lib/debug/PATH. A folder
 * may hold the whole package, or stand for /usr/lib/debug. Returns a path to be freed, or NULL.
 */
static char *locate_in_debug_dirs(const struct image *image, const char *path)
{
	vec_each (folder, &image->set->debug_dirs) {
		for (int is_whole = 0; is_whole < 2; is_whole++) {
			char *found = xasprintf("%s%s%s", *folder, is_whole ? DEBUG_FOLDER : "", path);
			if (exists(found))
				return found;
			free(found);
		}
	}
	return NULL;
}

/* The path of a file in a debug package's .build-id folder, to be freed. */
static char *locate_in_debug_folder(const struct image *image, const struct build_id *id,
                                    const char *suffix)
{
	struct build_id_text hex = build_id_format(id);
	AUTO_FREE char *entry = xasprintf("/.build-id/%.2s/%s%s", hex.text, hex.text + 2, suffix);
	char *path = locate_in_debug_dirs(image, entry);
	if (path)
		return path;
	path = xasprintf("%s" DEBUG_FOLDER "%s", image->root, entry);
	/* The host may have the debug package of a container's binary. */
	size_t root_size = strlen(image->root);
	if (!image->set->options.symfs && root_size && !exists(path))
		memmove(path, path + root_size, strlen(path + root_size) + 1);
	return path;
}

char *locate_given_vmlinux(const struct image_set *set)
{
	const struct image_options *options = &set->options;
	if (!options->vmlinux)
		return NULL;
	AUTO_FREE char *inside =
	    options->symfs ? xasprintf("%s/%s", options->symfs, options->vmlinux) : NULL;
	return xstrdup(inside && !exists(options->vmlinux) && exists(inside) ? inside
	                                                                     : options->vmlinux);
}

static void read_proc_depth(void *argument)
{
	struct image_set *set = argument;
	set->proc_depth = proc_depth();
}

int locate_process(struct image *image)
{
	/* Most recorded processes have ended, and this tells so much faster than /proc does. */
	if (getpgid(image->identity.pid) < 0 && errno == ESRCH)
		return 0;
	once_run(&image->set->proc_depth_read, read_proc_depth, image->set);
	return proc_folder(image->set->proc_depth, image->identity.pid);
}

const char *locate_container_root(struct image *image)
{
	if (!image->set->is_this_machine || image->identity.pid <= 0)
		return "";
	int folder = locate_process(image);
	return folder && proc_has_own_mounts(folder)
	           ? arena_printf(&image->arena, "/proc/%d/root", folder)
	           : "";
}

/* A separate debug file has its binary's sections, but not their bytes. */
static bool lacks_code(const struct elf_file *file)
{
	for (size_t i = 0; i < file->section_count; i++)
		if (file->sections[i].type == SHT_NOBITS && text_equal(file->sections[i].name, ".text"))
			return true;
	return false;
}

/* The user chose the file or its root, or it is not from this machine's file system. */
static bool is_vouched_for(const struct image *image)
{
	const struct image_options *options = &image->set->options;
	return options->symfs || image->set->is_vouched_for || options->bundle ||
	       !options->recording_path || image->identity.kind == IMAGE_VDSO ||
	       (image->identity.kind == IMAGE_KERNEL && options->vmlinux);
}

/* Programs may be of another instruction set than their machine, but its kernel is not. */
static bool is_foreign_kernel_code(const struct image *image, const struct elf_file *file)
{
	const struct arch *arch = image->set->options.arch;
	return arch && image->identity.kind != IMAGE_FILE && image->identity.kind != IMAGE_VDSO &&
	       file->machine != arch->elf_machine;
}

static bool is_the_recorded_one(struct image *image, const struct elf_file *file)
{
	if (image->build_id.size) {
		if (build_id_equal(&image->build_id, &file->build_id))
			return true;
		image_note_problem(image, PROBLEM_EXPLAINED,
		                   "%s is not the binary that was recorded: its build id is %s, not %s, so "
		                   "its names are not used. Record again, or give the recorded one with %s",
		                   file->path,
		                   file->build_id.size ? build_id_format(&file->build_id).text : "missing",
		                   build_id_format(&image->build_id).text,
		                   image->identity.kind == IMAGE_KERNEL ? "-k" : "--symfs");
		return false;
	}
	if (is_foreign_kernel_code(image, file)) {
		image_note_problem(image, PROBLEM_EXPLAINED,
		                   "%s is not for %s, as the recording is, so its names are not used",
		                   file->path, image->set->options.arch->name);
		return false;
	}
	const char *doubt = is_vouched_for(image) ? NULL : doubt_about_file(image, file);
	if (!doubt)
		return true;
	image_note_problem(
	    image, PROBLEM_EXPLAINED,
	    "%s is not used for names: %s, and there is no build id to check it by. Copy "
	    "the recorded file under a folder and give that to --symfs, or give --symfs / "
	    "if this is the one",
	    file->path, doubt);
	return false;
}

static bool take_if_recorded(struct image *image, struct elf_file *file)
{
	if (!is_the_recorded_one(image, file)) {
		elf_close(file);
		return false;
	}
	image->build_id = file->build_id;
	image_keep_file(image, file);
	if (lacks_code(file))
		image->debug_file = file;
	else
		image->runtime_file = file;
	return image->runtime_file;
}

bool locate_in_bundle(struct image *image)
{
	struct elf_file *file =
	    open_bundled_elf(image, ROLE_BINARY, NULL) ?: open_bundled_elf(image, ROLE_DEBUG, NULL);
	return file ? take_if_recorded(image, file) : is_bundled_as_data(image);
}

bool locate_try_binary(struct image *image, const char *path)
{
	bool is_given = image->identity.kind == IMAGE_KERNEL && image->set->options.vmlinux;
	bool needs_proof = !is_given && !image_trusts_paths(image);
	if (!path || (needs_proof && !image->build_id.size))
		return false;
	struct elf_file *file;
	struct error *error = image_open_binary(image, path, &file);
	/* That this machine has another file by the name is to be expected, and not worth a word. */
	if ((needs_proof && (error || !build_id_equal(&image->build_id, &file->build_id))) ||
	    (error && (error->errnum == ENOENT || !exists(path)))) {
		elf_close(file);
		error_free(error);
		return false;
	}
	if (!error)
		return take_if_recorded(image, file);
	if (error->errnum)
		image_note_problem(image, PROBLEM_EXPLAINED, "%s, so it is shown without names",
		                   error->message);
	else
		image_note_problem(image, PROBLEM_DAMAGED, "%s", error->message);
	error_free(error);
	return false;
}

static bool try_under_root(struct image *image, const char *suffix)
{
	const char *inside = image->set->symfs_is_flat ? path_base_name(image->path) : image->path;
	AUTO_FREE char *path = xasprintf("%s%s%s%s", image->root,
	                                 *image->root && *inside != '/' ? "/" : "", inside, suffix);
	return locate_try_binary(image, path);
}

bool locate_by_build_id(struct image *image)
{
	if (!image->build_id.size)
		return false;
	AUTO_FREE char *cached = locate_in_cache(image->set, &image->build_id,
	                                         image->identity.kind == IMAGE_VDSO ? "vdso" : "elf");
	AUTO_FREE char *packaged = locate_in_debug_folder(image, &image->build_id, "");
	return locate_try_binary(image, cached) || locate_try_binary(image, packaged);
}

static struct elf_file *open_if_mapped(const struct image *image, const char *path)
{
	const struct image_identity *identity = &image->identity;
	struct elf_file *file;
	struct error *error = elf_open(path, &file);
	if (!error && (identity->build_id.size ? build_id_equal(&identity->build_id, &file->build_id)
	                                       : file->mapping.status.st_ino == identity->inode &&
	                                             !doubt_about_file(image, file)))
		return file;
	if (!error)
		elf_close(file);
	error_free(error);
	return NULL;
}

/* Only a privileged user can open the files in map_files. */
static struct elf_file *open_among_mappings(const struct image *image, int process)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/map_files", process);
	DIR *folder = opendir(path);
	if (!folder)
		return NULL;
	struct elf_file *file = NULL;
	for (const struct dirent *entry; !file && (entry = readdir(folder));) {
		char target[PATH_MAX] = "";
		AUTO_FREE char *link = xasprintf("%s/%s", path, entry->d_name);
		if (readlink(link, target, sizeof target - 1) > 0 &&
		    text_starts_with(target, image->identity.name))
			file = open_if_mapped(image, link);
	}
	closedir(folder);
	return file;
}

/* A process that still runs keeps its files, even if they have been deleted or built again. */
static struct elf_file *open_through_process(const struct image *image, int process)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/exe", process);
	return open_if_mapped(image, path) ?: open_among_mappings(image, process);
}

struct elf_file *locate_mapped_file(struct image *image)
{
	if (!image->set->is_this_machine)
		return NULL;
	int process = locate_process(image);
	AUTO_FREE char *inside = xasprintf("/proc/%d/root%s", process, image->identity.name);
	return open_if_mapped(image, image->identity.name)
	           ?: open_if_mapped(image, inside) ?: open_through_process(image, process);
}

static bool try_running_program(struct image *image)
{
	if (!image->set->is_this_machine || image->identity.kind != IMAGE_FILE)
		return false;
	struct elf_file *file = open_through_process(image, locate_process(image));
	return file && take_if_recorded(image, file);
}

static bool try_held_file(struct image *image)
{
	const struct elf_file *file = image->held_file;
	struct stat now;
	/* The same file that is no longer the recorded one has been written over. */
	if (!file || (stat(file->path, &now) == 0 && is_same_inode(&now, &file->mapping.status) &&
	              memcmp(&now.st_mtim, &file->mapping.status.st_mtim, sizeof now.st_mtim) != 0))
		return false;
	inputs_add(&image->set->runtime->inputs, file->path, &file->mapping.status, INPUT_CONTENT);
	image->build_id = file->build_id;
	image->runtime_file = file;
	return true;
}

static void locate_elsewhere(struct image *image)
{
	if (locate_by_build_id(image) || try_held_file(image) || try_running_program(image))
		return;
	AUTO_FREE char *fetched =
	    debuginfod_fetch(&image->set->debuginfod, FETCH_BINARY, &image->build_id, NULL);
	if (!locate_try_binary(image, fetched))
		image_note_problem(image, PROBLEM_MISSING, "%s", image->identity.name);
}

/* Programs also map fonts, archives and shared memory, whose lack of symbols is no fault. */
static bool is_plain_data(const struct image *image)
{
	if (image->build_id.size)
		return false;
	if (*image->path == '[' || text_starts_with(image->path, "/dev/") ||
	    text_starts_with(image->path, "/memfd:") || text_starts_with(image->path, "anon_inode:"))
		return true;
	if (!image_trusts_paths(image))
		return false;
	AUTO_FREE char *path = xasprintf("%s/%s", image->root, image->path);
	struct mapped_file file;
	struct error *error = file_map(path, &file);
	bool is_data = !error && !is_elf(file.bytes);
	error_free(error);
	file_unmap(&file);
	return is_data;
}

void locate_program(struct image *image)
{
	if (image->is_named_by_user) {
		struct elf_file *file;
		image_say_damage(image, elf_open(image->path, &file));
		if (file)
			image->runtime_file = image_keep_file(image, file);
		return;
	}
	if (image->build_id.size && text_ends_with(image->path, " (deleted)"))
		image->path =
		    arena_copy(&image->arena, image->path, strlen(image->path) - strlen(" (deleted)"));
	const char *usual_root = image->root, *container = locate_container_root(image);
	image->root = *container ? container : usual_root;
	if (is_plain_data(image) || (*container && try_under_root(image, "")))
		return;
	/* Without an id to check, the host's file of that name is not the container's. */
	bool is_elsewhere = *container && !image->build_id.size;
	image->root = usual_root;
	if (is_elsewhere || !try_under_root(image, ""))
		locate_elsewhere(image);
}

/* The vDSO that the running kernel gave this process. Its section headers come last. */
static struct elf_file *open_own_vdso(void)
{
	unsigned long address = getauxval(AT_SYSINFO_EHDR);
	const ElfW(Ehdr) * header;
	memcpy((void *)&header, &address, sizeof address);
	if (!header)
		return NULL;
	size_t size = header->e_shoff + (size_t)header->e_shnum * header->e_shentsize;
	struct elf_file *file;
	error_free(elf_open_memory("[vdso]", (struct bytes){memcpy(xmalloc(size), header, size), size},
	                           &file));
	return file;
}

void locate_vdso(struct image *image)
{
	if (locate_by_build_id(image) || (*image->root && try_under_root(image, "")))
		return;
	struct elf_file *own = open_own_vdso();
	bool is_same = own && (image->build_id.size ? build_id_equal(&image->build_id, &own->build_id)
	                                            : image->set->is_this_release &&
	                                                  image->identity.is_32_bit != own->is_64_bit);
	if (is_same) {
		take_if_recorded(image, own);
		return;
	}
	elf_close(own);
	locate_elsewhere(image);
}

/* "a-b.ko.xz" is the module "[a_b]". */
static bool is_file_of_module(const char *path, const char *name)
{
	const char *base = path_base_name(path);
	for (name++; *name && *name != ']'; name++, base++)
		if (*name != (*base == '-' ? '_' : *base))
			return false;
	return text_starts_with(base, ".ko");
}

/* A recorder that did not find a module's file names it in brackets. modules.dep lists them all. */
static void find_module_path(struct image *image)
{
	const char *release = image->set->options.kernel_release;
	if (!release)
		return;
	AUTO_FREE char *list_path = xasprintf("%s/lib/modules/%s/modules.dep", image->root, release);
	AUTO(strbuf_free) struct strbuf list = {0};
	error_free(file_read(list_path, 1 << 26, &list));
	strbuf_string(&list);
	for (char *rest = list.size ? list.data : NULL, *line; (line = strsep(&rest, "\n"));) {
		*strchrnul(line, ':') = 0;
		if (is_file_of_module(line, image->short_name)) {
			image->path = arena_printf(&image->arena, "/lib/modules/%s/%s", release, line);
			return;
		}
	}
}

void locate_module(struct image *image)
{
	static const char *const suffixes[] = {"", ".xz", ".zst", ".gz"};
	if (*image->path == '[')
		find_module_path(image);
	for (size_t i = 1; i < ARRAY_COUNT(suffixes); i++)
		if (text_ends_with(image->path, suffixes[i]))
			image->path =
			    arena_copy(&image->arena, image->path, strlen(image->path) - strlen(suffixes[i]));
	for (size_t i = 0; *image->path == '/' && i < ARRAY_COUNT(suffixes); i++)
		if (try_under_root(image, suffixes[i]))
			return;
	locate_elsewhere(image);
}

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

/* Returns NULL if there is no such file, or if it is bad or for another build, which is said. */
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
	AUTO_FREE char *beside = xasprintf("%.*s%s", size, path, name);
	return try_debug_file(image, locate_in_debug_dirs(image, beside), &wanted) ||
	       try_debug_file(image, xasprintf("%s%s", root, beside), &wanted) ||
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
	AUTO_FREE char *suffixed = xasprintf("%s.debug", path);
	return try_debug_file(image, locate_in_debug_dirs(image, suffixed), &wanted) ||
	       try_debug_file(image, locate_in_debug_dirs(image, path), &wanted) ||
	       try_debug_file(image, xasprintf("%s/usr/lib/debug%s", root, suffixed), &wanted) ||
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
	image_take_up_files(image);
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
	if (!file && has_id && text_starts_with(path, DEBUG_FOLDER "/")) {
		AUTO_FREE char *given = locate_in_debug_dirs(image, path + strlen(DEBUG_FOLDER));
		file = open_matching(image, given, &named);
	}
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

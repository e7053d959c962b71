/* Debug information can name any file, so it gets only those that its owner could read anyway. */
#include "image/internal.h"
#include "image/jit_dump.h"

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
static bool is_vouched_for(const path_steps *steps, const char *folder)
{
	path_steps below_root = {.items = steps->items, .count = MAX(steps->count, 1) - 1};
	return lies_under(&below_root, folder);
}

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
		    owner == UNKNOWN_USER && (is_vouched_for(&steps, given_folder) ||
		                              is_vouched_for(&steps, image->set->options.symfs));
		if (owner != 0 && !is_given && !path_steps_admit(&steps, owner))
			return false;
	}
	return true;
}

/*
 * Whether a file is the one that ran, where the recording has no build id for it. The host, the
 * inode and the shape of the mapping can show that; a file's time can only show the opposite.
 */
#include "image/internal.h"
#include "image/mapped_inode.h"

enum fit {
	FIT_NONE,
	FIT_PART, /* as when a program has changed the protection of some of its code */
	FIT_EXACT,
};

/* A loader maps each segment of code, and may first map the room for all the segments. */
static enum fit fit_of_mapping(const struct image_identity *identity, const struct elf_file *file)
{
	uint64_t page = sysconf(_SC_PAGESIZE), offset = identity->code_offset;
	uint64_t end = offset + identity->code_size, lowest = UINT64_MAX, highest = 0;
	for (size_t i = 0; i < file->segment_count; i++) {
		const struct elf_segment *segment = &file->segments[i];
		if (segment->type != PT_LOAD)
			continue;
		lowest = MIN(lowest, segment->address & -page);
		highest = MAX(highest, align_up(segment->address + segment->memory_size, page));
		if (segment->flags & PF_X && offset == (segment->offset & -page) &&
		    end == align_up(segment->offset + segment->file_size, page))
			return FIT_EXACT;
	}
	uint64_t room = highest - MIN(lowest, highest);
	if (!offset && end && end == room)
		return FIT_EXACT;
	return end <= MAX(room, align_up(file->bytes.size, page)) ? FIT_PART : FIT_NONE;
}

static enum inode_match match_inode(const struct image_identity *identity, const char *path)
{
	AUTO(close_fd) int fd = -1;
	error_free(file_open_regular(path, &fd, NULL));
	return mapped_inode_match(fd, identity->inode, identity->inode_generation);
}

/*
 * A copy can keep an old time of modification, so the time of the last change counts. But that also
 * moves when the file is deleted, or when perf links it into its cache.
 */
static bool was_written(const struct image *image, const struct stat *status, bool is_same_inode)
{
	return is_after_mapping(image, status->st_mtim) ||
	       ((!is_same_inode || status->st_nlink == 1) && is_after_mapping(image, status->st_ctim));
}

static const char *doubt_about_program(const struct image *image, const struct elf_file *file)
{
	const struct image_identity *identity = &image->identity;
	enum inode_match inode = match_inode(identity, file->path);
	enum fit fit = fit_of_mapping(identity, file);
	bool names_host = image->set->options.host_name;
	if (inode == INODE_DIFFERS)
		return "it is another file than the one that was mapped";
	if (was_written(image, &file->mapping.status, inode != INODE_UNKNOWN))
		return "it was changed after it was mapped";
	if (fit == FIT_NONE || (inode == INODE_UNKNOWN && fit != FIT_EXACT))
		return "its segments are not those that were mapped";
	if (!names_host && inode == INODE_UNKNOWN)
		return "the recording names neither its host nor this inode";
	return NULL;
}

/* The path of a kernel or a module holds its release. */
static const char *doubt_about_kernel_code(const struct image *image, const struct elf_file *file)
{
	struct stat status;
	if (!image->set->options.host_name)
		return "the recording does not name its host";
	if (stat(file->path, &status) == 0 && was_written(image, &status, false))
		return "it was changed after it was loaded";
	return NULL;
}

const char *doubt_about_file(const struct image *image, const struct elf_file *file)
{
	if (!image->set->is_this_machine)
		return "the recording is from another host";
	return image->identity.kind == IMAGE_FILE ? doubt_about_program(image, file)
	                                          : doubt_about_kernel_code(image, file);
}

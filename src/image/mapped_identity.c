/*
 * A recording that comes through a pipe has no table of build ids and no time of its own. What its
 * mapping records say may still show that a binary is not the one that ran. That is only a warning,
 * since overlay file systems and restored virtual machines can mislead.
 */
#include "image/internal.h"

#include <linux/fs.h>
#include <sys/ioctl.h>
#include <time.h>

/* A linker's new file often gets the inode number of the old one, but never its generation. */
static bool has_other_generation(const char *path, uint32_t recorded)
{
	AUTO(close_fd) int fd = -1;
	union {
		long room;
		uint32_t generation; /* the kernel writes an int, whatever the request's name says */
	} answer = {0};
	error_free(file_open_regular(path, &fd, NULL));
	return recorded && ioctl(fd, FS_IOC_GETVERSION, &answer) == 0 && answer.generation != recorded;
}

static double seconds(struct timespec time)
{
	return (double)time.tv_sec + (double)time.tv_nsec / 1e9;
}

static double now(clockid_t clock)
{
	struct timespec time;
	clock_gettime(clock, &time);
	return seconds(time);
}

/* Records count time from the boot. If that was an earlier one, the mapping is only older. */
static bool was_written_after(const struct stat *status, uint64_t mapped_at)
{
	const double drift = 1.001, slack = 1;
	double today = now(CLOCK_REALTIME), written = seconds(status->st_mtim);
	return mapped_at && written <= today &&
	       written > today - now(CLOCK_MONOTONIC) + (double)mapped_at / 1e9 * drift + slack;
}

void warn_if_not_the_mapped_file(struct image *image, const struct elf_file *file)
{
	const struct image_identity *identity = &image->identity;
	const struct stat *status = &file->mapping.status;
	if (!identity->inode || !status->st_ino)
		return;
	/* overlayfs keeps its own marks in the high bits. */
	bool is_replaced = (uint32_t)status->st_ino != (uint32_t)identity->inode ||
	                   has_other_generation(file->path, identity->inode_generation);
	if (is_replaced || was_written_after(status, identity->mapped_at))
		runtime_say(image_runtime(image), SEVERITY_WARNING,
		            "%s was %s since it ran, and the recording has no build id to check it by, so "
		            "its names may be wrong. Record again, with --buildid-mmap",
		            file->path, is_replaced ? "replaced" : "written");
}

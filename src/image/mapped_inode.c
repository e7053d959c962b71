/* Device numbers are not compared: they change with the boot, and btrfs shows others in stat. */
#include "image/mapped_inode.h"

#include <linux/fs.h>
#include <linux/magic.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/vfs.h>

/* overlayfs keeps the number of a file that it has copied up; the others make numbers up. */
static bool shows_other_inodes(int fd)
{
	const uint32_t fuse_magic = 0x65735546; /* which older <linux/magic.h> lack */
	struct statfs system;
	return fstatfs(fd, &system) == 0 &&
	       (system.f_type == OVERLAYFS_SUPER_MAGIC || system.f_type == MSDOS_SUPER_MAGIC ||
	        (uint32_t)system.f_type == fuse_magic);
}

enum inode_match mapped_inode_match(int fd, uint64_t inode, uint32_t generation)
{
	struct stat status;
	if (!inode || fstat(fd, &status) != 0)
		return INODE_UNKNOWN;
	/* overlayfs keeps its own marks in the high bits. */
	if ((uint32_t)status.st_ino != (uint32_t)inode)
		return shows_other_inodes(fd) ? INODE_UNKNOWN : INODE_DIFFERS;
	union {
		long room;
		uint32_t generation; /* the kernel writes an int, whatever the request's name says */
	} answer = {0};
	if (!generation || ioctl(fd, FS_IOC_GETVERSION, &answer) != 0 || !answer.generation)
		return INODE_SAME_NUMBER;
	/* A linker's new file often gets the inode number of the old one, but never its generation. */
	return answer.generation == generation ? INODE_SAME_GENERATION : INODE_DIFFERS;
}

/*
 * Tells whether a file is the one that ran, where the recording has no build id for it. The host,
 * the inode and the shape of the mapping can show that; a file's time, against the time of day of
 * the mapping, can only show the opposite.
 */
#include "base/clock.h"
#include "image/internal.h"
#include "image/search/mapped_inode.h"

#include <linux/fs.h>
#include <linux/magic.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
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

/* Device numbers are not compared: they change with the boot, and btrfs shows others in stat. */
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

/* No system call reads the events' own clock, but mapping a ring puts a timed record into it. */
static uint64_t read_event_clock(void)
{
	struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
	                               .size = sizeof attr,
	                               .config = PERF_COUNT_SW_DUMMY,
	                               .sample_type = PERF_SAMPLE_TIME,
	                               .exclude_kernel = 1,
	                               .exclude_hv = 1,
	                               .mmap_data = 1,
	                               .sample_id_all = 1};
	AUTO(close_fd) int fd =
	    (int)syscall(SYS_perf_event_open, &attr, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
	size_t page = sysconf(_SC_PAGESIZE);
	uint8_t *ring = mmap(NULL, 2 * page, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);
	if (ring == MAP_FAILED)
		return 0;
	uint16_t size = load_u16(ring + page + offsetof(struct perf_event_header, size), false);
	uint64_t time = size ? load_u64(ring + page + size - sizeof time, false) : 0;
	munmap(ring, 2 * page);
	return time;
}

static void measure_event_clock(void *argument)
{
	struct image_set *set = argument;
	set->event_clock.time = read_event_clock();
	set->event_clock.time_of_day = clock_now(CLOCK_REALTIME);
}

/* The latest time of day that `time` can stand for. Clocks drift by under a thousandth. */
static double latest_time_of_day(struct clock_pair reference, uint64_t time)
{
	double since = (double)time - (double)reference.time;
	return (double)reference.time_of_day + since + MAX(since, -since) / 1000;
}

/*
 * The clocks of events count from the boot. If that was an earlier one, or the machine has slept
 * since, the moment is only longer ago than it seems.
 */
static bool is_after_event_time(struct image_set *set, double moment, uint64_t time)
{
	const struct image_options *options = &set->options;
	if (options->clock_reference.time_of_day)
		return moment > latest_time_of_day(options->clock_reference, time);
	clockid_t clock = options->has_clock ? options->clock : CLOCK_MONOTONIC;
	int64_t uptime = clock_now(clock);
	double latest =
	    latest_time_of_day((struct clock_pair){clock_now(CLOCK_REALTIME), uptime}, time);
	if (options->has_clock)
		return moment > latest;
	/* The events' own clock is near the monotonic one, and takes milliseconds to read. */
	double margin = SECOND + (double)uptime / 1000;
	if (moment < latest - margin)
		return false;
	once_run(&set->event_clock_read, measure_event_clock, set);
	return moment >
	       (set->event_clock.time ? latest_time_of_day(set->event_clock, time) : latest + margin);
}

/* Whether the time of day is known to be after the image was first mapped. */
static bool is_after_mapping(const struct image *image, struct timespec moment)
{
	struct image_set *set = image->set;
	uint64_t time = image->identity.mapped_at ?: set->options.first_sample_time;
	/* A file from a server whose clock is ahead would seem changed for ever. */
	if (nanoseconds(moment) > clock_now(CLOCK_REALTIME))
		return false;
	return (set->options.recorded_at.tv_sec &&
	        nanoseconds(moment) > nanoseconds(set->options.recorded_at)) ||
	       (time && is_after_event_time(set, (double)nanoseconds(moment), time));
}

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

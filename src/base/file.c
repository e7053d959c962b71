#include "base/file.h"

#include "base/alloc.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <poll.h>
#include <stdio.h>
#include <sys/mman.h>

struct error *file_open_regular(const char *path, int *fd, struct stat *status)
{
	struct stat unused;
	status = status ? status : &unused;
	*fd = -1;
	/* Look before opening: to open a device can have effects of its own. */
	if (stat(path, status) != 0)
		return error_errno(errno, "%s", path);
	if (!S_ISREG(status->st_mode))
		return error_new("%s: not a regular file", path);
	*fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
	return *fd < 0 ? error_errno(errno, "%s", path) : NULL;
}

struct error *file_map_range(int fd, const char *path, uint64_t offset, uint64_t size,
                             struct bytes *bytes)
{
	if (size > SIZE_MAX / 2)
		return error_errno(EFBIG, "%s", path);
	if (!size)
		return NULL;
	void *data = mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, (off_t)offset);
	if (data == MAP_FAILED && errno == ENOMEM)
		out_of_memory();
	if (data == MAP_FAILED)
		return error_errno(errno, "%s", path);
	*bytes = (struct bytes){data, size};
	return NULL;
}

struct error *file_map_fd(int fd, const char *path, struct mapped_file *file)
{
	*file = (struct mapped_file){0};
	if (fstat(fd, &file->status) != 0)
		return error_errno(errno, "%s", path);
	return file_map_range(fd, path, 0, file->status.st_size, &file->bytes);
}

struct error *file_map(const char *path, struct mapped_file *file)
{
	AUTO(close_fd) int fd = -1;
	*file = (struct mapped_file){0};
	TRY(file_open_regular(path, &fd, NULL));
	return file_map_fd(fd, path, file);
}

void file_unmap(struct mapped_file *file)
{
	if (file->bytes.size)
		munmap((void *)file->bytes.data, file->bytes.size);
	*file = (struct mapped_file){0};
}

bool starts_with_zeros(struct bytes bytes)
{
	static const uint8_t zeros[256];
	return bytes.size && !memcmp(bytes.data, zeros, MIN(bytes.size, sizeof zeros));
}

struct error *file_check_unchanged(const char *path, const struct stat *then, bool may_grow)
{
	struct stat now;
	if (!S_ISREG(then->st_mode) || stat(path, &now) != 0 || now.st_ino != then->st_ino ||
	    now.st_dev != then->st_dev || (may_grow && now.st_size > then->st_size))
		return NULL;
	if (now.st_size == then->st_size && now.st_mtim.tv_sec == then->st_mtim.tv_sec &&
	    now.st_mtim.tv_nsec == then->st_mtim.tv_nsec)
		return NULL;
	return error_new("%s was changed while it was being read, so what was shown may be wrong",
	                 path);
}

void file_release_pages(struct bytes range)
{
	uintptr_t page_mask = ~((uintptr_t)sysconf(_SC_PAGESIZE) - 1);
	uintptr_t start = (uintptr_t)range.data & page_mask;
	uintptr_t end = ((uintptr_t)range.data + range.size) & page_mask;
	if (start < end)
		madvise((void *)start, end - start, MADV_DONTNEED);
}

struct error *file_read_through(const char *path, size_t limit, struct strbuf *content,
                                void (*drain)(void *context, size_t added), void *context)
{
	AUTO(close_fd) int fd = -1;
	struct stat status = {0};
	TRY(file_open_regular(path, &fd, &status));
	for (uint64_t size = status.st_size, done = 0; size <= limit; size = done) {
		size_t piece = done || drain ? 1 << 16 : MAX(size + 1, 4096);
		ssize_t got = read(fd, strbuf_extend(content, piece), piece);
		content->size -= piece - MAX(got, 0);
		if (got == 0)
			return NULL;
		if (got < 0 && errno != EINTR)
			return error_errno(errno, "%s", path);
		done += MAX(got, 0);
		if (drain && got > 0)
			drain(context, got);
	}
	return error_new("%s: larger than the limit of %zu bytes", path, limit);
}

struct error *file_read(const char *path, size_t limit, struct strbuf *content)
{
	return file_read_through(path, limit, content, NULL, NULL);
}

struct error *write_with_timeout(int fd, const char *name, struct bytes bytes,
                                 struct write_timeout timeout)
{
	const int stall_milliseconds = 2000;
	for (size_t done = 0; done < bytes.size;) {
		ssize_t written = write(fd, bytes.data + done, bytes.size - done);
		if (written < 0 && errno != EINTR && errno != EAGAIN)
			return error_errno(errno, "cannot write to %s", name);
		if (written < 0 &&
		    !poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, stall_milliseconds) &&
		    timeout.has_expired && timeout.has_expired(timeout.context))
			return error_new("cannot write to %s: its reader has stopped reading", name);
		done += MAX(written, 0);
	}
	return NULL;
}

struct error *write_all(int fd, const char *name, const void *data, size_t size)
{
	return write_with_timeout(fd, name, (struct bytes){data, size}, (struct write_timeout){0});
}

struct error *file_open_temporary(int *fd)
{
	const char *chosen = getenv("TMPDIR"), *folder = chosen && *chosen ? chosen : "/var/tmp";
	AUTO_FREE char *path = xasprintf("%s/hotlens-XXXXXX", folder);
	*fd = mkostemp(path, O_CLOEXEC);
	/* A container's root is often read-only. */
	if (*fd < 0 && folder != chosen && (*fd = memfd_create("hotlens", MFD_CLOEXEC)) >= 0)
		return NULL;
	if (*fd < 0)
		return error_errno(errno, "cannot make a temporary file in %s (see TMPDIR)", folder);
	unlink(path);
	return NULL;
}

/* Takes the first temporary name that `claim` can have. */
static struct error *name_pending(struct pending_file *file, const char *path,
                                  bool (*claim)(struct pending_file *, const char *name, mode_t),
                                  mode_t mode)
{
	for (unsigned attempt = 0;; attempt++) {
		char *name = xasprintf("%s.tmp%d.%u", path, (int)getpid(), attempt);
		if (claim(file, name, mode)) {
			file->temporary_path = name;
			return NULL;
		}
		int reason = errno;
		free(name);
		if (reason != EEXIST)
			return error_errno(reason, "cannot create %s", path);
	}
}

static bool create_as(struct pending_file *file, const char *name, mode_t mode)
{
	return (file->fd = open(name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, mode)) >= 0;
}

static bool link_as(struct pending_file *file, const char *name, mode_t mode)
{
	(void)mode;
	AUTO_FREE char *unnamed = xasprintf("/proc/self/fd/%d", file->fd);
	return linkat(AT_FDCWD, unnamed, AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
}

struct error *pending_file_open_named(struct pending_file *file, const char *path, mode_t mode)
{
	*file = (struct pending_file){0};
	TRY(name_pending(file, path, create_as, mode));
	file->path = xstrdup(path);
	return NULL;
}

struct error *pending_file_open(struct pending_file *file, const char *path, mode_t mode)
{
	AUTO_FREE char *folder = xstrdup(path);
	int fd = access("/proc/self/fd", F_OK) == 0
	             ? open(dirname(folder), O_TMPFILE | O_RDWR | O_CLOEXEC, mode)
	             : -1;
	if (fd < 0)
		return pending_file_open_named(file, path, mode);
	*file = (struct pending_file){.fd = fd, .path = xstrdup(path)};
	return NULL;
}

struct error *pending_file_commit(struct pending_file *file)
{
	if (!file->temporary_path)
		TRY(name_pending(file, file->path, link_as, 0));
	if (rename(file->temporary_path, file->path) != 0)
		return error_errno(errno, "cannot create %s", file->path);
	free(file->temporary_path);
	file->temporary_path = NULL;
	return NULL;
}

struct error *pending_file_commit_keeping_old(struct pending_file *file)
{
	AUTO_FREE char *old = xasprintf("%s.old", file->path);
	struct stat status;
	if (stat(file->path, &status) == 0 && status.st_size && rename(file->path, old) != 0)
		return error_errno(errno, "cannot rename %s to %s", file->path, old);
	return pending_file_commit(file);
}

void pending_file_close(struct pending_file *file)
{
	if (!file->path)
		return;
	if (file->temporary_path)
		unlink(file->temporary_path);
	close(file->fd);
	free(file->temporary_path);
	free(file->path);
	*file = (struct pending_file){0};
}

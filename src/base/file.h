/* Reading files that may be anything, and writing files so that no half-written one is seen. */
#pragma once

#include "base/error.h"
#include "base/strbuf.h"

#include <sys/stat.h>
#include <unistd.h>

static inline void close_fd(int *fd)
{
	if (*fd >= 0)
		close(*fd);
	*fd = -1;
}

/* Refuses FIFOs, devices and folders without blocking on them. `status` may be NULL. */
struct error *file_open_regular(const char *path, int *fd, struct stat *status) MUST_CHECK;

struct mapped_file {
	struct bytes bytes;
	struct stat status;
};

/* A lack of address space is a failed allocation, so that nobody takes it for a missing file. */
struct error *file_map(const char *path, struct mapped_file *file) MUST_CHECK;
struct error *file_map_fd(int fd, const char *path, struct mapped_file *file) MUST_CHECK;
struct error *file_map_range(int fd, const char *path, uint64_t offset, uint64_t size,
                             struct bytes *bytes) MUST_CHECK;
void file_unmap(struct mapped_file *file);

/* Many tools give a copy its whole size first, so one that was stopped ends in zeros. */
#define HALF_COPIED "zeros, as a file does that was only partly copied"

/* Tells whether there are bytes, and up to 256 of the first are all 0. */
bool starts_with_zeros(struct bytes bytes);

/*
 * An error if the mapped file was written to, so that what was read may be a mixture. One that was
 * only replaced under its name is unharmed. With `may_grow`, a longer one is taken to be appended
 * to.
 */
struct error *file_check_unchanged(const char *path, const struct stat *then, bool may_grow)
    MUST_CHECK;

/* Gives back the memory of a mapped range that was read; it is read again if touched. */
void file_release_pages(struct bytes range);

/* Appends a regular file, also one in /proc or /sys. More than `limit` bytes is an error. */
struct error *file_read(const char *path, size_t limit, struct strbuf *content) MUST_CHECK;

/* Reads as file_read does, but `drain` may take text out after each piece to bound the memory. */
struct error *file_read_through(const char *path, size_t limit, struct strbuf *content,
                                void (*drain)(void *context, size_t added), void *context)
    MUST_CHECK;

struct error *write_all(int fd, const char *name, const void *data, size_t size) MUST_CHECK;

/* A writer asks this whenever a non-blocking descriptor has taken nothing for two seconds. */
struct write_timeout {
	bool (*has_expired)(const void *context); /* NULL waits for ever */
	const void *context;
};

struct error *write_with_timeout(int fd, const char *name, struct bytes bytes,
                                 struct write_timeout timeout) MUST_CHECK;

/* An unlinked file in $TMPDIR, or in /var/tmp since /tmp is often memory. */
struct error *file_open_temporary(int *fd) MUST_CHECK;

/* A file that takes its name only when it is whole. */
struct pending_file {
	int fd;
	char *path, *temporary_path;
};

/* The file has no name yet, where the file system allows, so a signal leaves nothing behind. */
struct error *pending_file_open(struct pending_file *file, const char *path, mode_t mode)
    MUST_CHECK;
struct error *pending_file_open_named(struct pending_file *file, const char *path, mode_t mode)
    MUST_CHECK;
struct error *pending_file_commit(struct pending_file *file) MUST_CHECK;

/* Commits the file. An earlier one of that name that is not empty becomes NAME.old. */
struct error *pending_file_commit_keeping_old(struct pending_file *file) MUST_CHECK;

/* Removes the file unless it was committed. Safe on a zeroed one. */
void pending_file_close(struct pending_file *file);

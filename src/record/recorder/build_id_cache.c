#include "record/recorder/build_id_cache.h"

#include "base/alloc.h"
#include "base/file.h"

#include <errno.h>
#include <linux/fs.h>
#include <sys/ioctl.h>
#include <sys/sendfile.h>

static char *link_path(const struct cache_entry *entry)
{
	struct build_id_text hex = build_id_format(&entry->build_id);
	return xasprintf("%s/.build-id/%.2s/%s", entry->folder, hex.text, hex.text + 2);
}

char *cache_entry_path(const struct cache_entry *entry)
{
	AUTO_FREE char *link = link_path(entry);
	return xasprintf("%s/%s", link, entry->file);
}

bool cache_has(const struct cache_entry *entry, off_t size)
{
	AUTO_FREE char *path = cache_entry_path(entry);
	struct stat status;
	return stat(path, &status) == 0 && status.st_size >= size;
}

/* The names tell what ran, which is as private as the recording. A failure shows later. */
static void make_parents(char *path)
{
	for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
		*slash = 0;
		mkdir(path, 0700);
	}
}

static char *entry_folder(const struct cache_entry *entry, const char *root)
{
	return xasprintf("%s/%s/%s", root, entry->name + (entry->name[0] == '/'),
	                 build_id_format(&entry->build_id).text);
}

static struct error *begin(const struct cache_entry *entry, mode_t mode, struct pending_file *file)
{
	AUTO_FREE char *folder = entry_folder(entry, entry->folder);
	AUTO_FREE char *path = xasprintf("%s/%s", folder, entry->file);
	make_parents(path);
	return pending_file_open(file, path, mode);
}

static struct error *commit(const struct cache_entry *entry, struct pending_file *file)
{
	TRY(pending_file_commit(file));
	AUTO_FREE char *link = link_path(entry);
	AUTO_FREE char *target = entry_folder(entry, "../..");
	make_parents(link);
	unlink(link);
	if (symlink(target, link) != 0 && errno != EEXIST)
		return error_errno(errno, "cannot create %s", link);
	return NULL;
}

/* A copy and not a hard link, which writing over the original would change. */
struct error *cache_add_file(const struct cache_entry *entry, int fd)
{
	struct stat status;
	if (fstat(fd, &status) != 0)
		return error_errno(errno, "%s", entry->name);
	if (cache_has(entry, status.st_size))
		return NULL;
	AUTO(pending_file_close) struct pending_file file = {0};
	TRY(begin(entry, (status.st_mode & 0700) | 0600, &file));
	for (off_t done = ioctl(file.fd, FICLONE, fd) == 0 ? status.st_size : 0;
	     done < status.st_size;) {
		ssize_t copied = sendfile(file.fd, fd, &done, status.st_size - done);
		if (copied <= 0)
			return error_errno(copied ? errno : ENODATA, "cannot copy %s to %s", entry->name,
			                   file.path);
	}
	return commit(entry, &file);
}

struct error *cache_add_bytes(const struct cache_entry *entry, struct bytes content)
{
	if (cache_has(entry, 1))
		return NULL;
	AUTO(pending_file_close) struct pending_file file = {0};
	TRY(begin(entry, 0600, &file));
	TRY(write_all(file.fd, file.path, content.data, content.size));
	return commit(entry, &file);
}

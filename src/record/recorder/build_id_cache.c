#include "record/recorder/build_id_cache.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"

#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <linux/fs.h>
#include <stdio.h>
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
struct error *cache_replace_file(const struct cache_entry *entry, int fd)
{
	struct stat status;
	if (fstat(fd, &status) != 0)
		return error_errno(errno, "%s", entry->name);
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

struct error *cache_add_file(const struct cache_entry *entry, int fd)
{
	struct stat status;
	return fstat(fd, &status) == 0 && cache_has(entry, status.st_size)
	           ? NULL
	           : cache_replace_file(entry, fd);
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

static bool parse_build_id(const char *hex, struct build_id *id)
{
	size_t length = strlen(hex);
	*id = (struct build_id){0};
	if (!length || length % 2 || length > 2 * (size_t)BUILD_ID_MAX ||
	    strspn(hex, "0123456789abcdef") != length)
		return false;
	for (; *hex; hex += 2)
		id->bytes[id->size++] = strtoul((char[]){hex[0], hex[1], 0}, NULL, 16);
	return true;
}

/* Reads the name and build id from a link. One that could lead out of the cache is no entry. */
static bool read_link(const char *link, struct arena *arena, struct cache_entry *entry)
{
	char target[PATH_MAX] = {0};
	if (readlink(link, target, sizeof target - 1) < 0 || !text_starts_with(target, "../../"))
		return false;
	char *name = target + strlen("../.."), *id = strrchr(name, '/');
	if (id == name || strstr(name, "/../") || !parse_build_id(id + 1, &entry->build_id))
		return false;
	*id = 0;
	entry->name = arena_strdup(arena, name + (name[1] == '[' || name[1] == '/'));
	return true;
}

cache_entries cache_list(const char *folder, struct arena *arena)
{
	AUTO(strbuf_free) struct strbuf pattern = {0};
	for (const char *at = folder; *at; at++)
		strbuf_printf(&pattern, "%s%c", strchr("*?[\\", *at) ? "\\" : "", *at);
	strbuf_puts(&pattern, "/.build-id/*/*");
	glob_t links = {0};
	glob(strbuf_string(&pattern), 0, NULL, &links);
	cache_entries entries = {0};
	for (size_t i = 0; i < links.gl_pathc; i++) {
		struct cache_entry entry = {.folder = folder};
		if (read_link(links.gl_pathv[i], arena, &entry))
			vec_push(&entries, entry);
	}
	globfree(&links);
	return entries;
}

const char *cache_name_of(const struct cache_entry *entry, struct arena *arena)
{
	AUTO_FREE char *link = link_path(entry);
	struct cache_entry stored;
	return read_link(link, arena, &stored) ? stored.name : NULL;
}

struct error *cache_remove(const struct cache_entry *entry)
{
	static const char *const files[] = {"elf", "debug", "vdso", "kallsyms", "probes"};
	AUTO(arena_free) struct arena arena = {0};
	AUTO_FREE char *link = link_path(entry);
	struct cache_entry stored = *entry;
	stored.name = cache_name_of(entry, &arena);
	if (!stored.name)
		return NULL;
	AUTO_FREE char *folder = entry_folder(&stored, stored.folder);
	for (size_t i = 0; i < ARRAY_COUNT(files); i++)
		unlink(arena_printf(&arena, "%s/%s", folder, files[i]));
	/* In the cache of an old perf, that is the binary itself. */
	if (remove(folder) != 0 && errno != ENOENT)
		return error_errno(errno, "cannot remove %s", folder);
	return unlink(link) == 0 ? NULL : error_errno(errno, "cannot remove %s", link);
}

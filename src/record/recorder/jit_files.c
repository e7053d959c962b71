#include "record/recorder/jit_files.h"

#include "base/clock.h"
#include "base/file.h"
#include "base/proc.h"
#include "image/jit/jit.h"
#include "record/recorder/binaries.h"
#include "record/recorder/build_id_cache.h"
#include "record/target.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>

enum {
	MOST_OPEN = 256, /* descriptors */
	LARGEST_FILE_GIB = 2,
};

/* This is a process that has JIT code and a file system of its own. A closed descriptor is -1. */
struct jit_container {
	int32_t pid, inner_pid;
	int64_t started;
	int tmp; /* a folder that is open outlives the mount namespace */
	int map, dump;
};

static void release(struct jit_files *files, int *fd)
{
	files->open_count -= *fd >= 0;
	close_fd(fd);
}

/* Puts the descriptor in `held`, unless it is -1. */
static void hold(struct jit_files *files, int *held, int fd)
{
	if (fd < 0)
		return;
	release(files, held);
	*held = fd;
	if (++files->open_count <= MOST_OPEN)
		return;
	release(files, held);
	runtime_say(files->host->runtime, SEVERITY_WARNING,
	            "so many processes in containers have JIT code that not all their names are kept");
}

/*
 * Opens a regular file below a folder. A container chooses its links, and they could lead out of
 * it, so none is followed; the paths in mapping records have none.
 */
static int open_below(int folder, const char *path)
{
	AUTO_FREE char *copy = xstrdup(path);
	AUTO(close_fd) int fd = fcntl(folder, F_DUPFD_CLOEXEC, 0);
	for (char *rest = copy, *name; fd >= 0 && (name = strsep(&rest, "/"));) {
		int next = openat(fd, *name ? name : ".", O_PATH | O_NOFOLLOW | O_CLOEXEC);
		close(fd);
		fd = next;
	}
	struct stat status;
	if (fd < 0 || fstat(fd, &status) != 0 || !S_ISREG(status.st_mode))
		return -1;
	AUTO_FREE char *again = xasprintf("/proc/self/fd/%d", fd);
	return open(again, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

/* Returns the process's root folder, or -1 if it is gone or shares our file system. */
static int open_root(const struct jit_files *files, int32_t pid)
{
	int folder = process_folder(files->host, pid);
	AUTO_FREE char *root = xasprintf("/proc/%d/root", folder);
	return proc_has_own_mounts(folder) ? open(root, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
}

static struct jit_container *find(struct jit_files *files, int32_t pid)
{
	uint32_t row = key_table_find(&files->seen, &(uint64_t){(uint32_t)pid});
	uint64_t number = row == NO_ID ? 0 : *key_table_values(&files->seen, row);
	return number ? &files->processes.items[number - 1] : NULL;
}

/* A process that has already ended likely had its parent's root and kind of pid. */
static void watch(struct jit_files *files, int32_t pid, int32_t parent)
{
	if (!files->seen.count)
		files->seen = KEY_TABLE(1, 1);
	size_t known = files->seen.count;
	uint64_t *number = key_table_at(&files->seen, &(uint64_t){(uint32_t)pid});
	if (files->seen.count == known)
		return;
	int folder = process_folder(files->host, pid);
	struct jit_container process = {
	    pid, proc_innermost_pid(folder), proc_start_time(folder), .tmp = -1, .map = -1, .dump = -1};
	AUTO(close_fd) int root = open_root(files, pid);
	if (root < 0 && parent)
		root = open_root(files, parent);
	if (root < 0)
		return;
	hold(files, &process.tmp, openat(root, "tmp", O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC));
	vec_push(&files->processes, process);
	*number = files->processes.count;
}

void jit_files_note_mapping(struct jit_files *files, const struct mmap_record *mapping,
                            int32_t parent)
{
	bool is_dump = is_jit_dump_path(mapping->path);
	if (!files->is_wanted ||
	    (!is_dump && !is_anonymous_path(mapping->path) && !is_memfd_path(mapping->path)))
		return;
	watch(files, mapping->pid, parent);
	struct jit_container *process = find(files, mapping->pid);
	if (!is_dump || !process || process->dump >= 0)
		return;
	AUTO(close_fd) int root = open_root(files, mapping->pid);
	if (root < 0 && parent)
		root = open_root(files, parent);
	hold(files, &process->dump, open_below(root, mapping->path));
}

void jit_files_note_fork(struct jit_files *files, const struct task_record *task)
{
	if (task->pid != task->parent_pid && find(files, task->parent_pid))
		watch(files, task->pid, 0);
}

void jit_files_look(struct jit_files *files)
{
	vec_each (process, &files->processes) {
		if (process->tmp < 0)
			continue;
		/* A JVM writes its map as it exits, so the last look comes after that. */
		bool has_ended = kill(process->pid, 0) != 0 && errno == ESRCH;
		AUTO_FREE char *name = xasprintf("perf-%d.map", process->inner_pid);
		hold(files, &process->map, open_below(process->tmp, name));
		if (has_ended)
			release(files, &process->tmp);
	}
}

static struct error *store(const struct jit_container *process, int fd, const char *name,
                           const char *cache_folder, struct writer *writer)
{
	struct stat status;
	/* A container that starts again has the same pids, and may find their old files. */
	if (fd < 0 || fstat(fd, &status) != 0 || !status.st_size ||
	    nanoseconds(status.st_mtim) + 2 * SECOND < process->started)
		return NULL;
	if (status.st_size >> 30 >= LARGEST_FILE_GIB)
		return error_new("it is past the limit of %d GiB", LARGEST_FILE_GIB);
	uint64_t id[] = {hash_words((uint64_t[]){status.st_dev, status.st_ino, process->pid}, 3),
	                 nanoseconds(status.st_mtim), status.st_size};
	struct cache_entry entry = {cache_folder, name, KEPT_JIT_FILE,
	                            build_id_from((struct bytes){(uint8_t *)id, BUILD_ID_MAX})};
	TRY(cache_add_file(&entry, fd));
	writer_list_binary(writer, &(struct listed_binary){.path = name,
	                                                   .build_id = entry.build_id,
	                                                   .pid = KERNEL_PID,
	                                                   .mode = MODE_USER});
	return NULL;
}

void jit_files_store(struct jit_files *files, const char *cache_folder, struct writer *writer)
{
	const struct strbuf *list = &writer->features[FEATURE_BUILD_ID].bytes;
	size_t listed = list->size;
	jit_files_look(files);
	vec_each (process, &files->processes) {
		if (!cache_folder) {
			if (process->map >= 0 || process->dump >= 0)
				runtime_say(files->host->runtime, SEVERITY_WARNING,
				            "the names of JIT code in a container go when it ends; only the "
				            "build-id cache keeps them (record without -N and -B)");
			continue;
		}
		AUTO_FREE char *map = xasprintf(KEPT_MAP_NAME, process->pid);
		AUTO_FREE char *dump = xasprintf(KEPT_DUMP_NAME, process->pid);
		runtime_say_error(files->host->runtime, SEVERITY_WARNING,
		                  error_wrap(store(process, process->map, map, cache_folder, writer),
		                             "the perf map of process %d is not kept", process->pid));
		runtime_say_error(files->host->runtime, SEVERITY_WARNING,
		                  error_wrap(store(process, process->dump, dump, cache_folder, writer),
		                             "the jitdump of process %d is not kept", process->pid));
	}
	/* A stream's list went out at its start, but further entries may come anywhere. */
	if (writer->options.pipe && list->size > listed)
		runtime_say_error(
		    files->host->runtime, SEVERITY_WARNING,
		    writer_add_plain(
		        writer, (struct bytes){(const uint8_t *)list->data + listed, list->size - listed}));
}

void jit_files_free(struct jit_files *files)
{
	vec_each (process, &files->processes) {
		close_fd(&process->tmp);
		close_fd(&process->map);
		close_fd(&process->dump);
	}
	vec_free(&files->processes);
	key_table_free(&files->seen);
}

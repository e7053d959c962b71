#include "base/output_file.h"

#include "base/alloc.h"
#include "base/file_kind.h"
#include "base/text.h"

#include <errno.h>
#include <fcntl.h>

/* The files of a recording that is a folder have no header but that of its file "data". */
static bool is_part_of_recording(const char *path)
{
	AUTO_FREE char *real = realpath(path, NULL);
	if (!real)
		return false;
	const char *part = strstr(real, "/kcore_dir/"), *name = path_base_name(real);
	uint64_t number;
	if (text_starts_with(name, "data.") && text_to_u64(name + strlen("data."), 10, &number))
		part = name - 1;
	AUTO_FREE char *header = part ? xasprintf("%.*s/data", (int)(part - real), real) : NULL;
	return header && file_kind_of(header) == FILE_KIND_RECORDING;
}

/* Why the file must stay, or NULL. */
static const char *reason_to_keep(const struct output_file *file, const char *path)
{
	struct stat status;
	if (stat(path, &status) != 0 || !S_ISREG(status.st_mode))
		return NULL;
	if (inputs_include(file->inputs, &status))
		return "is the input";
	if (status.st_size && faccessat(AT_FDCWD, path, R_OK, AT_EACCESS) != 0)
		return "cannot be read, so it may be a recording";
	switch (file_kind_of(path)) {
	case FILE_KIND_RECORDING:
		return "is a recording";
	case FILE_KIND_BUNDLE:
		return file->is_bundle ? NULL : "is a bundle";
	case FILE_KIND_PROGRAM:
		return "is a program";
	default:
		return is_part_of_recording(path) ? "is part of a recording" : NULL;
	}
}

static struct error *check_replaceable(const struct output_file *file, const char *path)
{
	const char *reason = reason_to_keep(file, path);
	if (reason)
		return error_new("%s %s; name another file for the output", file->own.name, reason);
	if (file_kind_of(path) != FILE_KIND_BUNDLE)
		return NULL;
	AUTO_FREE char *old = xasprintf("%s.old", path);
	reason = reason_to_keep(file, old);
	return reason ? error_new("%s cannot be kept as %s, which %s; name another file for the output",
	                          file->own.name, old, reason)
	              : NULL;
}

static struct error *open_in_place(struct output_file *file, int flags)
{
	file->own.fd = open(file->own.name, O_WRONLY | O_CLOEXEC | O_NOCTTY | flags, 0666);
	file->is_direct = file->own.fd >= 0;
	return file->is_direct ? NULL : error_errno(errno, "cannot write to %s", file->own.name);
}

static struct error *begin(struct output_file *file, struct inputs *inputs, const char *path)
{
	file->inputs = inputs;
	file->own.name = path;
	file->output = &file->own;
	return *path ? check_replaceable(file, path) : error_new("--output: the name is empty");
}

struct error *output_file_open(struct output_file *file, struct inputs *inputs, const char *path,
                               struct output *standard)
{
	file->output = standard;
	if (standard && (!path || text_equal(path, "-")))
		return NULL;
	TRY(begin(file, inputs, path));
	struct stat status, of_standard;
	bool exists = stat(path, &status) == 0;
	/* /dev/stdout may lead to a pipe, or to a file that the shell is appending to. */
	if (exists && standard && fstat(STDOUT_FILENO, &of_standard) == 0 &&
	    is_same_inode(&of_standard, &status)) {
		file->output = standard;
		return NULL;
	}
	if (exists && !S_ISREG(status.st_mode))
		return open_in_place(file, 0);
	/* A link that the kernel will not follow, as another user's in /tmp, is itself replaced. */
	AUTO_FREE char *behind_links = exists ? realpath(path, NULL) : NULL;
	TRY(pending_file_open(&file->pending, behind_links ?: path, 0600));
	file->own.fd = file->pending.fd;
	return NULL;
}

struct error *output_file_open_log(struct output_file *file, struct inputs *inputs,
                                   const char *path, bool appends)
{
	TRY(begin(file, inputs, path));
	return open_in_place(file, O_CREAT | (appends ? O_APPEND : O_TRUNC));
}

/* A folder that is above both an input and the output guards them alike. */
static struct readers allowed_readers(const struct output_file *file, mode_t *mode)
{
	const char *path = file->pending.path;
	AUTO_FREE char *folder = path_folder(path);
	struct stat status = {0};
	stat(folder, &status);
	AUTO_VEC path_steps above = path_steps_of(folder, &status);
	struct readers readers = inputs_readers(file->inputs, &above);
	if (stat(path, &status) != 0)
		return readers;
	AUTO_VEC path_steps replaced = path_steps_of(path, &status);
	readers_narrow(&readers, replaced.count ? replaced.items : &(struct path_step){0});
	*mode &= status.st_mode | 0600;
	return readers;
}

static struct error *open_to_readers(const struct output_file *file)
{
	int fd = file->pending.fd;
	mode_t mask = umask(0077), mode = 0666 & ~mask;
	umask(mask);
	struct readers readers = allowed_readers(file, &mode);
	if (readers.kind == READERS_GROUP && !file_has_access_list(fd) &&
	    fchown(fd, (uid_t)-1, readers.group) == 0)
		mode &= 0660;
	else if (readers.kind != READERS_ALL)
		mode &= 0600;
	/* Some file systems, such as FAT, have no modes. */
	if (fchmod(fd, mode) != 0 && errno != EPERM && errno != EOPNOTSUPP)
		return error_errno(errno, "%s", file->own.name);
	return NULL;
}

struct error *output_file_commit(struct output_file *file)
{
	const char *path = file->pending.path;
	if (!path)
		return NULL;
	/* Sources and symbols were found only after the file was opened. */
	TRY(check_replaceable(file, path));
	TRY(open_to_readers(file));
	return file_kind_of(path) == FILE_KIND_BUNDLE ? pending_file_commit_keeping_old(&file->pending)
	                                              : pending_file_commit(&file->pending);
}

void output_file_close(struct output_file *file)
{
	if (file->is_direct)
		close(file->own.fd);
	pending_file_close(&file->pending);
	*file = (struct output_file){0};
}

#include "cli/output_file.h"

#include "base/text.h"
#include "cli/file_kind.h"

#include <errno.h>
#include <fcntl.h>

static bool is_same_file(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

static struct error *check_replaceable(const char *path, const struct stat *status,
                                       const char *const *inputs, size_t input_count)
{
	for (size_t i = 0; i < input_count; i++) {
		struct stat input;
		if (stat(inputs[i], &input) == 0 && is_same_file(&input, status))
			return error_new("--output: %s is the input; name another file", path);
	}
	enum file_kind kind = file_kind_of(path);
	if (kind == FILE_KIND_RECORDING || kind == FILE_KIND_PROGRAM)
		return error_new("--output: %s is a %s; name another file", path,
		                 kind == FILE_KIND_PROGRAM ? "program" : "recording");
	return NULL;
}

struct error *output_file_open(struct output_file *file, const struct invocation *invocation,
                               const char *path, const char *const *inputs, size_t input_count)
{
	*file = (struct output_file){.output = invocation->output, .own.name = path};
	if (!path || text_equal(path, "-"))
		return NULL;
	if (!*path)
		return error_new("--output: the name is empty");
	struct stat status, standard;
	bool exists = stat(path, &status) == 0;
	if (exists && S_ISREG(status.st_mode))
		TRY(check_replaceable(path, &status, inputs, input_count));
	/* /dev/stdout may lead to a pipe, or to a file that the shell is appending to. */
	if (exists && fstat(STDOUT_FILENO, &standard) == 0 && is_same_file(&standard, &status))
		return NULL;
	file->output = &file->own;
	if (exists && !S_ISREG(status.st_mode)) {
		file->own.fd = open(path, O_WRONLY | O_CLOEXEC);
		file->is_direct = file->own.fd >= 0;
		return file->is_direct ? NULL : error_errno(errno, "cannot write to %s", path);
	}
	AUTO_FREE char *behind_links = realpath(path, NULL);
	TRY(pending_file_open(&file->pending, behind_links ?: path, 0666));
	file->own.fd = file->pending.fd;
	return NULL;
}

struct error *output_file_commit(struct output_file *file)
{
	return file->pending.path ? pending_file_commit(&file->pending) : NULL;
}

void output_file_close(struct output_file *file)
{
	if (file->is_direct)
		close(file->own.fd);
	pending_file_close(&file->pending);
	*file = (struct output_file){0};
}

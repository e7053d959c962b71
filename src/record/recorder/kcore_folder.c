#include "record/recorder/kcore_folder.h"

#include "image/kernel/kallsyms.h"
#include "image/kernel/kcore.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

enum {
	LIST_LIMIT = 256 << 20,
	/* kallsyms gives no sizes, so this much is taken after each function's start. */
	LONGEST_FUNCTION = 64 << 10,
};

static struct error *open_member(const char *folder, const char *name, struct pending_file *file)
{
	AUTO_FREE char *path = xasprintf("%s/kcore_dir/%s", folder, name);
	return pending_file_open(file, path, 0600);
}

static struct error *write_member(const char *folder, const char *name, const struct strbuf *text)
{
	AUTO(pending_file_close) struct pending_file file = {0};
	TRY(open_member(folder, name, &file));
	TRY(write_all(file.fd, file.path, text->data, text->size));
	return pending_file_commit(&file);
}

static void add_code_ranges(const kallsym_vec *symbols, kcore_ranges *ranges)
{
	vec_each (symbol, symbols)
		if (kallsym_is_code(symbol) && symbol->address < UINT64_MAX - LONGEST_FUNCTION)
			vec_push(ranges,
			         (struct kcore_range){symbol->address, symbol->address + LONGEST_FUNCTION});
}

static struct error *copy_code(const char *folder, struct kcore *memory)
{
	AUTO(strbuf_free) struct strbuf modules = {0}, text = {0};
	/* A kernel without modules has no such list, but perf wants the file. */
	error_free(file_read("/proc/modules", LIST_LIMIT, &modules));
	TRY(write_member(folder, "modules", &modules));
	TRY(file_read("/proc/kallsyms", LIST_LIMIT, &text));
	TRY(write_member(folder, "kallsyms", &text));
	AUTO(kallsyms_free) struct kallsyms symbols = {0};
	struct strbuf taken = text;
	text = (struct strbuf){0};
	TRY(kallsyms_parse(&symbols, "/proc/kallsyms", taken));
	AUTO_VEC kcore_ranges ranges = {0};
	add_code_ranges(&symbols.kernel, &ranges);
	vec_each (module, &symbols.modules)
		add_code_ranges(&module->symbols, &ranges);
	if (!ranges.count)
		return error_new("/proc/kallsyms hides the kernel's addresses from this user");
	AUTO(pending_file_close) struct pending_file file = {0};
	TRY(open_member(folder, "kcore", &file));
	TRY(kcore_copy(memory, &ranges, file.fd, file.path));
	return pending_file_commit(&file);
}

static struct error *make_folders(struct kcore_folder *folder, const char *path)
{
	AUTO_FREE char *pattern = xasprintf("%s.XXXXXX", path);
	if (!mkdtemp(pattern))
		return error_errno(errno, "cannot create %s", path);
	folder->temporary_path = xstrdup(pattern);
	AUTO_FREE char *inner = xasprintf("%s/kcore_dir", pattern);
	return mkdir(inner, 0700) == 0 ? NULL : error_errno(errno, "cannot create %s", inner);
}

struct error *kcore_folder_open(struct kcore_folder *folder, const char *path)
{
	struct kcore *memory;
	TRY(error_wrap(kcore_open("/proc/kcore", &memory),
	               "--kcore needs root, and a kernel that shows its memory"));
	struct error *error = make_folders(folder, path) ?: copy_code(folder->temporary_path, memory);
	kcore_close(memory);
	return error;
}

struct error *kcore_folder_commit(struct kcore_folder *folder, const char *path)
{
	if (rename(folder->temporary_path, path) != 0)
		return error_errno(errno, "cannot create %s", path);
	free(folder->temporary_path);
	folder->temporary_path = NULL;
	return NULL;
}

/* It follows no link, and a folder that holds anything else stays. */
static void remove_folder(const char *path)
{
	int flags = O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC;
	AUTO(close_fd) int outer = open(path, flags);
	AUTO(close_fd) int inner = outer < 0 ? -1 : openat(outer, "kcore_dir", flags);
	if (inner < 0) {
		rmdir(path);
		return;
	}
	unlinkat(inner, "kcore", 0);
	unlinkat(inner, "kallsyms", 0);
	unlinkat(inner, "modules", 0);
	unlinkat(outer, "kcore_dir", AT_REMOVEDIR);
	unlinkat(outer, "data", 0);
	rmdir(path);
}

void kcore_folder_close(struct kcore_folder *folder)
{
	if (folder->temporary_path)
		remove_folder(folder->temporary_path);
	free(folder->temporary_path);
	folder->temporary_path = NULL;
}

bool is_kcore_folder(const char *path)
{
	AUTO_FREE char *inner = xasprintf("%s/kcore_dir", path);
	return access(inner, F_OK) == 0;
}

struct error *recording_keep_old(const char *path)
{
	struct stat status;
	if (stat(path, &status) != 0)
		return NULL;
	if (!status.st_size && !S_ISDIR(status.st_mode)) {
		unlink(path); /* a folder could not replace it */
		return NULL;
	}
	AUTO_FREE char *old = xasprintf("%s.old", path);
	if (is_kcore_folder(old))
		remove_folder(old);
	if (S_ISDIR(status.st_mode))
		unlink(old);
	return rename(path, old) == 0 ? NULL : error_errno(errno, "cannot rename %s to %s", path, old);
}

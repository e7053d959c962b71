#include "bundle/tar.h"

#include "base/alloc.h"
#include "base/library.h"

#include <archive.h>
#include <archive_entry.h>
#include <errno.h>
#include <string.h>

#define EACH_FUNCTION(X)                     \
	X(archive_entry_filetype)                \
	X(archive_entry_free)                    \
	X(archive_entry_hardlink)                \
	X(archive_entry_mtime)                   \
	X(archive_entry_new)                     \
	X(archive_entry_pathname)                \
	X(archive_entry_set_mode)                \
	X(archive_entry_set_mtime)               \
	X(archive_entry_set_pathname)            \
	X(archive_entry_set_size)                \
	X(archive_entry_size)                    \
	X(archive_errno)                         \
	X(archive_error_string)                  \
	X(archive_filter_bytes)                  \
	X(archive_free)                          \
	X(archive_read_data)                     \
	X(archive_read_new)                      \
	X(archive_read_next_header)              \
	X(archive_read_open_memory)              \
	X(archive_read_append_filter)            \
	X(archive_read_support_format_tar)       \
	X(archive_write_add_filter_zstd)         \
	X(archive_write_close)                   \
	X(archive_write_data)                    \
	X(archive_write_header)                  \
	X(archive_write_new)                     \
	X(archive_write_open_fd)                 \
	X(archive_write_set_bytes_in_last_block) \
	X(archive_write_set_filter_option)       \
	X(archive_write_set_format_gnutar)

struct tar {
/* NOLINTNEXTLINE(bugprone-macro-parentheses): it declares the name */
#define POINTER(name) __typeof__(name) *name;
	EACH_FUNCTION(POINTER)
	struct archive *stream;
};

static struct error *load(struct tar **tar)
{
#define ENTRY(name) LIBRARY_FUNCTION(struct tar, name),
	static const struct library_function functions[] = {EACH_FUNCTION(ENTRY)};
	static const char *const names[] = {"libarchive.so.13", NULL};
	*tar = NEW(struct tar);
	return library_load(names, "libarchive13", functions, ARRAY_COUNT(functions), *tar, NULL);
}

struct error *tar_check_library(void)
{
	AUTO(tar_close) struct tar *tar = NULL;
	return load(&tar);
}

static struct error *fault_of(const struct tar *tar)
{
	int errnum = tar->archive_errno(tar->stream);
	const char *text = tar->archive_error_string(tar->stream) ?: "the tar stream is damaged";
	/* libarchive also gives EILSEQ, EINVAL and -1 to faults of the content. */
	if (errnum > 0 && errnum != EILSEQ && errnum != EINVAL)
		return error_errno(errnum, "%s", text);
	return error_new("%s", text);
}

/* A warning counts too: it is how libarchive says that it would run a program for zstd. */
static struct error *check(const struct tar *tar, int status)
{
	return status == ARCHIVE_OK ? NULL : fault_of(tar);
}

struct error *tar_open_input(struct bytes packed, struct tar **opened)
{
	TRY(load(opened));
	struct tar *tar = *opened;
	if (!(tar->stream = tar->archive_read_new()))
		out_of_memory();
	TRY(check(tar, tar->archive_read_append_filter(tar->stream, ARCHIVE_FILTER_ZSTD)));
	TRY(check(tar, tar->archive_read_support_format_tar(tar->stream)));
	return check(tar, tar->archive_read_open_memory(tar->stream, packed.data, packed.size));
}

struct error *tar_next(struct tar *tar, struct tar_member *member)
{
	struct archive_entry *entry;
	*member = (struct tar_member){.kind = TAR_END};
	int status = tar->archive_read_next_header(tar->stream, &entry);
	if (status == ARCHIVE_EOF)
		return NULL;
	/* A name that the locale cannot show gives a warning. */
	if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
		return fault_of(tar);
	unsigned type =
	    tar->archive_entry_hardlink(entry) ? AE_IFLNK : tar->archive_entry_filetype(entry);
	*member = (struct tar_member){.kind = type == AE_IFREG   ? TAR_FILE
	                                      : type == AE_IFDIR ? TAR_FOLDER
	                                                         : TAR_SPECIAL,
	                              .name = tar->archive_entry_pathname(entry) ?: "",
	                              .size = tar->archive_entry_size(entry),
	                              .time = tar->archive_entry_mtime(entry)};
	return NULL;
}

struct error *tar_read(struct tar *tar, void *data, size_t size)
{
	for (size_t done = 0; done < size;) {
		la_ssize_t got = tar->archive_read_data(tar->stream, (char *)data + done, size - done);
		if (got <= 0)
			return got ? fault_of(tar) : error_new("it is shorter than its header says");
		done += got;
	}
	return NULL;
}

uint64_t tar_packed_position(const struct tar *tar)
{
	return tar->archive_filter_bytes(tar->stream, -1);
}

uint64_t tar_position(const struct tar *tar)
{
	return tar->archive_filter_bytes(tar->stream, 0);
}

struct error *tar_open_output(int fd, unsigned threads, struct tar **opened)
{
	TRY(load(opened));
	struct tar *tar = *opened;
	if (!(tar->stream = tar->archive_write_new()))
		out_of_memory();
	AUTO_FREE char *workers = xasprintf("%u", threads);
	TRY(check(tar, tar->archive_write_add_filter_zstd(tar->stream)));
	TRY(check(tar, tar->archive_write_set_filter_option(tar->stream, "zstd", "threads", workers)));
	/* It stores a name as bytes; pax would convert it by the locale. */
	TRY(check(tar, tar->archive_write_set_format_gnutar(tar->stream)));
	TRY(check(tar, tar->archive_write_set_bytes_in_last_block(tar->stream, 1)));
	return check(tar, tar->archive_write_open_fd(tar->stream, fd));
}

struct error *tar_begin_file(struct tar *tar, const struct tar_member *member)
{
	struct archive_entry *entry = tar->archive_entry_new();
	if (!entry)
		out_of_memory();
	tar->archive_entry_set_pathname(entry, member->name);
	tar->archive_entry_set_mode(entry, AE_IFREG | 0644);
	tar->archive_entry_set_size(entry, (la_int64_t)member->size);
	tar->archive_entry_set_mtime(entry, member->time, 0);
	int status = tar->archive_write_header(tar->stream, entry);
	tar->archive_entry_free(entry);
	return check(tar, status);
}

struct error *tar_write(struct tar *tar, struct bytes content)
{
	la_ssize_t written = tar->archive_write_data(tar->stream, content.data, content.size);
	return (size_t)written == content.size ? NULL : fault_of(tar);
}

struct error *tar_finish(struct tar *tar)
{
	return check(tar, tar->archive_write_close(tar->stream));
}

void tar_close(struct tar **tar)
{
	if (*tar && (*tar)->stream)
		(*tar)->archive_free((*tar)->stream);
	free(*tar);
	*tar = NULL;
}

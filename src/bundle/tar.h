/* tar.zst streams, through libarchive. It is loaded only when one is read or written. */
#pragma once

#include "base/error.h"

/* Loads the library, only to tell whether that works. */
struct error *tar_check_library(void) MUST_CHECK;

enum tar_kind {
	TAR_END,
	TAR_FILE,
	TAR_FOLDER,
	TAR_SPECIAL, /* a link, a device or anything else */
};

struct tar_member {
	enum tar_kind kind;
	const char *name; /* untrusted; valid until the next member */
	uint64_t size;
	int64_t time;
};

struct tar;

/* Close the stream even after an error. Errors do not name the file. */
struct error *tar_open_input(struct bytes packed, struct tar **tar) MUST_CHECK;
struct error *tar_next(struct tar *tar, struct tar_member *member) MUST_CHECK;

/* Exactly the next `size` bytes of the current member. */
struct error *tar_read(struct tar *tar, void *data, size_t size) MUST_CHECK;

/* These return how much has been read, before and after decompression. */
uint64_t tar_packed_position(const struct tar *tar);
uint64_t tar_position(const struct tar *tar);

/* The bytes do not depend on `threads`. */
struct error *tar_open_output(int fd, unsigned threads, struct tar **tar) MUST_CHECK;
struct error *tar_begin_file(struct tar *tar, const struct tar_member *member) MUST_CHECK;
struct error *tar_write(struct tar *tar, struct bytes content) MUST_CHECK;
struct error *tar_finish(struct tar *tar) MUST_CHECK;

/* Closes the stream, and suits AUTO. A NULL stream is ignored. */
void tar_close(struct tar **tar);

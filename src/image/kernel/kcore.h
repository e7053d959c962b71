/* A kernel's memory, from /proc/kcore or a copy of it. That file cannot be mapped. Thread-safe. */
#pragma once

#include "base/file.h"
#include "base/vec.h"

struct kcore;

struct error *kcore_open(const char *path, struct kcore **kcore) MUST_CHECK;

/* Opens a copy, and takes over the mapping even on failure. */
struct error *kcore_open_mapped(const char *path, struct mapped_file copy, struct kcore **kcore)
    MUST_CHECK;

/* The path and all the bytes of a copy. Not thread-safe. */
struct error *kcore_content(struct kcore *kcore, const char **path, struct bytes *content)
    MUST_CHECK;

/* A NULL file is ignored. */
void kcore_close(struct kcore *kcore);

/* Bytes from the address on, more than any function has; they last until the file is closed. */
bool kcore_read(struct kcore *kcore, uint64_t address, struct bytes *bytes);

struct kcore_range {
	uint64_t start, end;
};

typedef VEC(struct kcore_range) kcore_ranges;

/* Writes a core file with those ranges of this machine's kernel. They are sorted and joined. */
struct error *kcore_copy(struct kcore *kcore, kcore_ranges *ranges, int fd, const char *name)
    MUST_CHECK;

/* Adding to perf's build-id cache, so that a recording outlives the files that it names. */
#pragma once

#include "base/build_id.h"
#include "base/error.h"

#include <sys/types.h>

/* FOLDER/NAME/BUILD-ID/FILE, which FOLDER/.build-id/BU/ILD-ID/FILE leads to as well. */
struct cache_entry {
	const char *folder, *name;
	const char *file; /* "elf", "vdso" or "kallsyms" */
	struct build_id build_id;
};

/* The path through .build-id, for the caller to free. */
char *cache_entry_path(const struct cache_entry *entry);

/* Tells whether the entry has at least that size, as a stripped copy gives way to a whole one. */
bool cache_has(const struct cache_entry *entry, off_t size);

/* Copies the open file, unless the cache has it. A larger one replaces a stripped one. */
struct error *cache_add_file(const struct cache_entry *entry, int fd) MUST_CHECK;
struct error *cache_add_bytes(const struct cache_entry *entry, struct bytes content) MUST_CHECK;

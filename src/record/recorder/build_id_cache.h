/* perf's build-id cache, with which a recording outlives the files that it names. */
#pragma once

#include "base/arena.h"
#include "base/build_id.h"
#include "base/error.h"
#include "base/vec.h"

#include <sys/types.h>

/* FOLDER/NAME/BUILD-ID/FILE, which FOLDER/.build-id/BU/ILD-ID/FILE leads to as well. */
struct cache_entry {
	const char *folder, *name;
	const char *file; /* "elf", "debug", "vdso" or "kallsyms" */
	struct build_id build_id;
};

/* The path through .build-id, for the caller to free. */
char *cache_entry_path(const struct cache_entry *entry);

/* Tells whether the entry has at least that size, as a stripped copy gives way to a whole one. */
bool cache_has(const struct cache_entry *entry, off_t size);

/* Copies the open file, unless the cache has it. A larger one replaces a stripped one. */
struct error *cache_add_file(const struct cache_entry *entry, int fd) MUST_CHECK;
struct error *cache_add_bytes(const struct cache_entry *entry, struct bytes content) MUST_CHECK;

/* Copies the open file, whatever the cache has. */
struct error *cache_replace_file(const struct cache_entry *entry, int fd) MUST_CHECK;

typedef VEC(struct cache_entry) cache_entries;

/* An entry without a `file` for each build id, in their order. The caller frees the vector. */
cache_entries cache_list(const char *folder, struct arena *arena);

/* The name under which the cache has the entry's build id; or NULL. */
const char *cache_name_of(const struct cache_entry *entry, struct arena *arena);

/* Removes all that the cache has of the entry's build id. */
struct error *cache_remove(const struct cache_entry *entry) MUST_CHECK;

/*
 * The text of source files, each found and read once. Thread-safe; results live as long as the
 * cache. A file that was edited after the build is left out, and one that may have been is marked
 * stale; the image's runtime warns of both.
 */
#pragma once

#include "base/strbuf.h"
#include "image/lines.h"

struct source_text {
	char *path; /* where it was found */
	struct stat status;
	bool is_stale, is_bundled;
	uint32_t line_count;
	struct strbuf content; /* private: each line ending in NUL */
	u32_vec line_starts;   /* private */
};

struct source_cache;

/*
 * As in objdump, `prefix` (may be NULL) replaces the first `prefix_strip` folders of each absolute
 * path. It must outlive the cache.
 */
struct source_cache *source_cache_new(const char *prefix, unsigned prefix_strip);

/*
 * Reads a folder that the user says has the sources of the build, so their times do not count.
 * Paths lose as many more folders as it takes; what it lacks is looked for as usual.
 */
struct source_cache *source_cache_of_checkout(const char *folder, unsigned least_strip);

/*
 * Makes the cache take only files that the binary's owner could read too, as text that goes into a
 * page, a bundle or JSON may be passed on. Returns the cache.
 */
struct source_cache *source_cache_for_document(struct source_cache *cache);

/* A NULL cache is ignored. */
void source_cache_free(struct source_cache *cache);

/* Forgets all texts, so that their images may be freed. No other thread may be using the cache. */
void source_cache_clear(struct source_cache *cache);

/* Returns NULL if the file cannot be read; -v shows why. */
const struct source_text *source_cache_get(struct source_cache *cache, struct image *image,
                                           const struct source_file *file);

/*
 * Call it for each file of a function that has no source text at all, after source_cache_get. It is
 * silent about a file that was found and refused, which has a warning of its own.
 */
void source_cache_note_missing(struct source_cache *cache, struct image *image,
                               const struct source_file *file);

/* Returns untrusted bytes without the line ending, or NULL unless `line` is 1 to line_count. */
static inline const char *source_text_line(const struct source_text *text, uint32_t line)
{
	return line - 1 < text->line_count ? text->content.data + text->line_starts.items[line - 1]
	                                   : NULL;
}

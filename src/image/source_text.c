#include "image/source_text.h"

#include "base/clock.h"
#include "base/key_table.h"
#include "base/text.h"
#include "base/text_file.h"
#include "image/internal.h"

#include <fcntl.h>

/* This is libiberty's, whose md5.h distributions do not install. */
void *md5_buffer(const char *buffer, size_t size, void *digest);

enum {
	LARGEST_SOURCE = 128 << 20,
	/* A checkout or a copy writes a binary and its source in any order, within a moment. */
	SAME_MOMENT = SECOND / 4,
};

struct source_cache {
	const char *prefix, *checkout;
	unsigned prefix_strip;
	bool is_for_document;
	pthread_mutex_t lock;
	struct key_table requests; /* source_file -> struct request * */
};

struct request {
	const struct source_cache *cache;
	struct image *image;
	const struct source_file *file;
	struct once loaded;
	bool is_from_server, is_from_bundle, is_from_checkout; /* so its time says nothing */
	bool is_from_prefix;                                   /* the user vouches for it */
	char *edited;            /* the first file that was refused as edited; may be NULL */
	bool is_left_out;        /* a file was found that the document must not hold */
	bool needs_proof;        /* only a file with the right checksum will do */
	struct source_text text; /* its path is NULL until a file is found */
};

struct source_cache *source_cache_new(const char *prefix, unsigned prefix_strip)
{
	struct source_cache *cache = NEW(struct source_cache);
	cache->prefix = prefix;
	cache->prefix_strip = prefix_strip;
	cache->requests = KEY_TABLE(1, 1);
	return cache;
}

struct source_cache *source_cache_of_checkout(const char *folder, unsigned least_strip)
{
	struct source_cache *cache = source_cache_new(NULL, least_strip);
	cache->checkout = folder;
	return cache;
}

struct source_cache *source_cache_for_document(struct source_cache *cache)
{
	cache->is_for_document = true;
	return cache;
}

static void clear_text(struct source_text *text)
{
	free(text->path);
	strbuf_free(&text->content);
	vec_free(&text->line_starts);
	*text = (struct source_text){0};
}

void source_cache_clear(struct source_cache *cache)
{
	for (uint32_t id = 0; id < cache->requests.count; id++) {
		struct request *request = (void *)(uintptr_t)*key_table_values(&cache->requests, id);
		clear_text(&request->text);
		free(request->edited);
		free(request);
	}
	key_table_free(&cache->requests);
}

void source_cache_free(struct source_cache *cache)
{
	if (cache)
		source_cache_clear(cache);
	free(cache);
}

static void split_lines(struct bytes bytes, struct source_text *text)
{
	struct cursor rest = cursor_over(skip_byte_order_mark(bytes), false);
	while (cursor_left(&rest)) {
		bool has_ending;
		vec_push(&text->line_starts, text->content.size);
		struct bytes line = text_take_line(&rest, &has_ending);
		strbuf_add(&text->content, line.data, line.size);
		strbuf_putc(&text->content, 0);
	}
	text->line_count = text->line_starts.count;
}

static bool has_checksum(const void *data, size_t size, const struct source_file *file)
{
	uint32_t digest[4];
	md5_buffer(size ? data : "", size, digest);
	return memcmp(digest, file->md5, sizeof digest) == 0;
}

static bool has_checksum_with_ending(struct bytes bytes, const char *ending,
                                     const struct source_file *file)
{
	AUTO(strbuf_free) struct strbuf text = {0};
	for (struct cursor rest = cursor_over(bytes, false); cursor_left(&rest);) {
		bool has_ending;
		struct bytes line = text_take_line(&rest, &has_ending);
		strbuf_add(&text, line.data, line.size);
		strbuf_puts(&text, has_ending ? ending : "");
	}
	return has_checksum(text.data, text.size, file);
}

/* When the code was made, at the latest; 0 if that is unknown. */
static int64_t build_time(struct image *image)
{
	if (image->jit)
		return image->jit->file ? nanoseconds(image->jit->written) : 0;
	const struct elf_file *binary = image_debug_file(image);
	return binary ? nanoseconds(binary->mapping.status.st_mtim) : 0;
}

/* Each upgrade of their package gives these a new time, and seldom new lines. */
static bool is_system_header(const char *path)
{
	return text_starts_with(path, "/usr/include/") || text_starts_with(path, "/usr/lib/");
}

static bool is_stale(const struct request *request, const struct mapped_file *source)
{
	const struct source_file *file = request->file;
	if (source->bytes.size > LARGEST_SOURCE)
		return false;
	if (file->has_md5)
		return !has_checksum(source->bytes.data, source->bytes.size, file) &&
		       !has_checksum_with_ending(source->bytes, "\n", file) &&
		       !has_checksum_with_ending(source->bytes, "\r\n", file);
	if (request->is_from_server || request->is_from_bundle || request->is_from_checkout ||
	    is_system_header(file->path))
		return false;
	int64_t built = build_time(request->image);
	return built > 0 && nanoseconds(source->status.st_mtim) - SAME_MOMENT > built;
}

/* A fresh checkout is newer than the binary too, but there so are the folders. */
static bool is_in_folder_older_than_build(const struct request *request, const char *path)
{
	AUTO_FREE char *folder = path_folder(path);
	struct statx status;
	return statx(AT_FDCWD, folder, 0, STATX_BTIME, &status) == 0 && status.stx_mask & STATX_BTIME &&
	       nanoseconds((struct timespec){status.stx_btime.tv_sec, status.stx_btime.tv_nsec}) <=
	           build_time(request->image);
}

/* Whether a stale file is so surely not what was compiled that its text would mislead. */
static bool is_edited(const struct request *request, const char *path)
{
	if (request->is_from_prefix || (request->is_from_bundle && request->cache->prefix))
		return false;
	return request->file->has_md5 ||
	       (!request->is_from_bundle && is_in_folder_older_than_build(request, path));
}

/* A stale file is taken only for want of another. True once the search is over. */
static bool take_file(struct request *request, const char *path, const struct mapped_file *source,
                      bool stale)
{
	if (source->bytes.size > LARGEST_SOURCE) {
		runtime_say(image_runtime(request->image), SEVERITY_DETAIL,
		            "no source: %s: larger than the limit of %d MiB", path, LARGEST_SOURCE >> 20);
		return false;
	}
	if (stale && (request->text.path || request->needs_proof))
		return false;
	if (stale && is_edited(request, path)) {
		request->edited = request->edited ?: xstrdup(path);
		return false;
	}
	clear_text(&request->text);
	request->text.path = xstrdup(path);
	request->text.status = source->status;
	request->text.is_stale = stale;
	request->text.is_bundled = request->is_from_bundle;
	split_lines(source->bytes, &request->text);
	return !stale || !request->file->has_md5;
}

static bool may_be_shown(struct request *request, const char *path, const struct stat *status)
{
	const struct source_cache *cache = request->cache;
	if (!cache->is_for_document || request->is_from_server ||
	    image_owners_can_read(request->image, path, status, cache->checkout ?: cache->prefix))
		return true;
	request->is_left_out = true;
	runtime_say(image_runtime(request->image), SEVERITY_WARNING,
	            "%s is left out: %s names it as a source, but nothing shows that the owner of that "
	            "binary may read it",
	            path, image_long_name(request->image));
	return false;
}

static bool try_path(struct request *request, const char *folder, const char *rest)
{
	bool needs_slash = *folder && *rest != '/' && !text_ends_with(folder, "/");
	AUTO_FREE char *path = xasprintf("%s%s%s", folder, needs_slash ? "/" : "", rest);
	AUTO(file_unmap) struct mapped_file source;
	struct error *error = file_map(path, &source);
	if (error) {
		runtime_say_error(image_runtime(request->image), SEVERITY_DETAIL,
		                  error_wrap(error, "no source"));
		return false;
	}
	return may_be_shown(request, path, &source.status) &&
	       take_file(request, path, &source, is_stale(request, &source));
}

static bool try_bundle(struct request *request, enum bundle_role role)
{
	AUTO(file_unmap) struct mapped_file source;
	const char *origin = image_map_bundled(request->image, role, request->file->path, &source);
	request->is_from_bundle = true;
	bool is_over = origin && take_file(request, origin, &source,
	                                   role == ROLE_STALE_SOURCE || is_stale(request, &source));
	request->is_from_bundle = false;
	return is_over;
}

static const char *strip_folders(const char *path, unsigned count)
{
	for (const char *slash; count-- && *path && (slash = strchr(path + 1, '/'));)
		path = slash;
	return path;
}

static bool try_beside_binary(struct request *request, const char *path)
{
	const struct elf_file *binary = image_runtime_file(request->image);
	if (!binary)
		return false;
	AUTO_FREE char *folder = xstrndup(binary->path, path_base_name(binary->path) - binary->path);
	return try_path(request, folder, path);
}

/* The longest end of the path that is there. A project's time.h is not the system's. */
static bool try_checkout(struct request *request)
{
	const char *path = request->file->path;
	const char *rest = strip_folders(path, request->cache->prefix_strip);
	bool is_over;
	request->is_from_checkout = true;
	do
		is_over = try_path(request, request->cache->checkout, rest);
	while (!is_over && !is_system_header(path) && *rest && (rest = strchr(rest + 1, '/')));
	request->is_from_checkout = false;
	return is_over;
}

static bool try_prefix(struct request *request)
{
	const struct source_cache *cache = request->cache;
	request->is_from_prefix = true;
	bool is_over =
	    try_path(request, cache->prefix, strip_folders(request->file->path, cache->prefix_strip));
	request->is_from_prefix = false;
	return is_over;
}

static bool try_local_paths(struct request *request)
{
	const struct source_cache *cache = request->cache;
	const char *path = request->file->path, *root = image_root(request->image);
	bool is_absolute = path[0] == '/';
	if (cache->checkout && try_checkout(request))
		return true;
	if (cache->prefix && try_prefix(request))
		return true;
	if (try_bundle(request, ROLE_SOURCE) || try_bundle(request, ROLE_STALE_SOURCE))
		return true;
	if (cache->prefix && is_absolute)
		return false;
	if (root && try_path(request, root, path))
		return true;
	request->needs_proof = !image_trusts_host(request->image);
	return (!request->needs_proof || request->file->has_md5) &&
	       (try_path(request, "", path) || (!is_absolute && try_beside_binary(request, path)));
}

static void try_debuginfod(struct request *request)
{
	AUTO_FREE char *copy = image_fetch_source(request->image, request->file->path);
	request->is_from_server = true;
	if (copy)
		try_path(request, "", copy);
}

static void load(void *argument)
{
	struct request *request = argument;
	if (!try_local_paths(request) || request->text.is_stale)
		try_debuginfod(request);
	struct runtime *runtime = image_runtime(request->image);
	const struct source_text *text = &request->text;
	inputs_add(&runtime->inputs, text->path, &text->status, INPUT_CONTENT);
	if (request->cache->is_for_document)
		inputs_mark_packed(&runtime->inputs, text->path);
	if (!text->path && request->edited)
		runtime_say(runtime, SEVERITY_WARNING,
		            "%s was %s after %s was built%s, so its text is not shown. Build and record "
		            "again, or give --prefix the folder of the sources that were compiled "
		            "(--prefix / shows this file)",
		            request->edited, request->file->has_md5 ? "edited" : "written",
		            request->image->jit ? "its JIT code" : image_long_name(request->image),
		            request->file->has_md5 ? " (its checksum differs)" : "");
	if (request->text.is_stale)
		runtime_say(runtime, SEVERITY_WARNING,
		            request->file->has_md5
		                ? "%s was edited after %s was built (its checksum differs), so its lines "
		                  "may not be those of the code"
		                : "%s is newer than %s; if it was edited, its lines may not be those of "
		                  "the code",
		            request->text.path, image_long_name(request->image));
}

static struct request *find_or_add(struct source_cache *cache, struct image *image,
                                   const struct source_file *file)
{
	LOCK_SCOPE(&cache->lock);
	uint64_t *slot = key_table_at(&cache->requests, (uint64_t[]){(uintptr_t)file});
	if (!*slot) {
		struct request *request = NEW(struct request);
		*request = (struct request){.cache = cache, .image = image, .file = file};
		*slot = (uintptr_t)request;
	}
	return (struct request *)(uintptr_t)*slot;
}

const struct source_text *source_cache_get(struct source_cache *cache, struct image *image,
                                           const struct source_file *file)
{
	struct request *request = find_or_add(cache, image, file);
	once_run(&request->loaded, load, request);
	return request->text.path ? &request->text : NULL;
}

void source_cache_note_missing(struct source_cache *cache, struct image *image,
                               const struct source_file *file)
{
	const struct request *request = find_or_add(cache, image, file);
	if (request->edited || request->is_left_out)
		return;
	runtime_say(image_runtime(image), SEVERITY_NOTE,
	            "some source files are missing; -v names them, and --prefix says where they are");
}

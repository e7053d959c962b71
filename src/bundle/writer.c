#include "bundle/writer.h"

#include "base/file.h"
#include "base/text.h"
#include "bundle/tar.h"

#include <inttypes.h>
#include <libdeflate.h>

enum {
	PART_LIMIT = 200,
	PATH_LIMIT = 2000,
	PIECE_SIZE = 4 << 20,
};

/* Returns 0 for a control character, a backslash or a byte that is not UTF-8. */
static size_t tame_character_size(const char *text)
{
	uint8_t byte = text[0];
	if (byte < 0x80)
		return byte >= ' ' && byte != 0x7f && byte != '\\';
	return byte == 0xc2 && (uint8_t)text[1] < 0xa0 ? 0
	                                               : utf8_character_size(text, strnlen(text, 4));
}

/* Appends each part after a slash. */
static void add_tame_path(struct strbuf *name, const char *path)
{
	AUTO(arena_free) struct arena arena = {0};
	AUTO_VEC string_vec parts = {0};
	text_split(strlen(path) > PATH_LIMIT ? path_base_name(path) : path, "/", &arena, &parts);
	size_t kept = 0;
	vec_each (part, &parts) {
		if (text_equal(*part, ".."))
			kept -= kept > 0;
		else if (!text_equal(*part, "."))
			parts.items[kept++] = *part;
	}
	for (size_t i = 0; i < kept; i++) {
		const char *part = parts.items[i];
		strbuf_putc(name, '/');
		for (size_t at = 0, size; part[at] && at < PART_LIMIT; at += size ?: 1) {
			size = tame_character_size(part + at);
			strbuf_add(name, size ? part + at : "_", size ?: 1);
		}
	}
	strbuf_puts(name, kept ? "" : "/_");
}

static bool is_free(const struct member_names *names, const struct strbuf *name)
{
	for (size_t end = 1; end <= name->size; end++)
		if ((end == name->size || name->data[end] == '/') &&
		    interner_find(&names->files, name->data, end) != NO_ID)
			return false;
	return interner_find(&names->folders, name->data, name->size) == NO_ID;
}

/*
 * A new name, as near to FOLDER/PATH as it can be: printable UTF-8, without "." or "..", and in a
 * folder FOLDER.N if that is taken. `path` may be anything. It lasts as long as `names`.
 */
static const char *member_names_give(struct member_names *names, const char *folder,
                                     const char *path)
{
	AUTO(strbuf_free) struct strbuf name = {0};
	strbuf_puts(&name, folder);
	add_tame_path(&name, path);
	if (!is_free(names, &name)) {
		name.size = 0;
		strbuf_printf(&name, "%s.%zu", folder, ++names->clashes);
		add_tame_path(&name, path);
	}
	for (size_t end = 1; end < name.size; end++)
		if (name.data[end] == '/')
			interner_add(&names->folders, name.data, end);
	return interner_string(&names->files, interner_add(&names->files, name.data, name.size));
}

static void member_names_free(struct member_names *names)
{
	interner_free(&names->files);
	interner_free(&names->folders);
}

static struct bytes piece_at(struct bytes content, size_t offset)
{
	return (struct bytes){content.data + offset, MIN(content.size - offset, PIECE_SIZE)};
}

static uint32_t checksum_of(const struct packed_file *file)
{
	uint32_t crc = 0;
	for (size_t offset = 0; offset < file->content.size; offset += PIECE_SIZE) {
		struct bytes piece = piece_at(file->content, offset);
		crc = libdeflate_crc32(crc, piece.data, piece.size);
		if (file->life == CONTENT_MAPPED)
			file_release_pages(piece);
	}
	return crc;
}

static bool same_bytes(struct bytes a, struct bytes b)
{
	return a.size == b.size && (!a.size || a.data == b.data || memcmp(a.data, b.data, a.size) == 0);
}

static const char *member_for(struct bundle_draft *draft, const struct packed_file *file,
                              uint32_t crc)
{
	for (size_t collisions = 0;; collisions++) {
		AUTO_FREE char *key = xasprintf("%zu %" PRIx32 " %zu %s", file->content.size, crc,
		                                collisions, file->member ?: file->path);
		uint32_t id = interner_add_string(&draft->contents, key);
		if (id == draft->members.count)
			break;
		if (same_bytes(draft->members.items[id].content, file->content))
			return draft->members.items[id].name;
	}
	struct drafted_member member = {file->member
	                                    ? arena_strdup(&draft->arena, file->member)
	                                    : member_names_give(&draft->names, "files", file->path),
	                                file->content, file->life == CONTENT_MAPPED};
	if (file->life == CONTENT_PASSING)
		member.content.data = arena_copy(&draft->arena, file->content.data, file->content.size);
	vec_push(&draft->members, member);
	return member.name;
}

void bundle_draft_add(struct bundle_draft *draft, const struct packed_file *file)
{
	if (manifest_find(&draft->manifest, &file->key))
		return;
	uint32_t crc = checksum_of(file);
	manifest_add(&draft->manifest, &(struct manifest_line){file->key, member_for(draft, file, crc),
	                                                       file->origin, file->content.size, crc});
}

void bundle_draft_add_missing(struct bundle_draft *draft, const struct bundle_key *key)
{
	manifest_add(&draft->manifest, &(struct manifest_line){.key = *key});
}

static struct error *write_member(struct tar *tar, const struct drafted_member *member,
                                  int64_t time, struct runtime *runtime)
{
	AUTO_FREE char *name = xasprintf(BUNDLE_FOLDER "/%s", member->name);
	TRY(tar_begin_file(tar, &(struct tar_member){TAR_FILE, name, member->content.size, time}));
	for (size_t offset = 0; offset < member->content.size; offset += PIECE_SIZE) {
		struct bytes piece = piece_at(member->content, offset);
		TRY(tar_write(tar, piece));
		if (member->is_mapped)
			file_release_pages(piece);
		progress_advance(runtime, piece.size);
	}
	return NULL;
}

static struct error *too_large(uint64_t size)
{
	return error_new("the bundle would unpack to %" PRIu64 " MiB, which is more than can be read "
	                 "from one of its size",
	                 size >> 20);
}

struct error *bundle_draft_write(const struct bundle_draft *draft, int fd, int64_t time,
                                 struct runtime *runtime, struct bundle_sizes *sizes)
{
	AUTO(strbuf_free) struct strbuf text = {0};
	manifest_format(&draft->manifest, &text);
	if (draft->members.count >= BUNDLE_MEMBER_LIMIT || text.size > MANIFEST_SIZE_LIMIT)
		return error_new("a bundle cannot hold %zu files; try --no-source", draft->members.count);
	uint64_t total = text.size;
	vec_each (member, &draft->members)
		total += member->content.size;
	if (total > bundle_size_limit(total))
		return too_large(total);
	progress_begin(runtime, "Packing", total);

	AUTO(tar_close) struct tar *tar = NULL;
	TRY(tar_open_output(fd, runtime->threads, &tar));
	struct drafted_member manifest = {MANIFEST_NAME, {(uint8_t *)text.data, text.size}, false};
	TRY(write_member(tar, &manifest, time, runtime));
	vec_each (member, &draft->members)
		TRY(write_member(tar, member, time, runtime));
	TRY(tar_finish(tar));
	*sizes = (struct bundle_sizes){tar_position(tar), tar_packed_position(tar)};
	return sizes->unpacked > bundle_size_limit(sizes->packed) ? too_large(total) : NULL;
}

void bundle_draft_free(struct bundle_draft *draft)
{
	manifest_free(&draft->manifest);
	vec_free(&draft->members);
	interner_free(&draft->contents);
	member_names_free(&draft->names);
	arena_free(&draft->arena);
}

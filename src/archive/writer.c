#include "archive/writer.h"

#include "archive/tar.h"
#include "base/file.h"

#include <inttypes.h>
#include <libdeflate.h>

enum {
	PIECE_SIZE = 4 << 20
};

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
		                                collisions, file->member ?: file->place);
		uint32_t id = interner_add_string(&draft->contents, key);
		if (id == draft->members.count)
			break;
		if (same_bytes(draft->members.items[id].content, file->content))
			return draft->members.items[id].name;
	}
	struct drafted_member member = {file->member
	                                    ? arena_strdup(&draft->arena, file->member)
	                                    : member_names_give(&draft->names, "files", file->place),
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

#include "bundle/reader.h"

#include "base/text.h"
#include "bundle/tar.h"

#include <errno.h>
#include <inttypes.h>
#include <libdeflate.h>
#include <sys/statvfs.h>

#define SPOOL_NAME "the unpacked copy of the bundle (see TMPDIR)"

enum {
	PIECE_SIZE = 1 << 18,
	NAME_LIMIT = 4096,
	MOST_NAMED = 3,
};

struct stored_member {
	uint64_t offset, size;
	int64_t time;
	uint32_t crc;
};

struct bundle_reader {
	const char *path;
	struct runtime *runtime;
	int fd;
	struct manifest manifest;
	struct interner names;
	VEC(struct stored_member) members; /* like `names`; only whole ones */
};

/* One pass over the tar stream. */
struct unpacker {
	struct bundle_reader *bundle;
	struct bytes packed;
	struct tar *tar;
	uint8_t *piece;
	uint64_t end, released; /* of the temporary file; of the packed one */
	uint64_t declared;      /* the sizes of all members so far, which a sparse one does not store */
	size_t seen;
	bool has_manifest;
	struct error *damage; /* of the stream, which ends there */
};

static void unpacker_free(struct unpacker *unpacker)
{
	tar_close(&unpacker->tar);
	free(unpacker->piece);
	error_free(unpacker->damage);
}

static struct error *not_a_bundle(void)
{
	return error_new("compressed with zstd, but not a bundle: it has no " BUNDLE_FOLDER
	                 "/" MANIFEST_NAME ". If it is a recording, unpack it with 'zstd -d'");
}

static bool climbs(const char *name)
{
	for (const char *at = name; (at = strstr(at, "..")); at++)
		if ((at == name || at[-1] == '/') && (!at[2] || at[2] == '/'))
			return true;
	return false;
}

/* The part inside the bundle's folder, or NULL. */
static const char *inner_name(const char *name)
{
	while (text_starts_with(name, "./"))
		name += 2;
	return text_starts_with(name, BUNDLE_FOLDER "/") ? name + strlen(BUNDLE_FOLDER "/") : NULL;
}

/* None of these could harm hotlens, but they could harm someone who goes on to use tar. */
static struct error *check_name(const struct unpacker *unpacker, const struct tar_member *member)
{
	const char *name = member->name;
	if (strlen(name) > NAME_LIMIT)
		return error_new("a member's name is longer than the limit of %d bytes", NAME_LIMIT);
	if (*name == '/' || climbs(name))
		return error_new("the name of the member '%s' leads outside the bundle", name);
	if (member->kind == TAR_FOLDER)
		return NULL;
	if (!inner_name(name))
		return unpacker->has_manifest || unpacker->bundle->members.count
		           ? error_new("the member '%s' lies outside the folder " BUNDLE_FOLDER, name)
		           : not_a_bundle();
	if (member->kind != TAR_FILE)
		return error_new("the member '%s' is a link or a device; a bundle holds only files", name);
	name = inner_name(name);
	if (interner_find(&unpacker->bundle->names, name, strlen(name)) != NO_ID)
		return error_new("the member '%s' is there twice", member->name);
	return NULL;
}

static struct error *check_limits(struct unpacker *unpacker, const struct tar_member *member)
{
	uint64_t limit = bundle_size_limit(unpacker->packed.size);
	uint64_t before = MAX(tar_position(unpacker->tar), unpacker->declared);
	if (++unpacker->seen > BUNDLE_MEMBER_LIMIT)
		return error_new("more than the limit of %d members", BUNDLE_MEMBER_LIMIT);
	if (member->size > limit || before + member->size > limit)
		return error_new("with the member '%s' it unpacks to more than %" PRIu64
		                 " MiB, the limit for a bundle of its size",
		                 member->name, limit >> 20);
	unpacker->declared = before + member->size;
	struct statvfs disk;
	if (member->size > PIECE_SIZE && fstatvfs(unpacker->bundle->fd, &disk) == 0 && disk.f_blocks &&
	    member->size > (uint64_t)disk.f_bavail * disk.f_frsize)
		return error_errno(ENOSPC, "cannot write to " SPOOL_NAME);
	return NULL;
}

static void release_packed(struct unpacker *unpacker)
{
	uint64_t position = MIN(tar_packed_position(unpacker->tar), unpacker->packed.size);
	if (position - unpacker->released < PIECE_SIZE)
		return;
	file_release_pages(
	    (struct bytes){unpacker->packed.data + unpacker->released, position - unpacker->released});
	unpacker->released = position;
}

static struct error *store(struct unpacker *unpacker, const struct tar_member *member)
{
	struct bundle_reader *bundle = unpacker->bundle;
	struct stored_member stored = {align_up(unpacker->end, sysconf(_SC_PAGESIZE)), member->size,
	                               member->time, 0};
	if (lseek(bundle->fd, (off_t)stored.offset, SEEK_SET) < 0)
		return error_errno(errno, SPOOL_NAME);
	for (uint64_t left = member->size; left;) {
		size_t size = MIN(left, PIECE_SIZE);
		unpacker->damage = error_wrap(tar_read(unpacker->tar, unpacker->piece, size),
		                              "in the member '%s'", member->name);
		if (unpacker->damage)
			return NULL;
		stored.crc = libdeflate_crc32(stored.crc, unpacker->piece, size);
		TRY(write_all(bundle->fd, SPOOL_NAME, unpacker->piece, size));
		release_packed(unpacker);
		progress_advance(bundle->runtime, size);
		left -= size;
	}
	unpacker->end = stored.offset + stored.size;
	interner_add_string(&bundle->names, inner_name(member->name));
	vec_push(&bundle->members, stored);
	return NULL;
}

static struct error *map_member(const struct bundle_reader *bundle,
                                const struct stored_member *member, struct mapped_file *file)
{
	*file = (struct mapped_file){.status = {.st_mode = S_IFREG,
	                                        .st_size = (off_t)member->size,
	                                        .st_mtim.tv_sec = member->time}};
	return file_map_range(bundle->fd, SPOOL_NAME, member->offset, member->size, &file->bytes);
}

static struct error *take_manifest(struct unpacker *unpacker, const struct tar_member *member)
{
	struct bundle_reader *bundle = unpacker->bundle;
	if (member->size > MANIFEST_SIZE_LIMIT)
		return error_new(MANIFEST_NAME ": larger than the limit of %d MiB",
		                 MANIFEST_SIZE_LIMIT >> 20);
	TRY(store(unpacker, member));
	if (unpacker->damage)
		return NULL;
	AUTO(file_unmap) struct mapped_file file = {0};
	TRY(map_member(bundle, vec_last(&bundle->members), &file));
	TRY(manifest_parse(&bundle->manifest, file.bytes));
	uint64_t total = 0;
	vec_each (line, &bundle->manifest.lines)
		total += line->size;
	progress_begin(bundle->runtime, "Unpacking", total);
	unpacker->has_manifest = true;
	return NULL;
}

static struct error *unpack(struct unpacker *unpacker)
{
	while (!unpacker->damage) {
		struct tar_member member;
		unpacker->damage = error_wrap(tar_next(unpacker->tar, &member),
		                              "in the header of member %zu", unpacker->seen + 1);
		if (member.kind == TAR_END)
			break;
		TRY(check_name(unpacker, &member));
		TRY(check_limits(unpacker, &member));
		if (member.kind == TAR_FILE)
			TRY(text_equal(inner_name(member.name), MANIFEST_NAME)
			        ? take_manifest(unpacker, &member)
			        : store(unpacker, &member));
	}
	return NULL;
}

static const struct stored_member *member_of(const struct bundle_reader *bundle,
                                             const struct manifest_line *line)
{
	uint32_t id = interner_find(&bundle->names, line->member, strlen(line->member));
	return *line->member && id != NO_ID ? &bundle->members.items[id] : NULL;
}

static bool is_whole(const struct stored_member *member, const struct manifest_line *line)
{
	return member && member->size == line->size && member->crc == line->crc;
}

static void say_lost_members(const struct bundle_reader *bundle)
{
	size_t lost = 0;
	vec_each (line, &bundle->manifest.lines) {
		const struct stored_member *member = member_of(bundle, line);
		if (*line->member && !is_whole(member, line))
			runtime_say(bundle->runtime, ++lost <= MOST_NAMED ? SEVERITY_DAMAGE : SEVERITY_DETAIL,
			            "%s: the member '%s' %s", bundle->path, line->member,
			            member ? "does not have the checksum in the manifest, so it is not used"
			                   : "is in the manifest, but not in the bundle");
	}
	if (lost > MOST_NAMED)
		runtime_say(bundle->runtime, SEVERITY_DAMAGE,
		            "%s: there are %zu more members that cannot be used (-v lists them)",
		            bundle->path, lost - MOST_NAMED);
}

static struct error *read_bundle(struct bundle_reader *bundle, struct bytes packed)
{
	AUTO(unpacker_free) struct unpacker unpacker = {
	    .bundle = bundle, .packed = packed, .piece = xmalloc(PIECE_SIZE)};
	TRY(tar_check_library());
	TRY(file_open_temporary(&bundle->fd));
	unpacker.damage = tar_open_input(packed, &unpacker.tar);
	if (unpacker.damage)
		return error_new(
		    "compressed with zstd, but not a bundle, or a damaged one (%s). If it is a "
		    "recording, unpack it with 'zstd -d'",
		    unpacker.damage->message);
	TRY(unpack(&unpacker));
	if (unpacker.damage)
		runtime_say(bundle->runtime, SEVERITY_DAMAGE, "%s: damaged or cut short %s", bundle->path,
		            unpacker.damage->message);
	if (!unpacker.has_manifest)
		return unpacker.damage ? error_new("its manifest cannot be read") : not_a_bundle();
	say_lost_members(bundle);
	return NULL;
}

struct error *bundle_open(const char *path, struct bytes packed, struct runtime *runtime,
                          struct bundle_reader **bundle)
{
	*bundle = NEW(struct bundle_reader);
	**bundle = (struct bundle_reader){.path = path, .runtime = runtime, .fd = -1};
	return error_wrap(read_bundle(*bundle, packed), "%s", path);
}

void bundle_close(struct bundle_reader *bundle)
{
	if (!bundle)
		return;
	close_fd(&bundle->fd);
	manifest_free(&bundle->manifest);
	interner_free(&bundle->names);
	vec_free(&bundle->members);
	free(bundle);
}

const struct manifest *bundle_manifest(const struct bundle_reader *bundle)
{
	return &bundle->manifest;
}

const struct manifest_line *bundle_map(const struct bundle_reader *bundle,
                                       const struct bundle_key *key, struct mapped_file *file)
{
	*file = (struct mapped_file){0};
	const struct manifest_line *line = bundle ? manifest_find(&bundle->manifest, key) : NULL;
	if (!line || !is_whole(member_of(bundle, line), line))
		return NULL;
	struct error *error = map_member(bundle, member_of(bundle, line), file);
	if (!error)
		return line;
	runtime_say_error(bundle->runtime, SEVERITY_DAMAGE, error);
	return NULL;
}

bool bundle_lists(const struct bundle_reader *bundle, const struct bundle_key *key)
{
	return bundle && manifest_find(&bundle->manifest, key);
}

/*
 * A manifest lists what a bundle holds and lacks. A bundle is a recording with the files that it
 * needs. docs/bundle.md gives the folders, and every later release must read them and this format.
 *
 * The first line is "hotlens-bundle 1". Each further line has these columns between tabs, in which
 * %XX stands for a byte that is not printable ASCII, and for '%':
 *
 *   role          recording, recording-part, kallsyms, given-kallsyms, kcore, binary, debug,
 *                 debug-part, jit-map, jit-dump, source, stale-source or data
 *   member        its name inside BUNDLE_FOLDER, or empty if the file was not found
 *   size, crc32   of the member, in decimal and in hex as gzip computes it
 *   binary, build id, inode   whose file it is, as recorded; the inode is 0 if there is none
 *   asked for as  the path in the debug information, or the number of a recording-part
 *   found at      where the file was, which is what messages and headings call it
 *
 * The last line may be "# checksum" and the CRC-32 of the lines before it; a mismatch is refused.
 * A reader skips unknown roles and further columns, so later releases may add both.
 *
 * In a member's name, a control character, a backslash or a byte that is not UTF-8 becomes '_'.
 * perf does not find such a file in an unpacked bundle, but hotlens does, through the manifest.
 */
#pragma once

#include "base/error.h"
#include "base/interner.h"
#include "base/strbuf.h"

/* Raised only for a change that an older reader would misread; it skips unknown roles. */
#define BUNDLE_LAYOUT 1
#define BUNDLE_FOLDER "hotlens-bundle"
#define MANIFEST_NAME "manifest.tsv"

enum {
	BUNDLE_MEMBER_LIMIT = 200000,
	MANIFEST_SIZE_LIMIT = 128 << 20,
};

/* Returns how much a file of that size may unpack to. */
uint64_t bundle_size_limit(uint64_t packed_size);

enum bundle_role {
	ROLE_RECORDING,
	ROLE_RECORDING_SHARD, /* data.N of a folder; N is what is asked for */
	ROLE_KALLSYMS,
	ROLE_GIVEN_KALLSYMS, /* named with --kallsyms, so it comes before the vmlinux's symbols */
	ROLE_KCORE,
	ROLE_BINARY,
	ROLE_DEBUG,
	ROLE_RELATED, /* a dwz, .dwo or .dwp file */
	ROLE_JIT_MAP,
	ROLE_JIT_DUMP,
	ROLE_SOURCE,
	ROLE_STALE_SOURCE, /* it had been edited since the build */
	ROLE_DATA,         /* a mapped file that holds no code; it has no member */
	ROLE_COUNT,
};

const char *bundle_role_name(enum bundle_role role);

/* A key says what a file is needed as. Texts that do not apply are NULL or empty. */
struct bundle_key {
	enum bundle_role role;
	const char *binary; /* the image, as the recording names it */
	const char *build_id;
	uint64_t inode;
	const char *asked; /* the path by which debug information refers to the file */
};

struct manifest_line {
	struct bundle_key key;
	const char *member; /* inside BUNDLE_FOLDER; empty if the file was not found */
	const char *origin; /* where it was found */
	uint64_t size;
	uint32_t crc;
};

/* A zeroed one is empty. No text of its lines is NULL. */
struct manifest {
	VEC(struct manifest_line) lines;
	struct interner keys; /* like `lines` */
	struct arena arena;
};

/* Copies the line, unless there is one with its key. */
void manifest_add(struct manifest *manifest, const struct manifest_line *line);

/* Returns NULL if no line has the key. It is thread-safe. */
const struct manifest_line *manifest_find(const struct manifest *manifest,
                                          const struct bundle_key *key);

void manifest_format(const struct manifest *manifest, struct strbuf *text);

/* Fills an empty one. Errors do not name the bundle. */
struct error *manifest_parse(struct manifest *manifest, struct bytes text) MUST_CHECK;
void manifest_free(struct manifest *manifest);

/*
 * An open archive. Its members are unpacked side by side into one unlinked file, and their names
 * are only ever compared: none reaches the file system. Read-only once it is open.
 */
#pragma once

#include "archive/manifest.h"
#include "base/file.h"
#include "base/file_kind.h"
#include "base/runtime.h"

#define ZSTD_FIRST_BYTE 0x28

struct profile_archive;

/*
 * `packed` is a mapped file. An archive that is cut short or has a damaged member opens with the
 * rest, and the runtime is told. Close it even after an error.
 */
struct error *profile_archive_open(const char *path, struct bytes packed, struct runtime *runtime,
                                   struct profile_archive **archive) MUST_CHECK;

/* NULL is ignored. Files that were mapped stay valid. */
void profile_archive_close(struct profile_archive *archive);

const struct manifest *profile_archive_manifest(const struct profile_archive *archive);

/*
 * NULL unless the file is there and whole; also if `archive` is NULL. Else the file is mapped, with
 * the member's time in its status.
 */
const struct manifest_line *profile_archive_map(const struct profile_archive *archive,
                                                const struct archive_key *key,
                                                struct mapped_file *file);

/* Whether the manifest has such a line; false if `archive` is NULL. */
bool profile_archive_lists(const struct profile_archive *archive, const struct archive_key *key);

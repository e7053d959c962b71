/*
 * An open bundle. Its members are unpacked side by side into one unlinked file, and their names
 * are only ever compared: none reaches the file system. Read-only once it is open.
 */
#pragma once

#include "base/file.h"
#include "base/file_kind.h"
#include "base/runtime.h"
#include "bundle/manifest.h"

#define ZSTD_FIRST_BYTE 0x28

struct bundle_reader;

/*
 * `packed` is a mapped file. A bundle that is cut short or has a damaged member opens with the
 * rest, and the runtime is told. Close it even after an error.
 */
struct error *bundle_open(const char *path, struct bytes packed, struct runtime *runtime,
                          struct bundle_reader **bundle) MUST_CHECK;

/* A NULL bundle is ignored. Files that were mapped stay valid. */
void bundle_close(struct bundle_reader *bundle);

const struct manifest *bundle_manifest(const struct bundle_reader *bundle);

/*
 * Maps the file, with the member's time in its status. Returns NULL if the file is absent or
 * damaged, or if `bundle` is NULL.
 */
const struct manifest_line *bundle_map(const struct bundle_reader *bundle,
                                       const struct bundle_key *key, struct mapped_file *file);

/* Tells whether the manifest has such a line; false if `bundle` is NULL. */
bool bundle_lists(const struct bundle_reader *bundle, const struct bundle_key *key);

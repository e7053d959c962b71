/*
 * The files behind an image, and a place for the state of those who read more from them than
 * symbols. Everything here is thread-safe and lives as long as the image set.
 */
#pragma once

#include "bundle/reader.h"
#include "image/elf/elf_file.h"
#include "image/image.h"

/* The file with the code and .eh_frame, or NULL. Its addresses are the image's. */
const struct elf_file *image_runtime_file(struct image *image);

/*
 * The file with .debug_info or .debug_frame, or NULL: the runtime file itself, or a separate one.
 * The first call may ask a debuginfod server.
 */
const struct elf_file *image_debug_file(struct image *image);

/*
 * A file that the debug file refers to, such as a dwz, .dwo or .dwp file, or NULL. `path` is tried
 * under --symfs or the container's root and, if relative, beside the debug file; then its base name
 * beside the debug file and the binary. With a `build_id` (else NULL) the file must have that id,
 * and build-id folders and debuginfod are tried too. Each call opens the file anew.
 */
const struct elf_file *image_find_related_file(struct image *image, const char *path,
                                               const struct build_id *build_id);

/* Returns a local copy of a source file from debuginfod, for the caller to free; or NULL. */
char *image_fetch_source(struct image *image, const char *path);

/* Returns the prefix of the recorded machine's paths: --symfs, a container's root or NULL. */
const char *image_root(struct image *image);

/*
 * Maps one of the image's files from the recording's bundle, and returns where it was found when
 * it was packed. NULL if there is no such file, or no bundle.
 */
const char *image_map_bundled(struct image *image, enum bundle_role role, const char *asked,
                              struct mapped_file *file);

/*
 * These tell whether a file may be used for its path alone: one of this machine, and one under the
 * image's root. A bundle is from another machine or time, so with one only --symfs allows it.
 */
bool image_trusts_host(const struct image *image);
bool image_trusts_paths(const struct image *image);

/*
 * Tells whether the owners of the image's files could read a file that those name. Where no owner
 * is known, as in a bundle, it must be public, or under --symfs or `given_folder` (may be NULL).
 */
bool image_owners_can_read(struct image *image, const char *path, const struct stat *status,
                           const char *given_folder);

/* As recorded, else that of the file found. */
struct build_id image_build_id(struct image *image);

/* Keeps image_set_say_problems from naming an image that the result does not depend on. */
void image_forget_problem(struct image *image);

/*
 * Replaces images of `set` that are not loaded yet by the same binaries of `earlier` that are, so
 * that recordings which are read one by one load each build once. Ids stay, and nothing can be
 * added afterwards. The two sets may be freed in any order.
 */
void image_set_borrow(struct image_set *set, const struct image_set *earlier);

/* Returns the set, which now lives until one more call of image_set_free. */
struct image_set *image_set_keep(struct image_set *set);

struct runtime *image_runtime(const struct image *image);

enum image_slot {
	IMAGE_SLOT_LINES,
	IMAGE_SLOT_DATA,
	IMAGE_SLOT_FRAMES,
	IMAGE_SLOT_CODE,
	IMAGE_SLOT_FOLDING,
	IMAGE_SLOT_GO_LINES,
	IMAGE_SLOT_COUNT,
};

/*
 * Returns what `make` returned for this image; it is called once, on first use. Unless that was
 * NULL, `release` gets it when the set is freed, before any file is closed.
 */
void *image_slot(struct image *image, enum image_slot slot, void *(*make)(struct image *image),
                 void (*release)(void *state));

bool image_has_jit_lines(struct image *image);

/* The source position that a jitdump gives for an address of JIT code. */
bool image_jit_line(struct image *image, uint64_t address, const char **path, uint32_t *line);

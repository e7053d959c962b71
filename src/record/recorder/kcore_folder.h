/* The folder that --kcore makes of a recording: `data`, and the kernel's code in `kcore_dir`. */
#pragma once

#include "base/error.h"

/* A zeroed one may be closed. */
struct kcore_folder {
	char *temporary_path; /* NULL once it has its name */
};

/* Makes the folder beside `path`, and copies the running kernel's code and symbols there. */
struct error *kcore_folder_open(struct kcore_folder *folder, const char *path) MUST_CHECK;
struct error *kcore_folder_commit(struct kcore_folder *folder, const char *path) MUST_CHECK;

/* Removes the folder unless it was committed. */
void kcore_folder_close(struct kcore_folder *folder);

bool is_kcore_folder(const char *path);

/* Renames a recording that is not empty to PATH.old. Either may be a file or such a folder. */
struct error *recording_keep_old(const char *path) MUST_CHECK;

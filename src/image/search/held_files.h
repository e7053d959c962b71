/*
 * The binaries of a live recording, kept open from one image set to the next. A process goes on
 * running a file that has been replaced, and by then no path leads to it.
 */
#pragma once

#include "base/key_table.h"
#include "image/image.h"

/* Zeroed, it is ready. It must outlive the sets that it was given. */
struct held_files {
	struct key_table files; /* from an identity to its struct elf_file *, or NULL */
};

/*
 * Opens the binaries that are new in the set, and closes those that it lacks. No other set may
 * still use them, and no other thread this set.
 */
void held_files_update(struct held_files *held, struct image_set *set);

/* Opens the binary of one image that has not been loaded yet. */
void held_files_add(struct held_files *held, struct image *image);

/* A set for the binaries of this machine's processes, which never waits for a server. */
struct image_set *image_set_of_running_programs(const struct arch *arch, struct runtime *runtime);

void held_files_free(struct held_files *held);

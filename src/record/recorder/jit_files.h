/*
 * A container's perf maps and jitdumps go when it does. So they are held open while it is recorded,
 * and copied to the build-id cache under ids that the recording lists.
 */
#pragma once

#include "base/key_table.h"
#include "perfdata/writer.h"
#include "record/host.h"

/* Set `host` and `is_wanted`, and leave the rest zero. */
struct jit_files {
	struct host *host;
	bool is_wanted;
	struct key_table seen; /* the pids that had JIT code */
	VEC(struct jit_container) processes;
	size_t open_count;
};

void jit_files_free(struct jit_files *files);

/* Takes each mapping of code. `parent` is the process that forked the mapping's, or 0. */
void jit_files_note_mapping(struct jit_files *files, const struct mmap_record *mapping,
                            int32_t parent);
void jit_files_note_fork(struct jit_files *files, const struct task_record *task);

/* Opens the maps that have appeared since the last call. Call it a few times a second. */
void jit_files_look(struct jit_files *files);

/*
 * Copies the files as they are now, and lists them in the writer; without a folder, it warns that
 * they are lost. May be called again.
 */
void jit_files_store(struct jit_files *files, const char *cache_folder, struct writer *writer);

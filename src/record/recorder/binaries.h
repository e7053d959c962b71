/*
 * The binaries that a recording needs. Each is mapped here as soon as it is seen to be mapped,
 * while its process and container still exist, and is cached at the end if any sample fell into it.
 */
#pragma once

#include "base/file.h"
#include "base/interner.h"
#include "perfdata/writer.h"
#include "record/host.h"
#include "record/recorder/jit_files.h"

#define KERNEL_NAME "[kernel.kallsyms]"

enum {
	KERNEL_PID = -1,
	RECENT_PAGES = 1024,
};

enum binary_choice {
	BINARIES_SAMPLED,
	BINARIES_OF_SAMPLED_PROCESSES, /* for stacks that are unwound later */
	BINARIES_ALL,
};

struct binary {
	const char *path;
	struct build_id build_id;
	struct mapped_file held; /* keeps the content without using up a file descriptor */
	bool is_kernel, is_found, is_needed, is_cached;
};

struct binary_set {
	struct host *host;
	const char *cache_folder; /* NULL for no caching */
	enum binary_choice choice;
	const struct arch *arch;
	bool kernel_is_hidden; /* kallsyms gives this user no addresses */
	size_t held_count;
	VEC(struct binary) binaries;
	struct interner identities; /* numbered as `binaries` */
	struct key_table mappings;  /* pid, start, end, binary */
	struct key_table parents;   /* pid: the pid that it was forked from */
	struct key_table sampled;   /* pid, page */
	struct jit_files jit_files;
	uint64_t recent[RECENT_PAGES]; /* spares most addresses the look-up in `sampled` */
};

void binaries_init(struct binary_set *set, struct host *host, const char *cache_folder,
                   enum binary_choice choice);
void binaries_free(struct binary_set *set);

/* A mapping of code, the kernel's with KERNEL_PID. Returns the build id, if one is to be had. */
struct build_id binaries_note_mapping(struct binary_set *set, const struct mmap_record *mapping);
void binaries_note_fork(struct binary_set *set, const struct task_record *task);
void binaries_note_sample(struct binary_set *set, const struct sample *sample);

/* Starts on the next file: forgets the samples, and the mappings apart from the kernel's. */
void binaries_forget_processes(struct binary_set *set);

/* Lists those that are needed so far in the writer, and caches them. May be called again. */
void binaries_store(struct binary_set *set, struct writer *writer);

/* Lists the kernel and all its modules, for a stream, whose header comes first. */
void binaries_list_kernel(const struct binary_set *set, struct writer *writer);

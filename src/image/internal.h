/* The files that implement image.h and files.h share this. Nothing else includes it. */
#pragma once

#include "base/interner.h"
#include "base/key_table.h"
#include "base/sort.h"
#include "base/text.h"
#include "image/elf/elf_tables.h"
#include "image/elf/unnamed.h"
#include "image/jit/jit.h"
#include "image/kernel/kallsyms.h"
#include "image/kernel/kcore.h"
#include "image/search/debuginfod.h"
#include "image/search/files.h"

/* A problem says why an image has no names. The worst one found is kept. */
enum problem {
	PROBLEM_NONE,
	PROBLEM_MISSING,   /* the text is only the name: these are told together */
	PROBLEM_EXPLAINED, /* the text is a whole warning */
	PROBLEM_DAMAGED,
};

enum {
	MANY_IMAGES = 1000
};

/* A run of offsets that is loaded at one address. */
struct load_range {
	uint64_t offset, address, size;
	uint64_t stored_size; /* the rest is filled with zeros */
};

struct image {
	/* These are written while loading, and lie together since every look-up reads them. */
	struct once loaded;
	bool demangles;
	bool is_set_aside;
	bool is_linear; /* address = offset + bias; otherwise see `ranges` */
	uint64_t bias;
	VEC(struct load_range) ranges;
	_Atomic(const char *) *shown_names; /* one for each symbol; NULL until asked for */
	struct symbol_table symbols;

	struct image_set *set;
	struct image_identity identity;
	const char *short_name;
	bool is_named_by_user;
	struct image *twin;               /* the same build in the next of several merged recordings */
	struct jit_source *jit;           /* NULL unless it is JIT code */
	const struct elf_file *held_file; /* see held_files.h; may be NULL */

	/* Written while loading, then read-only. */
	struct arena arena;
	const char *root; /* put before the recording's paths: --symfs, a container's root or "" */
	const char *path; /* as the recorded machine knew the binary */
	struct build_id build_id; /* as recorded, else that of the file found */
	const struct elf_file *runtime_file;
	const struct elf_file *symbol_file; /* whose .symtab is used; may be NULL */
	const struct arch *arch;
	bool is_big_endian, is_ada;
	enum problem problem;
	const char *problem_text;
	bool is_problem_said;
	bool lacks_map;                       /* the problem's text is only the name of a perf map */
	VEC(struct elf_relocation) got_slots; /* by location */
	VEC(struct sort_pair) parts;          /* from the start of each to that of its function */
	size_t stub_name_bytes;
	struct unnamed_functions *unnamed; /* NULL unless it is stripped */
	struct go_table *go_table;         /* NULL unless it is a Go program without DWARF */
	struct strbuf perf_map;
	struct jit_dump *jit_dump;

	/* Made on first use. */
	struct once files_taken_up, disk_searched, server_asked, marks_read, code_relocations_read,
	    language_known;
	const struct elf_file *debug_file;
	VEC(struct sort_pair) marks;                 /* from an address to an enum content_kind */
	VEC(struct elf_relocation) code_relocations; /* by location, which is made an address */
	struct slot {
		struct once made;
		void *state;
		void (*release)(void *state);
	} slots[IMAGE_SLOT_COUNT];

	pthread_mutex_t lock; /* of the rest */
	VEC(struct elf_file *) open_files;
	VEC(struct related_file {
		char *asked;
		const struct elf_file *file; /* NULL if it was not found */
	}) related_files;
	struct key_table demangled; /* from a name's pointer to the shown name's */
	struct arena demangled_text;
};

/* A kernel's symbol list and memory, from a recording's kcore_dir or from the running kernel. */
struct kernel_view {
	struct once symbols_read, memory_opened;
	struct kallsyms symbols;
	struct kcore *memory;
};

struct image_set {
	size_t united_count; /* of the recordings, if it is of several; the options are the first's */
	unsigned users;
	struct image_options options;
	struct runtime *runtime;
	const char *cache_folder; /* the build-id cache; may be NULL */
	string_vec debug_dirs;
	bool symfs_is_flat;   /* it holds files by their base names */
	bool is_vouched_for;  /* by --symfs / */
	bool is_this_machine; /* the recording was made here, and no --symfs says otherwise */
	bool is_other_arch;
	bool is_this_release; /* and under the release of the kernel that runs now */
	struct once proc_depth_read, event_clock_read;
	int proc_depth;
	struct clock_pair event_clock; /* its time is 0 if it cannot be read */
	struct arena arena;
	struct interner identities;
	struct strbuf identity_key; /* only to save allocations */
	atomic_uint maps_sought;
	struct once maps_listed;
	bool has_listed_maps;
	struct key_table listed_maps; /* the pids that have a file in /tmp */
	/* Block N holds 2^N images, so that none moves while other threads use it. */
	struct image *blocks[32];
	_Atomic uint32_t count;
	VEC(struct image *) borrowed; /* in their place, if any is of another set */
	struct kernel_view recorded_kernel, running_kernel;
	struct once kallsyms_chosen;
	struct kallsyms stored_kallsyms;
	const struct kallsyms *kallsyms;
	bool kallsyms_is_cached;
	struct debuginfod debuginfod;
};

/* image.c */
void image_release(struct image *image);
void image_note_problem(struct image *image, enum problem problem, const char *format, ...)
    PRINTF_LIKE(3);
void image_say_damage(struct image *image, struct error *error);
const struct elf_file *image_keep_file(struct image *image, struct elf_file *file);

/* Takes the layout from the binary, or else from its debug file. False if neither is found. */
bool image_adopt_files(struct image *image);

/* set_aside.c */
/* Opens a binary as elf_open does, in the way that is cheapest for what will become of it. */
struct error *image_open_binary(const struct image *image, const char *path, struct elf_file **file)
    MUST_CHECK;
void image_set_files_aside(struct image *image);

/* Loads the image. Call it before looking into any of its files, unless you are loading it. */
void image_take_up_files(struct image *image);

/* packing.c */
struct elf_file *open_bundled_elf(struct image *image, enum bundle_role role, const char *asked);
bool is_bundled_as_data(const struct image *image);

/* locate.c: each of these sets runtime_file, or notes a problem. */
bool locate_try_binary(struct image *image, const char *path);
bool locate_in_bundle(struct image *image);
bool locate_by_build_id(struct image *image);
void locate_program(struct image *image);
void locate_vdso(struct image *image);
void locate_module(struct image *image);

/* Returns the path of the -k option's file, to be freed; NULL if there is no such option. */
char *locate_given_vmlinux(const struct image_set *set);

/* Returns the path of a file in the build-id cache's entry for the id, to be freed; or NULL. */
char *locate_in_cache(const struct image_set *set, const struct build_id *id, const char *name);

/* Returns the number in /proc of the process that now has the image's pid; see base/proc.h. */
int locate_process(struct image *image);

/* The recorded file, if its path or a running process still leads to it; else NULL. */
struct elf_file *locate_mapped_file(struct image *image);

/* "/proc/PID/root" if the process still runs and has a file system of its own; else "". */
const char *locate_container_root(struct image *image);

/* mapped_identity.c: why the file may not be the one that ran, build ids aside; or NULL. */
const char *doubt_about_file(const struct image *image, const struct elf_file *file);

/* These are for use while loading; image_debug_file is for afterwards. */
const struct elf_file *find_debug_file_for_symbols(struct image *image);
const struct elf_file *open_mini_debug_info(struct image *image);

/* elf_symbols.c */
void load_elf_symbols(struct image *image);
void read_got_slots(struct image *image);

/* function_parts.c */
/*
 * Takes a local symbol without a type, before it is added. Returns true if the last symbol now
 * covers it. A part that lies elsewhere is only marked, for join_distant_parts.
 */
bool join_to_last_symbol(struct image *image, struct symbol *symbol, bool last_has_size);
void join_distant_parts(struct image *image);

/* kernel.c */
void load_kernel(struct image *image);
const struct kallsyms *best_kallsyms(struct image_set *set);
bool prefers_kallsyms(const struct image_set *set); /* to the symbols of a vmlinux */
const kallsym_vec *module_kallsyms(struct image *image, const struct kallsyms **kallsyms);
struct kcore *recorded_kernel_memory(struct image_set *set);
void load_module_from_kallsyms(struct image *image);
bool read_recorded_kernel_memory(struct image *image, uint64_t address, struct bytes *bytes);
bool read_running_kernel_memory(struct image *image, uint64_t address, struct bytes *bytes);

/* jit.c */
void load_jit(struct image *image);

/* This is what is known of a JIT image before it is loaded, and of the file that it then read. */
struct jit_source {
	struct jit_process process;
	bool was_sought;
	bool is_growing;  /* a recorder fills the image; see growing_dump.h */
	const char *file; /* NULL if none was read */
	struct timespec written;
	off_t size;
};

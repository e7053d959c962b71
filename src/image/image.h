/*
 * An image is one binary that a recording names: a program, a library, the kernel, a module, the
 * vDSO or a process's JIT code. Nothing is opened until it is asked for; after the images have been
 * added, every function here may be called from any thread.
 *
 * Three kinds of number are kept apart:
 *   run-time address  where the code was in the process or kernel; only the timeline sees these
 *   offset            a byte of an image, the same in every process: see enum image_kind
 *   address           the same byte as the binary's symbols and debug information call it
 */
#pragma once

#include "arch/arch.h"
#include "base/arena.h"
#include "base/build_id.h"
#include "base/runtime.h"
#include "base/vec.h"

#include <time.h>

enum image_kind {
	IMAGE_FILE,    /* offset: in the file */
	IMAGE_VDSO,    /* offset: from the start of the mapping */
	IMAGE_KERNEL,  /* offset: the run-time address */
	IMAGE_MODULE,  /* offset: from load_address, where the module's text was */
	IMAGE_KSYMBOL, /* BPF or trampoline code, one symbol called `name`; offset: from its start */
	IMAGE_JIT,     /* executable anonymous memory of process `pid`; offset: the run-time address */
	IMAGE_MEMORY,  /* [heap], [stack], //anon and the like, no symbols; offset: run-time address */
};

/* An identity is what the recording says of an image. */
struct image_identity {
	enum image_kind kind;
	/* As recorded, but "[kernel.kallsyms]" without its reference symbol, "/tmp/perf-PID.map" for
	 * JIT. */
	const char *name;
	struct build_id build_id;
	uint64_t inode, inode_generation, mapped_at; /* each 0 if not recorded */
	uint64_t code_offset, code_size; /* FILE: of its first mapping of code, if it has one */
	int32_t pid;                     /* the first process that mapped it */
	bool is_32_bit;                  /* VDSO: mapped below 4 GiB */
	bool is_jit_dump;                /* JIT: the functions of its jitdump; see image/jit/jit.h */
	const char *reference_symbol;    /* KERNEL: such as "_text"; may be NULL */
	uint64_t load_address; /* KERNEL: of that symbol, 0 if hidden. MODULE, KSYMBOL: start */
	uint64_t size;         /* KERNEL, MODULE, KSYMBOL */
};

/* This is one moment by the calendar and by the clock of the events, in nanoseconds. */
struct clock_pair {
	uint64_t time_of_day, time;
};

/* The options say where to look for files, and what the recording says of its machine. */
struct image_options {
	const char *symfs, *vmlinux, *kallsyms, *build_id_dir; /* NULL if not given */
	const char *debug_dirs; /* unpacked debug packages, with colons between; or NULL */
	bool ignore_vmlinux;
	bool modules;
	bool demangle, demangle_kernel;

	const char *recording_path;  /* a file, or a folder that may hold kcore_dir */
	bool is_live;                /* the recording still grows, so its file's time says nothing */
	struct timespec recorded_at; /* the recording's mtime; 0 if unknown */
	uint64_t first_sample_time;  /* 0 if unknown */
	struct clock_pair clock_reference; /* 0 if none was recorded */
	bool has_clock;                    /* the events use `clock`, not their own */
	int32_t clock;
	const struct arch *arch; /* NULL if unknown */
	bool is_big_endian;
	const char *kernel_release;         /* NULL if unknown */
	const char *host_name;              /* NULL if unknown */
	const struct bundle_reader *bundle; /* that the recording came in; or NULL */
	struct bytes embedded_kallsyms;     /* simpleperf stores the kernel's in the recording */
};

enum symbol_origin {
	SYMBOL_NAMED,
	SYMBOL_PLT,     /* a stub, called "name@plt" */
	SYMBOL_UNNAMED, /* a stripped function, bounded by its unwind entry and called "0x<start>" */
};

/* Lives as long as its image set, so its pointer is its identity. */
struct symbol {
	uint64_t start, end; /* addresses */
	const char *name;    /* as in the binary: not demangled */
	const char *file;    /* the source file of a local symbol, if the symbol table says; or NULL */
	uint8_t origin;      /* enum symbol_origin */
	uint8_t binding;     /* STB_* */
	uint8_t type;        /* STT_* */
	bool is_thumb : 1;
	bool is_part : 1;   /* it lies apart from the rest of its function, whose name it has */
	bool has_twin : 1;  /* private: another function's symbol has the same start and end */
	uint32_t enclosing; /* private: how far back the symbol is that this one starts in, or 0 */
};

struct image;
struct image_set;

/* The options' strings must outlive the set. */
struct image_set *image_set_new(const struct image_options *options, struct runtime *runtime);
void image_set_free(struct image_set *set);

/*
 * The dense id of the image, which is added if new. Images are the same if kind, name, build id,
 * inode and word size are (and load address, for kernel code). Copies the strings.
 * Not thread-safe, but other threads may be using images that were added earlier.
 */
uint32_t image_set_add(struct image_set *set, const struct image_identity *identity);
uint32_t image_set_count(const struct image_set *set);
struct image *image_set_get(const struct image_set *set, uint32_t id);

/* Adds a binary that the user named, to be read with no recording. */
struct error *image_set_open(struct image_set *set, const char *path, uint32_t *id) MUST_CHECK;

/* Fails if a file or folder named in the options cannot be used. */
struct error *image_set_check_options(struct image_set *set) MUST_CHECK;

/*
 * Names the binaries that were needed so far and are missing or differ from the recorded ones, each
 * once and in a few lines. Freeing the set does it too. No other thread may be using the set.
 */
void image_set_say_problems(struct image_set *set);

/*
 * Finds the image's files and reads its symbols, once. What is missing, mismatched or damaged is
 * said through the runtime. The functions below call it when they need to.
 */
void image_load(struct image *image);

/* Gives back the memory of what has been read of its files; it is read again if needed. */
void image_release_pages(struct image *image);

const struct image_identity *image_identity(const struct image *image);

/* perf's two names: "libc.so.6", "[zram]", "[JIT] tid 7"; and the path that script prints. */
const char *image_short_name(struct image *image);
const char *image_long_name(struct image *image);

/* Returns the binary's architecture if it was found, else the recording's, or NULL. */
const struct arch *image_arch(struct image *image);
bool image_is_big_endian(struct image *image);

/* These return false if there is no binary to tell, or none of its segments holds the byte. */
bool image_offset_to_address(struct image *image, uint64_t offset, uint64_t *address);
bool image_address_to_offset(struct image *image, uint64_t address, uint64_t *offset);

/* Returns the symbol that covers the byte, or NULL. */
const struct symbol *image_symbol_at(struct image *image, uint64_t address);
const struct symbol *image_symbol_at_offset(struct image *image, uint64_t offset);

struct offset_run {
	uint64_t first, size;
};

/* image_symbol_at_offset, and offsets around this one that have the same answer. */
const struct symbol *image_symbol_around(struct image *image, uint64_t offset,
                                         struct offset_run *run);

/* The symbols by address, one for each start, without the SYMBOL_UNNAMED; returns their count. */
size_t image_symbols(struct image *image, const struct symbol **symbols);

/*
 * The name to show: demangled, unless the options say not to. Folded code has the names of all its
 * functions, "a or b". Cached. Namesakes are told apart in query/namesakes.h.
 */
const char *image_symbol_name(struct image *image, const struct symbol *symbol);

/* Returns a number that is equal for the parts of a function, and for all its JIT compilations. */
uint64_t image_function_key(struct image *image, const struct symbol *symbol);

/* The bytes from `address` to the end of its section or segment. The error says how to get them. */
struct error *image_read(struct image *image, uint64_t address, struct bytes *bytes) MUST_CHECK;

/* The name with its parameters, such as "work(double)", whatever the options say. Free it. */
char *symbol_full_name(const struct symbol *symbol);

/* Any symbol name as it is shown, for a name that lives as long as the image set. Cached. */
const char *image_demangle(struct image *image, const char *name);

/* Another name of the symbol, which lost to the one shown; NULL once `index` is past the last. */
const char *image_symbol_alias(struct image *image, const struct symbol *symbol, size_t index);

enum content_kind {
	CONTENT_UNKNOWN, /* no mapping symbol says, as in a stripped binary */
	CONTENT_CODE,    /* on Arm: not Thumb */
	CONTENT_THUMB,
	CONTENT_DATA,
};

/* Returns what Arm, AArch64 and RISC-V mapping symbols say of an address, and where that ends. */
enum content_kind image_content_at(struct image *image, uint64_t address, uint64_t *end);

/* The name of what the loader puts in the GOT slot at the address, not demangled; or NULL. */
const char *image_got_slot_name(struct image *image, uint64_t address);

/*
 * A kernel module's code is not linked yet. This gives the symbol and addend of the first
 * relocation in `size` bytes at an address. A target in the module itself also has an address.
 */
struct code_relocation {
	uint64_t location;
	const char *name; /* not demangled; "" for a place in a section */
	int64_t addend;
	bool is_defined;
	uint64_t symbol_address;
};

bool image_relocation_in(struct image *image, uint64_t address, uint64_t size,
                         struct code_relocation *relocation);

/*
 * A set that borrows its images from `sets`, and must be freed before them. Nothing can be added to
 * it. `ids[N]` is filled with the new id of each image of set N.
 *
 * Images are one binary if their build ids are equal. One without is another's twin only if both
 * are the same file of one machine, and that has not changed since either was recorded.
 */
struct image_set *image_set_unite(struct image_set *const *sets, size_t count, u32_vec *ids);

/* Returns what to subtract from an offset in `image` to get its stand-in's: KASLR's shift. */
uint64_t image_offset_shift(const struct image *image, const struct image *stand_in);

/* Returns the build-id cache's path, to be freed, or NULL for none. `chosen` may be NULL. */
char *cache_folder_find(const char *chosen);

/*
 * Lists where distributions and kernel builds leave the kernel's binary. `release` may be NULL. A
 * name without it could be any kernel's, and is listed only if the caller `can_verify` it.
 */
string_vec vmlinux_paths(const char *release, bool can_verify, struct arena *arena);

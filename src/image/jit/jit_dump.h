/* A jitdump file: the names, code and source lines of what a process compiled while it ran. */
#pragma once

#include "base/arena.h"
#include "base/file.h"
#include "base/vec.h"
#include "image/jit/jit.h"

/* Code that shares its run-time addresses with other code is given an address from here on. */
#define JIT_SPARE_ADDRESSES BIT(62)

struct jit_function {
	uint64_t start, size; /* in the image */
	const char *name;
	const uint8_t *code;  /* NULL if it stands for several functions */
	uint64_t compiled_at; /* the run-time address that its code and line records speak of */
	size_t first_line, line_count;
	struct bytes eh_frame; /* empty if the runtime gave no unwind rules */
};

/* Run-time addresses that some function held. */
struct jit_extent {
	uint64_t start, end;
	bool was_reused;
};

struct jit_line {
	uint64_t address;
	const char *path;
	uint32_t line;
};

struct jit_dump {
	struct mapped_file file;
	uint16_t elf_machine;
	bool is_big_endian;
	bool counts_cycles; /* its times are of the CPU's counter */
	bool is_cut;        /* it ends within a record */
	VEC(struct jit_function) functions;
	VEC(struct jit_placement) placements;
	VEC(struct jit_line) lines;
	size_t header_size, settled_size; /* the records up to the latter wait for no others */
	uint64_t line_bias;               /* what the writer added to the address of each line */

	/* Made by jit_dump_arrange, which also sorts the functions by start. */
	VEC(struct jit_extent) extents;
	size_t undecided; /* how many ranges held several functions at unknown times */
	struct arena names;
};

/* With an error, `*dump` holds what came before the fault, or is NULL. */
struct error *jit_dump_open(const char *path, struct jit_dump **dump) MUST_CHECK;

/* Opens a mapped jitdump, and takes over the mapping. */
struct error *jit_dump_open_mapped(const char *path, struct mapped_file file,
                                   struct jit_dump **dump) MUST_CHECK;

/* Reads bytes that the caller keeps for as long as the dump. */
struct error *jit_dump_read(const char *path, struct bytes bytes, struct jit_dump **dump)
    MUST_CHECK;

/* A NULL dump is ignored. */
void jit_dump_close(struct jit_dump *dump);

/* Gives every function addresses of its own, and the placements the times of the recording. */
void jit_dump_arrange(struct jit_dump *dump, const struct jit_process *process);

/* Returns the last extent that overlaps the run-time addresses, or NULL. */
const struct jit_extent *jit_dump_extent_in(const struct jit_dump *dump, uint64_t start,
                                            uint64_t end);

const struct jit_function *jit_dump_function_at(const struct jit_dump *dump, uint64_t address);
bool jit_dump_code_at(const struct jit_dump *dump, uint64_t address, struct bytes *code);
const struct jit_line *jit_dump_line_at(const struct jit_dump *dump, uint64_t address);

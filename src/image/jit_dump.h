/* A jitdump file: the names, code and source lines of what a process compiled while it ran. */
#pragma once

#include "base/file.h"
#include "base/vec.h"

struct jit_function {
	uint64_t start, size;
	const char *name;
	const uint8_t *code;
	uint64_t compiled_at; /* the address that the line records speak of, since code can move */
	size_t first_line, line_count;
	size_t order; /* in the file */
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
	VEC(struct jit_function) functions; /* by start; of those with one start, only the newest */
	VEC(struct jit_line) lines;
	uint64_t line_bias; /* what the writer added to the address of each line */
	size_t replaced;    /* how many functions lost their place to one of another name */
};

/* With an error, `*dump` holds what came before the fault, or is NULL. */
struct error *jit_dump_open(const char *path, struct jit_dump **dump) MUST_CHECK;

/* The same; takes over the mapping. */
struct error *jit_dump_open_mapped(const char *path, struct mapped_file file,
                                   struct jit_dump **dump) MUST_CHECK;

/* NULL is ignored. */
void jit_dump_close(struct jit_dump *dump);

bool jit_dump_code_at(const struct jit_dump *dump, uint64_t address, struct bytes *code);
const struct jit_line *jit_dump_line_at(const struct jit_dump *dump, uint64_t address);

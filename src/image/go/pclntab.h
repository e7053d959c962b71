/*
 * Go's runtime needs the names, lines and frame sizes of its functions, so even a stripped program
 * has them, in .gopclntab. This reads the table of Go 1.16 and later in place.
 */
#pragma once

#include "base/sort.h"
#include "base/vec.h"
#include "image/elf/elf_file.h"

struct go_table;

/* `*table` is NULL if the file is not Go's, or is of a release with an unknown layout. */
struct error *go_table_open(const struct elf_file *file, struct go_table **table) MUST_CHECK;
void go_table_free(struct go_table *table);

/* The properties that change along a function's code. */
enum go_property {
	GO_FRAME_SIZE,
	GO_FILE,
	GO_LINE,
	GO_INLINED_CALL,
	GO_PROPERTY_COUNT,
};

struct go_function {
	uint64_t start, end;
	const char *name;
	uint32_t properties[GO_PROPERTY_COUNT]; /* offsets of their tables; 0 for none */
	uint32_t first_file;
	uint64_t inlined_calls; /* the address of their list; 0 for none */
};

/* Functions are numbered in order of address. The second returns NO_ID if none is there. */
uint32_t go_function_count(const struct go_table *table);
uint32_t go_function_at(const struct go_table *table, uint64_t address);

struct error *go_function_get(const struct go_table *table, uint32_t index,
                              struct go_function *function) MUST_CHECK;

/* Each key is an address from which the value holds. It is NO_ID where there is none. */
typedef VEC(struct sort_pair) go_steps;

go_steps go_property_steps(const struct go_table *table, const struct go_function *function,
                           enum go_property property);
uint32_t go_value_at(const go_steps *steps, uint64_t address);

/* Takes a value of GO_FILE. Returns NULL if it names no file. */
const char *go_file_name(const struct go_table *table, const struct go_function *function,
                         uint32_t number);

struct go_inlined_call {
	const char *name;
	uint64_t site; /* the address of an instruction that has the call's position */
};

/* Takes a value of GO_INLINED_CALL. Returns false if there is no such call. */
bool go_inlined_call_get(const struct go_table *table, const struct go_function *function,
                         uint32_t number, struct go_inlined_call *call);

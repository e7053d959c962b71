/*
 * The functions of a stripped binary, whose bounds its unwind tables still give. A large library
 * has a hundred thousand, so each becomes a symbol only when an address in it is asked about.
 */
#pragma once

#include "base/arena.h"
#include "base/runtime.h"
#include "base/sort.h"
#include "image/symbol_table.h"
#include "image/unwind/eh_frame.h"

/* It is ready when zeroed, with the first three members set. It is thread-safe. */
struct unnamed_functions {
	const struct elf_file *file;
	const struct symbol_table *named;
	struct runtime *runtime;

	struct once indexed;
	struct frame_section frames;
	/* Sorted by start: the table of .eh_frame_hdr where there is one, else `ranges`. */
	struct bytes table;
	uint64_t table_base;
	VEC(struct sort_pair) ranges; /* from start to end */
	size_t count;
	struct directory directory; /* of the first entry of each block */
	atomic_size_t made_count;
	_Atomic(uint32_t *) sizes; /* of each entry of the table, once many were asked about */
	_Atomic(const struct symbol *) *made; /* one for each entry */
	pthread_mutex_t lock;
	struct arena arena;
};

/* Takes an address that no named symbol covers. Returns NULL if no unwind entry does either. */
const struct symbol *unnamed_function_at(struct unnamed_functions *functions, uint64_t address);

void unnamed_functions_free(struct unnamed_functions *functions);

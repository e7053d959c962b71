/*
 * The object that an instruction accesses, from its operand alone. A register is followed back
 * through moves, additions, loops and pointer loads until the debug information or an address
 * tells what it holds; every path to the instruction must give the same answer. x86-64 and AArch64.
 */
#pragma once

#include "arch/data_flow.h"
#include "code/function.h"
#include "image/variables.h"

/* A byte of an object. Zeroed if nothing is known. */
struct field_ref {
	const struct data_type *type;
	const char *variable; /* if the object is a variable, and not just pointed to */
	uint64_t offset;
	bool offset_unknown; /* an index that the code computes is added */
	bool is_stack_operation;
};

/* A zeroed one may be freed. */
struct pointer_map {
	struct function function;
	struct data_flow *flows; /* by instruction; NULL if the code is missing or of another kind */
	bool has_unknown_jumps;
	VEC(struct sort_pair) table_jumps; /* each case, and a jump that leads to it; sorted */
};

void pointer_map_build(struct pointer_map *map, struct image *image, const struct symbol *symbol);
void pointer_map_free(struct pointer_map *map);

/* Returns NULL if the instruction is not known. */
const struct data_flow *pointer_map_flow(const struct pointer_map *map, uint64_t address);

struct field_ref pointer_map_access(const struct pointer_map *map, uint64_t address);

/* The access of the instruction that ran just before that one; nothing if several may have. */
struct field_ref pointer_map_access_before(const struct pointer_map *map, uint64_t address);

/* The global or static variable that holds an address of the image. */
struct field_ref variable_field_ref(struct image *image, uint64_t address);

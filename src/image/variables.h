/*
 * Finds which variable or object a memory access touches, by its data address or by the base
 * register of its instruction. Only what the debug information states is given. Thread-safe;
 * results live as long as the image set.
 */
#pragma once

#include "image/types.h"

/* A global or static variable. Thread-local ones have no address in the image. */
struct data_variable {
	const char *name; /* with its namespaces and classes */
	uint64_t address;
	const struct data_type *type; /* of known size */
};

typedef VEC(struct data_variable) data_variable_vec;

/* Appends the variables that overlap [start, end), by address. The first call reads every unit. */
void image_variables_in(struct image *image, uint64_t start, uint64_t end,
                        data_variable_vec *variables);

/* The address that is `offset` bytes past the value of a register. */
struct register_offset {
	unsigned dwarf_register;
	int64_t offset;
};

struct data_object {
	const char *variable; /* NULL if it has no name */
	bool is_pointed_to;   /* by the variable or a member of it; else it is the variable itself */
	const struct data_type *type;
	uint64_t offset; /* of the access, in the type */
};

/*
 * The object at `access` just before the instruction at `address` runs: what a pointer variable in
 * that register points to, or a variable in the frame. Where variables of several types fit, the
 * largest type is given. False if none fits.
 */
bool image_object_at(struct image *image, uint64_t address, struct register_offset access,
                     struct data_object *object);

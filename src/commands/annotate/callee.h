/* The function that a call or jump leaves for, past PLT stubs and into other binaries. */
#pragma once

#include "code/function.h"
#include "query/sampled.h"

struct callee {
	struct image *image;
	const struct symbol *symbol; /* NULL if it is not known */
	uint64_t address;
};

/* A stub stands for its function if no binary of the set defines that. */
struct callee callee_of(const struct function *function, const struct instruction *instruction,
                        const struct image_set *images, const struct sampled_functions *sampled);

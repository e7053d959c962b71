/* What the debug information says of the compiler's run that made some code. */
#pragma once

#include "image/image.h"

/* Each may be NULL. */
struct compilation {
	const char *producer; /* the compiler; gcc adds its flags */
	const char *source;   /* as it was given to the compiler */
	const char *folder;   /* where the compiler ran */
};

struct compilation image_compilation_at(struct image *image, uint64_t address);

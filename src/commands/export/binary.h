/* The one binary that a profile for a compiler or a linker is about. */
#pragma once

#include "query/scan/profile.h"

/* A zeroed one may be freed. */
struct chosen_binary {
	struct image *image;
	struct image_set *own_images; /* holds it, if the user named a file */
};

/*
 * Chooses by `name`, which is a file or a recorded name, or else takes the busiest for the event.
 * Afterwards the profile's locations in that build have its image, addresses and symbols, and all
 * others have no image and no symbol.
 */
struct error *binary_choose(struct chosen_binary *binary, struct profile *profile, uint32_t event,
                            const char *name) MUST_CHECK;
void chosen_binary_free(struct chosen_binary *binary);

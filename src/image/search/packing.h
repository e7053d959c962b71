/* Putting the files that were found for an image into a new bundle. Not thread-safe. */
#pragma once

#include "bundle/writer.h"
#include "image/source_text.h"

/* Tells whether anything has asked for its symbols or code. */
bool image_is_loaded(const struct image *image);

/* Finds the debug file and all files that it refers to. Thread-safe. */
void image_find_debug_files(struct image *image);

/* Adds what was found, and what was not. The draft must not outlive the image set. */
void pack_image(struct bundle_draft *draft, struct image *image);

/* Call it after the images. It adds the kernel's symbols and memory, as far as they need them. */
void pack_kernel(struct bundle_draft *draft, struct image_set *set);

void pack_source(struct bundle_draft *draft, struct source_cache *cache, struct image *image,
                 const struct source_file *file);

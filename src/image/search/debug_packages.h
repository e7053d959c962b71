/* Distributions strip their binaries, and ship the names in packages and on debuginfod servers. */
#pragma once

#include "image/image.h"

/* Tells whether the image is a distribution's, and was loaded without the names of its functions.
 */
bool image_lacks_debug_package(const struct image *image);

/* Says in one line how to get them. `percent` is the share of the samples that needs them. */
void image_advise_debug_package(struct image *image, double percent);

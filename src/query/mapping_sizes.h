/* How large the mapping is that holds a location. A scan keeps only images and offsets. */
#pragma once

#include "query/profile.h"

/* By location: the size of the last recorded mapping of that byte of its image, or 0. Free it. */
uint64_t *profile_mapping_sizes(const struct profile *profile);

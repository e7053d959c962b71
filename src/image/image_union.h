/* The images of several recordings under one numbering, in which each binary stands once. */
#pragma once

#include "image/image.h"

/*
 * A set that borrows its images from `sets`, and must be freed before them. Nothing can be added to
 * it. `ids[N]` is filled with the new id of each image of set N.
 *
 * Images are one binary if their build ids are equal. One without is another's twin only if both
 * are the same file of one machine, and that has not changed since either was recorded.
 */
struct image_set *image_set_unite(struct image_set *const *sets, size_t count, u32_vec *ids);

/* What to take from an offset in `image` to get the same place in its stand-in: KASLR's part. */
uint64_t image_offset_shift(const struct image *image, const struct image *stand_in);

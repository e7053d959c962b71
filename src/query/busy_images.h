/*
 * The images that a scan will soon wait for, from a look at a few samples. Loaded first and side by
 * side, they do not hold up all the workers one after the other.
 */
#pragma once

#include "query/profile.h"

/* The busiest first. Each has a sample that the query counts, so none is loaded in vain. */
u32_vec busy_images_find(const struct session *session, const struct query *query);

void busy_image_load(const struct session *session, const struct query *query, uint32_t image);

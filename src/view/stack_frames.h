/* The naming step of stack_profile_build, for that alone. */
#pragma once

#include "view/stack_profile.h"

/*
 * Fills the profile's binaries, functions and frames from the locations that are `used`. Returns
 * the frame of each of their places, for the caller to free.
 */
uint32_t *stack_frames_build(struct stack_profile *profile, const struct places *places,
                             const bool *used);

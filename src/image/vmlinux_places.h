/* Where distributions and kernel builds leave the kernel's binary. */
#pragma once

#include "base/arena.h"
#include "base/vec.h"

/*
 * `release` may be NULL. A name without it could be any kernel's, so those are listed only if the
 * caller `can_verify` what it finds.
 */
string_vec vmlinux_paths(const char *release, bool can_verify, struct arena *arena);

/* Who else can read a file, by its mode and by the folders on its real path. */
#pragma once

#include "base/vec.h"

#include <sys/stat.h>

/* An id that owns nothing and is in no group. */
#define UNKNOWN_USER ((uid_t) - 1)

static inline bool is_same_inode(const struct stat *a, const struct stat *b)
{
	return a->st_dev == b->st_dev && a->st_ino == b->st_ino;
}

/* This says who can read something besides its owner. A zeroed one means everybody. */
struct readers {
	enum {
		READERS_ALL,
		READERS_GROUP,
		READERS_NONE,
	} kind;
	gid_t group;
};

struct path_step {
	struct stat status;
	bool admits_owner, admits_group, admits_others; /* to read the file, or search the folder */
};

/* A file, and then each folder above it up to the root, with no links. Empty if that is unknown. */
typedef VEC(struct path_step) path_steps;

/* `status` is of the file as it was opened. If the path now leads elsewhere, there are no steps. */
path_steps path_steps_of(const char *path, const struct stat *status);

bool path_steps_include(const path_steps *steps, const struct stat *status);
bool path_steps_admit(const path_steps *steps, uid_t user);

/* Takes out those whom the step keeps out. */
void readers_narrow(struct readers *readers, const struct path_step *step);

/* Tells whether every user can read the file. */
bool file_is_public(const char *path, const struct stat *status);

/* Tells whether an access control list may let in more users than the mode names. */
bool file_has_access_list(int fd);

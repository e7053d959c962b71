/* The files that a command has read. Its outputs must neither replace nor expose them. */
#pragma once

#include "base/interner.h"
#include "base/permissions.h"

#include <pthread.h>

enum input_use {
	INPUT_SETTING, /* nothing of it reaches an output */
	INPUT_CONTENT,
	INPUT_SECRET, /* content that is private whatever its mode says */
};

/* A zeroed one is empty. Thread-safe. */
struct inputs {
	pthread_mutex_t lock;
	struct interner paths;
	VEC(struct input_file {
		char *path;
		struct stat status;
		enum input_use use;
	}) files; /* like `paths` */
};

/*
 * With a NULL `status` the file is looked up. A NULL path is ignored, and so is what has no inode,
 * such as a member of a bundle.
 */
void inputs_add(struct inputs *inputs, const char *path, const struct stat *status,
                enum input_use use);
void inputs_free(struct inputs *inputs);

/* Tells whether the file was read, under any name. */
bool inputs_include(struct inputs *inputs, const struct stat *status);

/* Tells whether content was read from that path which not every user can read. */
bool inputs_is_private(struct inputs *inputs, const char *path);

/* Returns who can read all the content, given that they can pass the folders of `passed`. */
struct readers inputs_readers(struct inputs *inputs, const path_steps *passed);

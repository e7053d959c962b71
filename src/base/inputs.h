/* The files that a command has read. Its outputs must neither replace nor expose them. */
#pragma once

#include "base/interner.h"
#include "base/permissions.h"
#include "base/strbuf.h"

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
		bool is_exposed; /* it is private, and a document holds it */
	}) files;            /* like `paths` */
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

/* Says that a document holds the file that was read from this path, which may be NULL. */
void inputs_mark_packed(struct inputs *inputs, const char *path);

/*
 * Lists the packed files that not every user can read, and forgets them. Of those that only a
 * folder hides, such as a private home, it names at most `most_hidden` and counts the rest.
 */
void inputs_take_exposed(struct inputs *inputs, size_t most_hidden, struct strbuf *list);

/* Returns who can read all the content, given that they can pass the folders of `passed`. */
struct readers inputs_readers(struct inputs *inputs, const path_steps *passed);

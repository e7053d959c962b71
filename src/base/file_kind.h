/* Guesses the kind of a file named on the command line, to catch one given by mistake. */
#pragma once

#include "base/basics.h"

enum file_kind {
	FILE_KIND_OTHER, /* also what is missing, unreadable or no regular file */
	FILE_KIND_RECORDING,
	FILE_KIND_BUNDLE,
	FILE_KIND_PROGRAM,
};

enum file_kind file_kind_of(const char *path);

/* Tells whether a file starts as a bundle does. */
bool may_be_bundle(struct bytes file);

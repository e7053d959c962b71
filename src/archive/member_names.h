/* Names for the members of a new bundle, such that any tar unpacks them all, and in one folder. */
#pragma once

#include "base/interner.h"

/* A zeroed one has given no name. */
struct member_names {
	struct interner files, folders;
	size_t clashes;
};

/*
 * A new name, as near to FOLDER/PATH as it can be: printable UTF-8, without "." or "..", and in a
 * folder FOLDER.N if that is taken. `path` may be anything. It lasts as long as `names`.
 */
const char *member_names_give(struct member_names *names, const char *folder, const char *path);
void member_names_free(struct member_names *names);

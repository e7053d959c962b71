/* The names of the files of one run: the recording's own, with the time of day after it. */
#pragma once

#include "base/error.h"
#include "base/vec.h"

/* A zeroed one has no files and no limit. */
struct pieces {
	uint64_t limit;     /* how many are kept; 0 for all */
	VEC(char *) names;  /* of those that are, the oldest first */
	int64_t last_stamp; /* in hundredths of a second */
};

/* Returns a name that nothing has yet and that sorts after the earlier ones, to be freed. */
char *pieces_next_name(struct pieces *pieces, const char *path);

/* Takes over the name of a finished file, and removes the oldest if there are too many. */
struct error *pieces_add(struct pieces *pieces, char *name) MUST_CHECK;
void pieces_free(struct pieces *pieces);

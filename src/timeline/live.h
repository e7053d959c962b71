/*
 * The address spaces of running processes, for a recorder. Unlike a timeline it knows only the
 * present, and takes records one by one, in order of time.
 */
#pragma once

#include "perfdata/records.h"
#include "timeline/timeline.h"

struct live_spaces;

/* `recording` has the events only. Binaries are added to `images` as they are mapped. */
struct live_spaces *live_spaces_new(const struct recording *recording, struct image_set *images);
void live_spaces_free(struct live_spaces *live);

/*
 * Follows a record of a mapping, a fork, an exec or an exit, and ignores others. Returns true if
 * the mappings have moved, so that all pointers to them and all versions of spaces are void.
 */
bool live_spaces_follow(struct live_spaces *live, const struct record *record);

/* Goes on with an empty set, to which it adds what is still mapped. The mappings move. */
void live_spaces_move(struct live_spaces *live, struct image_set *images);

/* Reads what jitdumps have gained. Call it after taking records, and before following them. */
void live_spaces_read_dumps(struct live_spaces *live);

/* Maps the code that a process had compiled by then. Returns what live_spaces_follow does. */
bool live_spaces_place_code(struct live_spaces *live, int32_t pid, uint64_t time);

/* The process's present version, for timeline_find. */
uint32_t live_spaces_of(const struct live_spaces *live, int32_t pid);
struct timeline_reader *live_spaces_reader(struct live_spaces *live);

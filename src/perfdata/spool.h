/*
 * A spool copies a pipe into an unlinked file, since it can be read only once. It does so on a
 * thread of its own, so a recorder is never held up by its reader, and loses no samples.
 */
#pragma once

#include "base/file.h"

struct spool;

/* Takes over `from`, even after an error. */
struct error *spool_start(int from, const char *path, struct spool **spool) MUST_CHECK;
void spool_free(struct spool *spool);

/*
 * Ctrl-C is how a recording ends, and it reaches the whole pipeline. Until the spool is freed, only
 * a second one ends this process, so that it shows what the recorder wrote.
 */
void spool_defer_interrupt(struct spool *spool);

/* An unlinked file, as far as it has been written. */
struct spooled {
	int fd;
	uint64_t size;
	bool is_whole;
};

/* Waits until the copy has more than `size` bytes and `until` (monotonic) has come, or is whole. */
struct error *spool_wait(struct spool *spool, uint64_t size, uint64_t until,
                         struct spooled *spooled) MUST_CHECK;

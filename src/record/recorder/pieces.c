#include "record/recorder/pieces.h"

#include "base/clock.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

char *pieces_next_name(struct pieces *pieces, const char *path)
{
	for (;;) {
		int64_t stamp = MAX(clock_now(CLOCK_REALTIME) / (SECOND / 100), pieces->last_stamp + 1);
		pieces->last_stamp = stamp;
		struct tm local = {0};
		char date[32];
		localtime_r(&(time_t){stamp / 100}, &local);
		strftime(date, sizeof date, "%Y%m%d%H%M%S", &local);
		char *name = xasprintf("%s.%s%02d", path, date, (int)(stamp % 100));
		if (lstat(name, &(struct stat){0}) != 0)
			return name;
		free(name);
	}
}

struct error *pieces_add(struct pieces *pieces, char *name)
{
	vec_push(&pieces->names, name);
	/* Without a limit, only the newest name is of use. */
	if (pieces->names.count <= MAX(pieces->limit, 1))
		return NULL;
	AUTO_FREE char *oldest = pieces->names.items[0];
	memmove(pieces->names.items, pieces->names.items + 1, --pieces->names.count * sizeof name);
	if (pieces->limit && unlink(oldest) != 0 && errno != ENOENT)
		return error_errno(errno, "cannot remove %s", oldest);
	return NULL;
}

void pieces_free(struct pieces *pieces)
{
	vec_each (name, &pieces->names)
		free(*name);
	vec_free(&pieces->names);
}

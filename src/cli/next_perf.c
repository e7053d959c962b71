#include "cli/next_perf.h"

#include "base/hash.h"
#include "base/text.h"
#include "cli/terminal.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/auxv.h>
#include <sys/stat.h>
#include <unistd.h>

/*
 * "REQUEST:ENTRY". The next perf may be a copy of hotlens or a script that leads back here, so the
 * same request goes on from that entry of $PATH. Another one, from a child of perf, starts anew.
 */
#define PROGRESS_VARIABLE "HOTLENS_NEXT_PERF"

static bool is_this_program(const struct stat *other)
{
	/* Unlike /proc/self/exe, this is there without /proc. */
	const char *path = (const char *)getauxval(AT_EXECFN); /* NOLINT(performance-no-int-to-ptr) */
	struct stat own;
	return path && stat(path, &own) == 0 && own.st_dev == other->st_dev &&
	       own.st_ino == other->st_ino;
}

char *next_perf_find(size_t *entry)
{
	AUTO_FREE char *folders = xstrdup(getenv("PATH") ?: "/usr/local/bin:/usr/bin:/bin");
	char *rest = folders;
	for (size_t number = 0; rest; number++) {
		const char *folder = strsep(&rest, ":");
		char *path = xasprintf("%s/perf", *folder ? folder : ".");
		struct stat status;
		if (number >= *entry && stat(path, &status) == 0 && S_ISREG(status.st_mode) &&
		    access(path, X_OK) == 0 && !is_this_program(&status)) {
			*entry = number + 1;
			return path;
		}
		free(path);
	}
	return NULL;
}

struct error *next_perf_run(char **argv, const char *const *request, const char *reason)
{
	uint64_t hash = 0;
	for (; *request; request++)
		hash = hash_step(hash, hash_bytes(*request, strlen(*request)));
	AUTO_FREE char *mark = xasprintf("%" PRIx64 ":", hash);
	const char *earlier = getenv(PROGRESS_VARIABLE);
	size_t entry =
	    earlier && text_starts_with(earlier, mark) ? strtoul(earlier + strlen(mark), NULL, 10) : 0;
	AUTO_FREE char *path = next_perf_find(&entry);
	if (!path)
		return NULL;
	if (reason) {
		AUTO_FREE char *line =
		    xasprintf("%s takes over: %.*s", path, (int)strcspn(reason, "\n"), reason);
		terminal_print_error("", line);
	}
	AUTO_FREE char *progress = xasprintf("%s%zu", mark, entry);
	if (setenv(PROGRESS_VARIABLE, progress, true) == 0)
		execv(path, argv);
	return error_errno(errno, "cannot run %s", path);
}

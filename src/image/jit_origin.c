/* Whether a map that bears a process's pid is that process's. Pids repeat, and /tmp is shared. */
#include "base/clock.h"
#include "image/internal.h"

#include <sys/utsname.h>

static bool refuse(struct image *image, const char *path, const char *reason)
{
	image_note_problem(image, PROBLEM_EXPLAINED,
	                   "%s %s, so JIT code is shown without its names. If it is the right file, "
	                   "give --symfs /",
	                   path, reason);
	return false;
}

bool jit_is_of_this_host(struct image *image, const char *path)
{
	const char *recorded = image->set->options.host_name;
	struct utsname host;
	return image->set->is_vouched_for || !recorded ||
	       (uname(&host) == 0 && text_equal(recorded, host.nodename)) ||
	       refuse(image, path, "is this host's, and the recording was made on another");
}

/* The process that has a pid now. */
struct holder {
	int64_t started; /* 0 if there is none */
	uid_t user;
};

static struct holder find_holder(struct image *image, int64_t boot)
{
	enum {
		FIELDS_FROM_NAME_TO_START = 20
	};
	AUTO_FREE char *folder = xasprintf("/proc/%d", locate_process(image));
	AUTO_FREE char *path = xasprintf("%s/stat", folder);
	AUTO(strbuf_free) struct strbuf text = {0};
	struct stat status;
	if (stat(folder, &status) != 0)
		return (struct holder){0};
	error_free(file_read(path, 1 << 16, &text));
	const char *field = strrchr(strbuf_string(&text), ')');
	for (int i = 0; field && i < FIELDS_FROM_NAME_TO_START; i++)
		field = strchr(field + 1, ' ');
	if (!field)
		return (struct holder){0};
	return (struct holder){boot + strtoll(field, NULL, 10) * (SECOND / sysconf(_SC_CLK_TCK)),
	                       status.st_uid};
}

/* A recording does not say whose a process was. These are the users who can be believed. */
static bool is_known_user(uid_t user, const struct jit_process *process)
{
	const char *sudo = getenv("SUDO_UID");
	uint64_t sudo_user;
	return !user || user == geteuid() || user == process->recording_owner ||
	       (sudo && text_to_u64(sudo, 10, &sudo_user) && user == sudo_user);
}

bool jit_map_is_of_process(struct image *image, const char *path, const struct stat *status)
{
	const struct jit_process *process = &image->jit->process;
	/* Files are stamped by a coarse clock, and some file systems keep only seconds. */
	int64_t written = nanoseconds(status->st_mtim);
	int64_t slack = status->st_mtim.tv_nsec ? SECOND / 20 : 2 * SECOND;
	int64_t boot = clock_origin(CLOCK_BOOTTIME);
	struct holder holder = find_holder(image, boot);
	int64_t last_seen = process->ended_before ?: process->recorded_before;
	bool is_successor = last_seen && holder.started - slack > last_seen;
	bool still_runs = holder.started && !is_successor;
	if (!is_known_user(status->st_uid, process) && !(still_runs && status->st_uid == holder.user))
		return refuse(image, path, "belongs to another user");

	int64_t started = process->started_after ?: still_runs ? holder.started : 0;
	if (!started && process->recorded_before > boot)
		started = boot;
	if (written + slack < started)
		return refuse(image, path, "is older than the recorded process");
	bool has_ended = process->ended_before && !still_runs;
	if ((has_ended && written - slack > process->ended_before) ||
	    (is_successor && written + slack >= holder.started))
		return refuse(image, path, "was written after the recorded process had ended");
	return true;
}

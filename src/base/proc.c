#include "base/proc.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/strbuf.h"

#include <fcntl.h>
#include <sys/syscall.h>

/* What follows the colon of a line that is not the first; "" without one, NULL without the file. */
static char *read_field(const char *path, const char *name)
{
	AUTO(strbuf_free) struct strbuf text = {0};
	error_free(file_read(path, 1 << 20, &text));
	if (!text.size)
		return NULL;
	AUTO_FREE char *label = xasprintf("\n%s:", name);
	const char *line = strstr(strbuf_string(&text), label);
	const char *value = line ? line + strlen(label) : "";
	return xstrndup(value, strcspn(value, "\n"));
}

static int last_number(const char *path, const char *name)
{
	AUTO_FREE char *numbers = read_field(path, name);
	const char *last = numbers ? strrchr(numbers, '\t') : NULL;
	return last ? (int)strtol(last, NULL, 10) : 0;
}

int proc_depth(void)
{
	AUTO_FREE char *numbers = read_field("/proc/self/status", "NSpid");
	if (!numbers)
		return -1;
	int count = 0;
	for (const char *at = numbers; *at; at++)
		count += *at == '\t';
	return MAX(count - 1, 0);
}

int proc_folder(int depth, int pid)
{
	if (depth <= 0)
		return depth ? 0 : pid;
	AUTO(close_fd) int fd = (int)syscall(SYS_pidfd_open, pid, 0);
	/* Any thread but a process's first needs PIDFD_THREAD, of Linux 6.9, which is O_EXCL. */
	if (fd < 0)
		fd = (int)syscall(SYS_pidfd_open, pid, O_EXCL);
	AUTO_FREE char *path = xasprintf("/proc/self/fdinfo/%d", fd);
	return last_number(path, "Pid");
}

int proc_innermost_pid(int folder)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/status", folder);
	return last_number(path, "NSpid");
}

int64_t proc_start_time(int folder)
{
	enum {
		FIELDS_FROM_NAME_TO_START = 20
	};
	AUTO_FREE char *path = xasprintf("/proc/%d/stat", folder);
	AUTO(strbuf_free) struct strbuf text = {0};
	error_free(file_read(path, 1 << 16, &text));
	const char *field = strrchr(strbuf_string(&text), ')');
	for (int i = 0; field && i < FIELDS_FROM_NAME_TO_START; i++)
		field = strchr(field + 1, ' ');
	if (!field)
		return 0;
	return clock_origin(CLOCK_BOOTTIME) +
	       strtoll(field, NULL, 10) * (SECOND / sysconf(_SC_CLK_TCK));
}

bool proc_has_own_mounts(int folder)
{
	AUTO_FREE char *namespace = xasprintf("/proc/%d/ns/mnt", folder);
	struct stat theirs, ours;
	return stat(namespace, &theirs) == 0 && stat("/proc/self/ns/mnt", &ours) == 0 &&
	       theirs.st_ino != ours.st_ino;
}

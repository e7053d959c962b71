#include "base/permissions.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/text.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <limits.h>
#include <linux/posix_acl_xattr.h>
#include <pwd.h>
#include <sys/xattr.h>

#define ACCESS_LIST "system.posix_acl_access"

enum {
	MOST_LINKS = 40, /* as the kernel follows */
	MOST_LIST_ENTRIES = 128,
	MOST_GROUPS = 1024,
	USER_ENTRY_SIZE = 16 << 10,
};

bool file_has_access_list(int fd)
{
	return fgetxattr(fd, ACCESS_LIST, NULL, 0) > 0;
}

/* With an entry that refuses, the mode no longer tells who gets in. */
static bool list_refuses_some(int fd, mode_t right)
{
	struct {
		struct posix_acl_xattr_header header;
		struct posix_acl_xattr_entry entries[MOST_LIST_ENTRIES];
	} list;
	AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", fd);
	ssize_t size = getxattr(path, ACCESS_LIST, &list, sizeof list);
	if (size < (ssize_t)sizeof list.header)
		return size < 0 && errno == ERANGE;
	for (size_t i = 0; i < (size - sizeof list.header) / sizeof *list.entries; i++)
		if (!(le16toh(list.entries[i].e_perm) & right))
			return true;
	return false;
}

static struct path_step step_of(int fd, const struct stat *status)
{
	mode_t right = S_ISDIR(status->st_mode) ? S_IXOTH : S_IROTH, mode = status->st_mode;
	bool is_plain = !list_refuses_some(fd, right);
	return (struct path_step){*status, mode & right << 6, is_plain && mode & right << 3,
	                          is_plain && mode & right};
}

/* realpath would take /proc/PID/root for our own root, so the kernel resolves the folders. */
static void open_behind_links(const char *path, int *folder, int *file, struct stat *status)
{
	char target[PATH_MAX];
	for (unsigned links = 0; links < MOST_LINKS; links++, path = target) {
		const char *name = path_base_name(path);
		AUTO_FREE char *above = path_folder(path);
		int next = openat(links ? *folder : AT_FDCWD, above, O_PATH | O_DIRECTORY | O_CLOEXEC);
		close_fd(folder);
		*folder = next;
		*file = next < 0 ? -1 : openat(next, name, O_PATH | O_NOFOLLOW | O_CLOEXEC);
		if (*file < 0 || (fstat(*file, status) == 0 && !S_ISLNK(status->st_mode)))
			return;
		ssize_t size = readlinkat(*file, "", target, sizeof target - 1);
		close_fd(file);
		if (size < 0)
			return;
		target[size] = 0;
	}
}

path_steps path_steps_of(const char *path, const struct stat *status)
{
	AUTO(close_fd) int folder = -1;
	AUTO(close_fd) int file = -1;
	struct stat found = {0};
	path_steps steps = {0};
	open_behind_links(path, &folder, &file, &found);
	if (file < 0 || !is_same_inode(&found, status))
		return steps;
	vec_push(&steps, step_of(file, &found));
	while (folder >= 0 && fstat(folder, &found) == 0) {
		if (is_same_inode(&found, &vec_last(&steps)->status) && steps.count > 1)
			return steps;
		vec_push(&steps, step_of(folder, &found));
		int above = openat(folder, "..", O_PATH | O_DIRECTORY | O_CLOEXEC);
		close(folder);
		folder = above;
	}
	vec_free(&steps);
	return (path_steps){0};
}

bool path_steps_include(const path_steps *steps, const struct stat *status)
{
	vec_each (step, steps)
		if (is_same_inode(&step->status, status))
			return true;
	return false;
}

static bool is_in_group(uid_t user, gid_t group)
{
	char storage[USER_ENTRY_SIZE];
	struct passwd entry, *found = NULL;
	gid_t groups[MOST_GROUPS];
	int count = MOST_GROUPS;
	if (user == UNKNOWN_USER || getpwuid_r(user, &entry, storage, sizeof storage, &found) != 0 ||
	    !found || getgrouplist(found->pw_name, found->pw_gid, groups, &count) < 0)
		return false;
	while (count--)
		if (groups[count] == group)
			return true;
	return false;
}

static bool step_admits(const struct path_step *step, uid_t user)
{
	if (step->status.st_uid == user)
		return step->admits_owner;
	if (step->admits_group == step->admits_others || user == UNKNOWN_USER)
		return step->admits_group && step->admits_others;
	return is_in_group(user, step->status.st_gid) ? step->admits_group : step->admits_others;
}

bool path_steps_admit(const path_steps *steps, uid_t user)
{
	vec_each (step, steps)
		if (!step_admits(step, user))
			return false;
	return steps->count;
}

void readers_narrow(struct readers *readers, const struct path_step *step)
{
	if (readers->kind == READERS_NONE || (step->admits_group && step->admits_others))
		return;
	bool keeps_group = step->admits_group &&
	                   (readers->kind == READERS_ALL || readers->group == step->status.st_gid);
	*readers = (struct readers){keeps_group ? READERS_GROUP : READERS_NONE, step->status.st_gid};
}

bool file_is_public(const char *path, const struct stat *status)
{
	AUTO_VEC path_steps steps = path_steps_of(path, status);
	return path_steps_admit(&steps, UNKNOWN_USER);
}

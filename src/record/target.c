#include "record/target.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <mntent.h>
#include <pwd.h>
#include <sys/stat.h>

static void add_process(struct target *target, struct host *host, int pid)
{
	AUTO_VEC string_vec tasks = host_list(host, "/proc/%d/task", pid);
	vec_each (task, &tasks)
		vec_push(&target->threads, (struct thread_id){pid, number_or(*task, 10, 0)});
}

static struct error *add_tasks(struct target *target, struct host *host, const char *list,
                               bool whole_processes)
{
	const char *kind = whole_processes ? "process" : "thread";
	AUTO_VEC string_vec words = {0};
	text_split(list, ",", &host->arena, &words);
	vec_each (word, &words) {
		uint64_t id;
		if (!text_to_u64(*word, 10, &id) || id > INT_MAX)
			return error_new("'%s' is not the number of a %s", *word, kind);
		const char *status = host_text(host, "/proc/%d/status", (int)id);
		int pid = number_or(host_field(host, status, "Tgid"), 10, 0);
		if (!pid)
			return error_new("there is no %s %s", kind, *word);
		if (whole_processes)
			add_process(target, host, pid);
		else
			vec_push(&target->threads, (struct thread_id){pid, id});
	}
	return words.count ? NULL : error_new("the list names no %s", kind);
}

static struct error *add_user(struct target *target, struct host *host, const char *user)
{
	uint64_t uid;
	const struct passwd *entry = getpwnam(user);
	if (entry)
		uid = entry->pw_uid;
	else if (!text_to_u64(user, 10, &uid))
		return error_new("there is no user '%s'", user);
	AUTO_VEC string_vec names = host_list(host, "/proc");
	vec_each (name, &names) {
		struct stat status;
		int pid = number_or(*name, 10, 0);
		if (pid && stat(arena_printf(&host->arena, "/proc/%d", pid), &status) == 0 &&
		    status.st_uid == uid)
			add_process(target, host, pid);
	}
	return target->threads.count ? NULL : error_new("the user '%s' has no process", user);
}

static int compare_threads(const void *left, const void *right)
{
	const struct thread_id *a = left, *b = right;
	return a->pid != b->pid ? COMPARE(a->pid, b->pid) : COMPARE(a->tid, b->tid);
}

static struct error *find_threads(struct target *target, struct host *host,
                                  const struct target_options *options)
{
	if (options->pids)
		TRY(add_tasks(target, host, options->pids, true));
	if (options->tids)
		TRY(add_tasks(target, host, options->tids, false));
	if (options->user)
		TRY(add_user(target, host, options->user));
	vec_sort(&target->threads, compare_threads);
	size_t kept = 0;
	vec_each (thread, &target->threads)
		if (!kept || target->threads.items[kept - 1].tid != thread->tid)
			target->threads.items[kept++] = *thread;
	target->threads.count = kept;
	return NULL;
}

struct error *target_resolve(struct target *target, struct host *host,
                             const struct target_options *options, int command)
{
	*target = (struct target){.is_some_cpus = options->cpus};
	bool has_tasks = options->pids || options->tids || options->user;
	bool has_cpus = options->all_cpus || options->cpus || options->cgroups;
	if (has_tasks && has_cpus)
		return error_new(
		    "-p, -t and -u watch tasks, and -a, -C and -G watch CPUs; choose one kind");
	TRY(find_threads(target, host, options));
	if (command && !has_tasks && !has_cpus) {
		vec_push(&target->threads, (struct thread_id){command, command});
		target->is_command = true;
	}
	if (options->any_cpu && !target_is_cpus(target))
		return NULL;
	if (!options->cpus)
		vec_each (cpu, &host->online)
			vec_push(&target->cpus, *cpu);
	else if (!cpu_list_parse(options->cpus, &target->cpus) || !target->cpus.count)
		return error_new("'%s' is not a list of CPUs such as 0-3,8", options->cpus);
	vec_each (cpu, &target->cpus)
		if (!cpu_list_has(&host->online, *cpu))
			return error_new("CPU %u is not online", *cpu);
	return NULL;
}

void target_free(struct target *target)
{
	vec_free(&target->threads);
	vec_free(&target->cpus);
}

/* A first-version hierarchy with the perf_event controller takes it away from the unified one. */
static const char *find_cgroup_root(struct host *host)
{
	const char *root = NULL;
	FILE *mounts = setmntent("/proc/mounts", "re");
	if (!mounts)
		return NULL;
	for (const struct mntent *mount; (mount = getmntent(mounts));)
		if ((text_equal(mount->mnt_type, "cgroup") && hasmntopt(mount, "perf_event")) ||
		    (text_equal(mount->mnt_type, "cgroup2") && !root))
			root = arena_strdup(&host->arena, mount->mnt_dir);
	endmntent(mounts);
	return root;
}

struct error *cgroup_open(struct host *host, const char *name, int *fd)
{
	const char *root = find_cgroup_root(host);
	if (!root)
		return error_new("-G needs a cgroup file system, and none is mounted");
	*fd = open(arena_printf(&host->arena, "%s/%s", root, name), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return *fd < 0 ? error_errno(errno, "cgroup '%s' in %s", name, root) : NULL;
}

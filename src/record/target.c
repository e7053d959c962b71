#include "record/target.h"

#include "base/key_table.h"
#include "base/proc.h"
#include "base/refusal.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <mntent.h>
#include <pwd.h>
#include <sys/stat.h>

int process_folder(const struct host *host, int pid)
{
	return proc_folder(host->proc_depth, pid);
}

const char *thread_text(struct host *host, struct thread_id thread, const char *name)
{
	return host_text(host, "/proc/%d/task/%d/%s", thread.proc_pid, thread.proc_tid, name);
}

/* NSpid has a task's number in the namespace of /proc, and then in each one further in. */
static int own_number(struct host *host, int proc_pid, int proc_tid)
{
	if (host->proc_depth <= 0)
		return host->proc_depth ? 0 : proc_tid;
	struct thread_id thread = {.proc_pid = proc_pid, .proc_tid = proc_tid};
	const char *numbers = host_field(host, thread_text(host, thread, "status"), "NSpid");
	for (int depth = 0; numbers && depth < host->proc_depth; depth++)
		numbers = strchr(numbers + 1, '\t');
	return number_or(numbers, 10, 0);
}

int process_of_folder(struct host *host, int folder)
{
	int pid = own_number(host, folder, folder);
	/* A sibling namespace is as deep as this one. */
	return pid && process_folder(host, pid) == folder ? pid : 0;
}

/* Unsorted, because a thread may not live for as long as sorting thousands takes. */
static u32_vec numbers_in(const char *path)
{
	u32_vec numbers = {0};
	DIR *folder = opendir(path);
	if (!folder)
		return numbers;
	for (const struct dirent *entry; (entry = readdir(folder));)
		if (number_or(entry->d_name, 10, 0))
			vec_push(&numbers, number_or(entry->d_name, 10, 0));
	closedir(folder);
	return numbers;
}

void processes_list(struct host *host, thread_vec *processes)
{
	AUTO_VEC u32_vec folders = numbers_in("/proc");
	vec_each (folder, &folders) {
		int pid = process_of_folder(host, *folder);
		if (pid)
			vec_push(processes, (struct thread_id){pid, pid, *folder, *folder});
	}
}

void threads_list(struct host *host, struct thread_id process, thread_vec *threads)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/task", process.proc_pid);
	AUTO_VEC u32_vec folders = numbers_in(path);
	vec_each (folder, &folders) {
		int tid = own_number(host, process.proc_pid, *folder);
		if (tid)
			vec_push(threads, (struct thread_id){process.pid, tid, process.proc_pid, *folder});
	}
}

/* Its `pid` is 0 if there is no such thread. */
static struct thread_id thread_find(struct host *host, int tid)
{
	int folder = process_folder(host, tid);
	const char *status = host_text(host, "/proc/%d/status", folder);
	int proc_pid = number_or(host_field(host, status, "Tgid"), 10, 0);
	if (proc_pid || host->proc_depth <= 0)
		return (struct thread_id){own_number(host, proc_pid, proc_pid), tid, proc_pid, folder};
	/* Only a process has a pidfd. */
	AUTO_VEC thread_vec processes = {0};
	AUTO_VEC thread_vec threads = {0};
	processes_list(host, &processes);
	vec_each (process, &processes)
		threads_list(host, *process, &threads);
	vec_each (thread, &threads)
		if (thread->tid == tid)
			return *thread;
	return (struct thread_id){0};
}

static struct error *find_tasks(struct host *host, const char *list, const char *kind,
                                thread_vec *tasks)
{
	AUTO_VEC string_vec words = {0};
	text_split(list, ", ", &host->arena, &words);
	vec_each (word, &words) {
		uint64_t id;
		if (!text_to_u64(*word, 10, &id) || id > INT_MAX)
			return error_new("'%s' is not the number of a %s", *word, kind);
		vec_push(tasks, thread_find(host, id));
		if (!vec_last(tasks)->pid)
			return error_new("there is no %s %s", kind, *word);
	}
	return words.count ? NULL : error_new("the list names no %s", kind);
}

static struct error *find_user(const char *name, int64_t *user)
{
	uint64_t uid;
	const struct passwd *entry = getpwnam(name);
	if (entry)
		uid = entry->pw_uid;
	else if (!text_to_u64(name, 10, &uid) || uid > UINT32_MAX)
		return error_new("there is no user '%s'", name);
	*user = uid;
	return NULL;
}

static void list_threads_of_user(struct host *host, uid_t user, thread_vec *threads)
{
	AUTO_VEC thread_vec processes = {0};
	processes_list(host, &processes);
	vec_each (process, &processes) {
		struct stat status;
		AUTO_FREE char *path = xasprintf("/proc/%d", process->proc_pid);
		if (stat(path, &status) == 0 && status.st_uid == user)
			threads_list(host, *process, threads);
	}
}

struct error *target_list_threads(struct target *target, struct host *host)
{
	AUTO_VEC thread_vec found = {0};
	vec_each (process, &target->processes)
		threads_list(host, *process, &found);
	if (target->user >= 0)
		list_threads_of_user(host, target->user, &found);
	vec_each (thread, &target->chosen_threads)
		vec_push(&found, *thread);
	if (!found.count)
		return error_new("no process is left");
	AUTO(key_table_free) struct key_table listed = KEY_TABLE(1, 0);
	target->threads.count = 0;
	vec_each (thread, &found)
		if (key_table_add(&listed, &(uint64_t){thread->tid}) == target->threads.count)
			vec_push(&target->threads, *thread);
	return NULL;
}

static struct error *find_threads(struct target *target, struct host *host,
                                  const struct target_options *options)
{
	if (host->proc_depth < 0)
		return error_new("/proc does not show this pid namespace; run 'mount -t proc proc /proc'");
	if (options->pids)
		TRY(find_tasks(host, options->pids, "process", &target->processes));
	if (options->tids)
		TRY(find_tasks(host, options->tids, "thread", &target->chosen_threads));
	if (options->user)
		TRY(find_user(options->user, &target->user));
	struct error *error = target_list_threads(target, host);
	if (!error || !options->user)
		return error;
	error_free(error);
	return error_new("the user '%s' has no process", options->user);
}

struct error *target_resolve(struct target *target, struct host *host,
                             const struct target_options *options, int command)
{
	*target = (struct target){.user = -1, .is_some_cpus = options->cpus};
	bool has_tasks = options->pids || options->tids || options->user;
	bool has_cpus = (options->all_cpus && !has_tasks) || options->cpus || options->cgroups;
	if (has_tasks && has_cpus)
		return refusal(
		    error_new("-p, -t and -u watch tasks, and -C and -G watch CPUs; choose one kind"));
	if (has_tasks && options->all_cpus)
		runtime_say(host->runtime, SEVERITY_WARNING,
		            "-a is dropped: only the tasks of -p, -t or -u are watched");
	if (has_tasks)
		TRY(find_threads(target, host, options));
	if (command && !has_tasks && !has_cpus) {
		int folder = process_folder(host, command);
		vec_push(&target->threads, (struct thread_id){command, command, folder, folder});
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
			return refusal(error_new("CPU %u is not online", *cpu));
	return NULL;
}

void target_free(struct target *target)
{
	vec_free(&target->threads);
	vec_free(&target->processes);
	vec_free(&target->chosen_threads);
	vec_free(&target->cpus);
}

/* A first-version hierarchy with the perf_event controller takes it away from the unified one. */
const char *cgroup_root(struct host *host)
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
	const char *root = cgroup_root(host);
	if (!root)
		return error_new("-G needs a cgroup file system, and none is mounted");
	*fd = open(arena_printf(&host->arena, "%s/%s", root, name), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	return *fd < 0 ? error_errno(errno, "cgroup '%s' in %s", name, root) : NULL;
}

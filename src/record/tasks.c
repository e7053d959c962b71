#include "record/tasks.h"

#include "base/proc.h"

#include <dirent.h>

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

struct thread_id thread_find(struct host *host, int tid)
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

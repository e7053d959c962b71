/* A target says which threads are watched, on which CPUs. */
#pragma once

#include "record/host.h"

/*
 * The running tasks. In a pid namespace that has an outer one's /proc, a task's folder there has
 * another number than the one that users, system calls and records give it.
 */

struct thread_id {
	int pid, tid;
	int proc_pid, proc_tid; /* of its folder */
};

typedef VEC(struct thread_id) thread_vec;

/* The number of a process's folder; 0 or one without a folder if /proc does not show it. */
int process_folder(const struct host *host, int pid);

/* Appends the processes of this namespace, each as its first thread. */
void processes_list(struct host *host, thread_vec *processes);

/* Appends a process's threads, the oldest first. */
void threads_list(struct host *host, struct thread_id process, thread_vec *threads);

/* Returns the number in this namespace of the process with that folder; 0 if it has none. */
int process_of_folder(struct host *host, int folder);

/* A file in the thread's folder, as from host_text. */
const char *thread_text(struct host *host, struct thread_id thread, const char *name);

struct target_options {
	const char *pids, *tids, *user, *cpus, *cgroups; /* as typed; NULL if not given */
	bool all_cpus;
	bool any_cpu; /* a counter follows its thread, where there would be one for each CPU */
};

struct target {
	thread_vec threads;                   /* empty if whole CPUs are watched */
	thread_vec processes, chosen_threads; /* -p and -t */
	int64_t user;                         /* -u, or -1 */
	u32_vec cpus;                         /* empty if counters follow their threads */
	bool is_command;                      /* its one thread is about to exec */
	bool is_some_cpus;                    /* -C */
};

/* `command` is the pid of a command that waits to start, or 0. With no task at all, all CPUs. */
struct error *target_resolve(struct target *target, struct host *host,
                             const struct target_options *options, int command) MUST_CHECK;
void target_free(struct target *target);

/* Renews `threads`, unless all have ended, which is the error. */
struct error *target_list_threads(struct target *target, struct host *host) MUST_CHECK;

/* Tells whether the threads that start are as much a part of it as those that are listed. */
static inline bool target_is_processes(const struct target *target)
{
	return target->processes.count || target->user >= 0;
}

static inline bool target_is_cpus(const struct target *target)
{
	return !target->threads.count;
}

/* Where the cgroups that events follow are mounted; or NULL. */
const char *cgroup_root(struct host *host);

/* A descriptor of the folder of a cgroup, as perf_event_open takes it. */
struct error *cgroup_open(struct host *host, const char *name, int *fd) MUST_CHECK;

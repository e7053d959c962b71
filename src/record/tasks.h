/*
 * The running tasks. In a pid namespace that has an outer one's /proc, a task's folder there has
 * another number than the one that users, system calls and records give it.
 */
#pragma once

#include "record/host.h"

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

/* Its `pid` is 0 if there is no such thread. */
struct thread_id thread_find(struct host *host, int tid);

/* The number in this namespace of the process with that folder; 0 if it has none. */
int process_of_folder(struct host *host, int folder);

/* A file in the thread's folder, as from host_text. */
const char *thread_text(struct host *host, struct thread_id thread, const char *name);

/*
 * In a pid namespace that has an outer one's /proc, a process's folder there has another number
 * than the one that users, system calls and records give it.
 */
#pragma once

#include "base/basics.h"

/* How many pid namespaces this process is inside that of /proc; -1 if it is outside. */
int proc_depth(void);

/* The number of a process's folder; 0 or one without a folder if /proc does not show it. */
int proc_folder(int depth, int pid);

/* Returns the pid that the folder's process has in its own namespace, or 0. */
int proc_innermost_pid(int folder);

/* Returns when the folder's process started, in nanoseconds of the calendar; or 0. */
int64_t proc_start_time(int folder);

/* Tells whether the folder's process runs, and in another mount namespace than this one. */
bool proc_has_own_mounts(int folder);

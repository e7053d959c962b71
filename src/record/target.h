/* What is watched: which threads, on which CPUs. */
#pragma once

#include "record/host.h"

struct target_options {
	const char *pids, *tids, *user, *cpus, *cgroups; /* as typed; NULL if not given */
	bool all_cpus;
	bool any_cpu; /* a counter follows its thread, where there would be one for each CPU */
};

struct thread_id {
	int pid, tid;
};

struct target {
	VEC(struct thread_id) threads; /* empty if whole CPUs are watched */
	u32_vec cpus;                  /* empty if counters follow their threads */
	bool is_command;               /* its one thread is about to exec */
	bool is_some_cpus;             /* -C */
};

/* `command` is the pid of a command that waits to start, or 0. With no task at all, all CPUs. */
struct error *target_resolve(struct target *target, struct host *host,
                             const struct target_options *options, int command) MUST_CHECK;
void target_free(struct target *target);

static inline bool target_is_cpus(const struct target *target)
{
	return !target->threads.count;
}

/* A descriptor of the folder of a cgroup, as perf_event_open takes it. */
struct error *cgroup_open(struct host *host, const char *name, int *fd) MUST_CHECK;

/*
 * Reads what the running machine says of itself in /sys and /proc. $SYSFS_PATH stands for /sys, as
 * it does for perf. Texts live as long as the host. A file that cannot be read counts as absent.
 */
#pragma once

#include "base/clock.h"
#include "base/runtime.h"
#include "base/text.h"

/* A source of events that the kernel offers. */
struct pmu {
	const char *name, *folder;
	uint32_t type;
	bool is_core;   /* counts the CPU's own events; a hybrid CPU has several */
	bool is_uncore; /* counts for a whole package, and never for a task */
	u32_vec cpus;   /* where it exists; empty for everywhere */
};

/* An idle event of a CPU. Like all the CPU's events, it stops for good if the CPU goes offline. */
struct cpu_watch {
	int fd;
	uint32_t cpu;
};

struct host {
	struct runtime *runtime;
	const char *sysfs;
	u32_vec online;
	VEC(struct pmu) pmus; /* by name */
	size_t core_count;
	VEC(struct cpu_watch) watches;
	/* How many pid namespaces this process is inside that of /proc; -1 if it is outside. */
	int proc_depth;
	struct arena arena;
};

void host_open(struct host *host, struct runtime *runtime);

/* Warns of the watched CPUs that went offline. */
void host_close(struct host *host);

/* Returns the file that the format names, without its last newline; NULL if absent. */
const char *host_text(struct host *host, const char *format, ...) PRINTF_LIKE(2);

/* The number that a text starts with, or `fallback` if it is NULL or starts with none. */
int64_t number_or(const char *text, int base, int64_t fallback);

/* The names in a folder, in natural order. The caller frees the vector. */
string_vec host_list(struct host *host, const char *format, ...) PRINTF_LIKE(2);

/* The value of the first line "KEY: value" of a text such as /proc/cpuinfo; NULL if none. */
const char *host_field(struct host *host, const char *text, const char *key);

/* A setting in /proc/sys/kernel. */
int64_t host_setting(struct host *host, const char *name, int64_t fallback);

/* Tells whether perf_event_paranoid is at most `level`, or a capability lifts it. */
bool host_permits(struct host *host, int level);

/* Tells whether the process has CAP_SYS_ADMIN. */
bool host_is_administrator(struct host *host);

/* Warns of the CPUs that came online since host_open. */
void host_say_new_cpus(struct host *host);

const struct pmu *host_pmu(const struct host *host, const char *name);

/* A file in the PMU's folder. */
const char *pmu_text(struct host *host, const struct pmu *pmu, const char *name);

/* Adds a list such as "0-3,8" to the sorted set. */
bool cpu_list_parse(const char *text, u32_vec *cpus);
bool cpu_list_has(const u32_vec *cpus, uint32_t cpu);

/* The text of an Arm core's MIDR register; NULL on another architecture. */
const char *host_arm_model(struct host *host, uint32_t cpu);

static inline uint64_t monotonic_now(void)
{
	return clock_now(CLOCK_MONOTONIC);
}

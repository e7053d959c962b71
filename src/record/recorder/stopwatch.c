#include "record/recorder/stopwatch.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

static uint64_t from_ticks(uint64_t ticks)
{
	return ticks * (SECOND / sysconf(_SC_CLK_TCK));
}

static uint64_t from_timeval(struct timeval time)
{
	return time.tv_sec * SECOND + time.tv_usec * INT64_C(1000);
}

/* Adds the times in a task's stat file. A name may hold anything, so fields follow the last ')'. */
static void add_task(struct run_times *times, const char *stat, bool with_children)
{
	const char *fields = stat ? strrchr(stat, ')') : NULL;
	uint64_t ticks[4];
	/* NOLINTNEXTLINE(cert-err34-c): the kernel writes these numbers */
	if (!fields || sscanf(fields,
	                      ") %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %" SCNu64 " %" SCNu64
	                      " %" SCNu64 " %" SCNu64,
	                      &ticks[0], &ticks[1], &ticks[2], &ticks[3]) != 4) {
		times->scope = RUN_OF_UNKNOWN;
		return;
	}
	times->user += from_ticks(ticks[0] + (with_children ? ticks[2] : 0));
	times->system += from_ticks(ticks[1] + (with_children ? ticks[3] : 0));
}

static void add_runnable(struct run_times *times, struct host *host, struct thread_id thread)
{
	times->runnable += schedstat_parse(thread_text(host, thread, "schedstat")).runnable;
}

static void add_process(struct run_times *times, struct host *host, struct thread_id process)
{
	AUTO_VEC thread_vec threads = {0};
	add_task(times, host_text(host, "/proc/%d/stat", process.proc_pid), true);
	threads_list(host, process, &threads);
	vec_each (thread, &threads)
		add_runnable(times, host, *thread);
}

static void add_cpus(struct run_times *times, struct host *host, const u32_vec *cpus)
{
	const char *line = host_text(host, "/proc/stat");
	times->scope = line ? RUN_OF_CPUS : RUN_OF_UNKNOWN;
	while (line && (line = strstr(line + 1, "\ncpu"))) {
		char *at;
		uint32_t cpu = strtoul(line + strlen("\ncpu"), &at, 10);
		uint64_t ticks[7]; /* user, nice, system, idle, iowait, irq, softirq */
		for (size_t i = 0; i < ARRAY_COUNT(ticks); i++)
			ticks[i] = strtoull(at, &at, 10);
		if (!cpu_list_has(cpus, cpu))
			continue;
		times->user += from_ticks(ticks[0] + ticks[1]);
		times->system += from_ticks(ticks[2] + ticks[5] + ticks[6]);
	}
}

/*
 * The kernel forgets how long a thread waited for a CPU when it ends. On a crowded machine, now or
 * over the last minute, work is taken to have waited for every task that shares its CPU.
 */
static uint64_t estimate_runnable(struct host *host, uint64_t cpu_time)
{
	double average = 0, running = 0;
	/* NOLINTNEXTLINE(cert-err34-c): the kernel writes these numbers */
	sscanf(host_text(host, "/proc/loadavg") ?: "", "%lf %*f %*f %lf", &average, &running);
	double crowd = MAX(average, running - 1) / (double)MAX(host->online.count, 1);
	return crowd > 1 ? (uint64_t)(crowd * (double)cpu_time) : 0;
}

static struct run_times ended_command(struct host *host, const struct workload *workload)
{
	struct run_times times = {workload->ended_at, from_timeval(workload->usage.ru_utime),
	                          from_timeval(workload->usage.ru_stime),
	                          workload->first_thread.runnable, RUN_OF_COMMAND};
	uint64_t all = times.user + times.system;
	times.runnable += estimate_runnable(host, all - MIN(all, workload->first_thread.running));
	return times;
}

struct run_times stopwatch_read(struct host *host, const struct target *target,
                                const struct workload *workload)
{
	struct run_times times = {.elapsed = monotonic_now(), .scope = RUN_OF_TASKS};
	if (target->is_command && !workload->pid) {
		times = ended_command(host, workload);
	} else if (target->is_command) {
		add_process(&times, host, target->threads.items[0]);
	} else if (target_is_cpus(target)) {
		add_cpus(&times, host, &target->cpus);
	} else if (target->user >= 0) {
		times.scope = RUN_OF_UNKNOWN;
	} else {
		vec_each (process, &target->processes)
			add_process(&times, host, *process);
		vec_each (thread, &target->chosen_threads) {
			add_task(&times, thread_text(host, *thread, "stat"), false);
			add_runnable(&times, host, *thread);
		}
	}
	return times;
}

struct run_times stopwatch_between(struct host *host, struct run_times start, struct run_times end)
{
	if (start.scope == RUN_OF_UNKNOWN || end.scope == RUN_OF_UNKNOWN)
		return (struct run_times){end.elapsed - start.elapsed, .scope = RUN_OF_UNKNOWN};
	end.elapsed -= start.elapsed;
	end.user -= MIN(start.user, end.user);
	end.system -= MIN(start.system, end.system);
	uint64_t busy = end.user + end.system;
	end.runnable -= MIN(start.runnable, end.runnable);
	if (end.scope == RUN_OF_TASKS)
		end.runnable = MAX(end.runnable, estimate_runnable(host, busy));
	/* Threads wait side by side, so their sum may exceed the time in which none ran. */
	end.runnable = MIN(end.runnable, end.elapsed - MIN(busy, end.elapsed));
	return end;
}

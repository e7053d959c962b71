/*
 * Opens counters, and explains why perf_event_open refused one and what the user can do about it.
 */
#include "record/counters.h"

#include "base/file.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>

static struct error *explain_denial(struct host *host, const struct selector *event, int tid,
                                    int reason)
{
	int paranoid = host_setting(host, "perf_event_paranoid", 2);
	struct event_attr least = {.type = EVENT_SOFTWARE,
	                           .config = SOFTWARE_DUMMY,
	                           .flags = BIT(ATTR_DISABLED) | BIT(ATTR_EXCLUDE_KERNEL)};
	bool any_allowed = counter_probe(&least) == 0;
	const char *seccomp = host_field(host, host_text(host, "/proc/self/status"), "Seccomp");
	if (!any_allowed && reason != EACCES && number_or(seccomp, 10, 0))
		return error_new("a seccomp filter, as containers have, forbids perf_event_open; start the "
		                 "container with '--cap-add PERFMON', or with '--security-opt "
		                 "seccomp=unconfined'");
	if (reason == ENOSYS)
		return error_new("this kernel has no perf events (CONFIG_PERF_EVENTS), or an emulator or "
		                 "sandbox hides them");
	bool wants_kernel =
	    attr_has(&event->attr, ATTR_EXCLUDE_USER) || event->attr.sample_type & SAMPLE_PHYS_ADDR;
	const char *what = "perf events";
	int level = 2;
	if (any_allowed && event->attr.type == EVENT_TRACEPOINT && event->attr.sample_type & SAMPLE_RAW)
		what = "the fields of tracepoints", level = -1;
	else if (any_allowed && tid < 0)
		what = "whole CPUs", level = 0;
	else if (any_allowed && (wants_kernel || (event->pmu && event->pmu->type > EVENT_BREAKPOINT)))
		what = "events that see the kernel or physical addresses", level = 1;
	if (!host_permits(host, level)) {
		struct error *error =
		    error_new("this user may not measure %s while kernel.perf_event_paranoid is %d; run "
		              "as root or with CAP_PERFMON, or 'sysctl kernel.perf_event_paranoid=%d'",
		              what, paranoid, level);
		error->errnum = EACCES;
		return error;
	}
	if (any_allowed && tid >= 0 && !host_permits(host, -2))
		return error_new("this user may not watch task %d, which is another user's or has raised "
		                 "privileges; run as its owner, as root or with CAP_PERFMON",
		                 tid);
	return error_new(
	    "permission is denied although kernel.perf_event_paranoid (%d) or a capability "
	    "allows it; SELinux, AppArmor or kernel lockdown forbids it, or the capability "
	    "holds only inside a user namespace",
	    paranoid);
}

static struct error *explain_unsupported(struct host *host, const struct selector *event,
                                         int reason)
{
	const struct event_attr *attr = &event->attr;
	bool is_hardware =
	    attr->type == EVENT_HARDWARE || attr->type == EVENT_HW_CACHE || attr->type == EVENT_RAW;
	if (is_hardware && !host->core_count)
		return error_new(
		    "this machine has no hardware counters, as in a virtual machine whose host "
		    "does not pass them on; -e cpu-clock works everywhere");
	if (attr->sample_type & SAMPLE_BRANCH_STACK && reason != ENOENT)
		return error_new(
		    "it cannot record branches (-b, -j, --call-graph lbr), which takes a "
		    "hardware event on a CPU with LBR or BRBE; virtual machines seldom have them");
	if (attr_precision(attr) && !event->best_precision && reason != ENOENT)
		return error_new("the CPU does not offer that precision for it; use fewer p modifiers, or "
		                 ":P for the best that there is");
	if (reason == ENOENT || reason == ENODEV)
		return error_new("this CPU does not have it; 'hotlens list' shows what it has");
	if (event->pmu && event->pmu->is_uncore)
		return error_new("its PMU can only count, for whole CPUs; use 'hotlens stat -a'");
	if (event->is_member && reason == EINVAL)
		return error_new("it does not fit into its group; make the group smaller, or weak with :W");
	if (attr_has(attr, ATTR_INHERIT) && attr->sample_type & SAMPLE_READ && reason == EINVAL)
		return error_new("before Linux 6.12, :S cannot follow new threads; add --no-inherit");
	return error_errno(reason, "its PMU cannot sample it, or not with these terms, modifiers and "
	                           "options (some work only with -a, or without :u and :k)");
}

static struct error *explain(struct host *host, const struct selector *event, int tid, int reason)
{
	struct rlimit limit = {0};
	switch (reason) {
	case EACCES:
	case EPERM:
	case ENOSYS:
		return explain_denial(host, event, tid, reason);
	case EMFILE:
		getrlimit(RLIMIT_NOFILE, &limit);
		return error_new("too many open files: each event takes one for each CPU and thread, and "
		                 "the limit is %" PRIu64
		                 "; raise it with 'ulimit -n', or use fewer events, "
		                 "--per-thread or -a",
		                 (uint64_t)limit.rlim_cur);
	case ESRCH:
		return error_errno(reason, "task %d has ended", tid);
	case EBUSY:
		return error_new("another program has the PMU to itself; end the other profiler or tracer");
	case ENOSPC:
		return error_new("the CPU has no free breakpoint register; use fewer breakpoints");
	case EOVERFLOW:
		return error_new("stacks are limited to %d frames; ask for fewer, or raise the sysctl "
		                 "kernel.perf_event_max_stack",
		                 (int)host_setting(host, "perf_event_max_stack", 127));
	case E2BIG:
		return error_new("one of its terms needs a newer kernel");
	default:
		if (reason == EINVAL || is_absent_event(reason))
			return explain_unsupported(host, event, reason);
		return error_errno(reason, "perf_event_open");
	}
}

/* The cause and the cure. `tid` is -1 for a whole CPU. */
static struct error *refusal_explain(struct host *host, const struct selector *event, int tid,
                                     int reason)
{
	return error_wrap(explain(host, event, tid, reason), "cannot open the event '%s'", event->name);
}

static int open_event(const struct event_attr *attr, int pid, int cpu, int group, unsigned flags)
{
	struct event_attr sized = *attr;
	sized.size = sizeof sized;
	AUTO(strbuf_free) struct strbuf bytes = {0};
	attr_encode(&sized, false, &bytes);
	long fd =
	    syscall(SYS_perf_event_open, bytes.data, pid, cpu, group, flags | PERF_FLAG_FD_CLOEXEC);
	return fd < 0 ? -errno : fd;
}

static int open_counter(const struct event_attr *attr, struct counter *counter, int group,
                        int cgroup_fd)
{
	counter->fd = open_event(attr, cgroup_fd < 0 ? counter->tid : cgroup_fd, counter->cpu, group,
	                         cgroup_fd < 0 ? 0 : PERF_FLAG_PID_CGROUP);
	if (counter->fd < 0)
		return -counter->fd;
	ioctl(counter->fd, PERF_EVENT_IOC_ID, &counter->id);
	return 0;
}

int counter_open(const struct event_attr *attr, struct counter *counter)
{
	return open_counter(attr, counter, -1, -1);
}

int counter_probe(const struct event_attr *attr)
{
	AUTO(close_fd) int fd = open_event(attr, 0, -1, -1, 0);
	return fd < 0 ? -fd : 0;
}

bool is_absent_event(int reason)
{
	return reason == ENOENT || reason == ENODEV || reason == ENXIO || reason == EOPNOTSUPP;
}

struct opening {
	struct host *host;
	const struct target *target;
	selector_vec *events;
	size_t index;
	int cgroup_fd;
	int refused_tid;
	bool is_addition; /* of one thread, whose counters come last */
};

/* The leader's counter for the same place. They are opened in one order, so `next` only grows. */
static int find_group_fd(const struct selector *leader, int cpu, int tid, size_t *next)
{
	for (size_t at = *next; at < leader->counters.count; at++) {
		const struct counter *counter = &leader->counters.items[at];
		if (counter->cpu == cpu && counter->tid == tid) {
			*next = at + 1;
			return counter->fd;
		}
	}
	return -1;
}

static const struct selector *find_leader(const struct opening *opening)
{
	const struct selector *event = &opening->events->items[opening->index], *leader = event;
	while (leader->is_member)
		leader--;
	return leader != event && leader->counters.count ? leader : NULL;
}

static bool is_for_cpus(const struct selector *event, const struct target *target)
{
	return target_is_cpus(target) || event->is_everywhere || (event->pmu && event->pmu->is_uncore);
}

/* NO_ID stands for any CPU. The caller frees the vector. */
static u32_vec cpus_of(const struct selector *event, const struct opening *opening)
{
	const struct target *target = opening->target;
	bool is_uncore = event->pmu && event->pmu->is_uncore;
	const u32_vec *wanted = event->is_everywhere || (is_uncore && !target->is_some_cpus)
	                            ? &opening->host->online
	                            : &target->cpus;
	u32_vec cpus = {0};
	vec_each (cpu, wanted)
		if (!event->pmu || !event->pmu->cpus.count || cpu_list_has(&event->pmu->cpus, *cpu))
			vec_push(&cpus, *cpu);
	if (!wanted->count)
		vec_push(&cpus, NO_ID);
	return cpus;
}

static bool has_ended(int tid)
{
	struct event_attr attr = {.type = EVENT_SOFTWARE,
	                          .config = SOFTWARE_DUMMY,
	                          .flags = BIT(ATTR_DISABLED) | BIT(ATTR_EXCLUDE_KERNEL)};
	AUTO(close_fd) int fd = open_event(&attr, tid, -1, -1, 0);
	return fd == -ESRCH;
}

/* Returns the reason for the first refusal, or 0. */
static int open_everywhere(struct opening *opening)
{
	struct selector *event = &opening->events->items[opening->index];
	const struct target *target = opening->target;
	const struct selector *leader = find_leader(opening);
	bool for_cpus = is_for_cpus(event, target), vanished = false;
	AUTO_VEC u32_vec cpus = cpus_of(event, opening);
	size_t next = 0;
	if (leader && opening->is_addition)
		next = leader->counters.count - MIN(leader->counters.count, opening->host->online.count);
	vec_each (cpu, &cpus) {
		for (size_t i = 0; i < (for_cpus ? 1 : target->threads.count); i++) {
			struct counter counter = {.cpu = *cpu,
			                          .tid = for_cpus ? -1 : target->threads.items[i].tid};
			int group = leader ? find_group_fd(leader, counter.cpu, counter.tid, &next) : -1;
			if (leader && group < 0)
				continue;
			int reason = open_counter(&event->attr, &counter, group, opening->cgroup_fd);
			/* The kernel gives other reasons for a group whose thread has ended. */
			if (reason && leader && !for_cpus && has_ended(counter.tid))
				reason = ESRCH;
			opening->refused_tid = counter.tid;
			vanished |= reason == ESRCH;
			if (reason == ESRCH)
				continue;
			if (reason)
				return reason;
			vec_push(&event->counters, counter);
		}
	}
	return vanished && (opening->is_addition || !event->counters.count) ? ESRCH : 0;
}

bool raise_file_limit(void)
{
	struct rlimit limit;
	if (getrlimit(RLIMIT_NOFILE, &limit) != 0 || limit.rlim_cur == limit.rlim_max)
		return false;
	limit.rlim_cur = limit.rlim_max;
	return setrlimit(RLIMIT_NOFILE, &limit) == 0;
}

static bool kernel_knows(uint64_t flags, uint64_t read_format, uint64_t sample_type)
{
	struct event_attr attr = {.type = EVENT_SOFTWARE,
	                          .config = SOFTWARE_DUMMY,
	                          .flags = flags | BIT(ATTR_DISABLED) | BIT(ATTR_EXCLUDE_KERNEL),
	                          .read_format = read_format,
	                          .sample_type = sample_type};
	return counter_probe(&attr) != EINVAL;
}

/* Takes from all events what this kernel is too old for and a recording can do without. */
static bool drop_newer_features(selector_vec *events, const struct event_attr *refused)
{
	static const enum attr_flag optional[] = {ATTR_BUILD_ID, ATTR_TEXT_POKE, ATTR_BPF_EVENT,
	                                          ATTR_KSYMBOL};
	uint64_t flags = 0;
	for (size_t i = 0; i < ARRAY_COUNT(optional); i++)
		if (attr_has(refused, optional[i]) && !kernel_knows(BIT(optional[i]), 0, 0))
			flags |= BIT(optional[i]);
	bool lost = refused->read_format & READ_LOST && !kernel_knows(0, READ_LOST, 0);
	bool weights =
	    refused->sample_type & SAMPLE_WEIGHT_STRUCT && !kernel_knows(0, 0, SAMPLE_WEIGHT_STRUCT);
	vec_each (event, events) {
		struct event_attr *attr = &event->attr;
		attr->flags &= ~flags;
		if (lost)
			attr->read_format &= ~READ_LOST;
		if (weights && attr->sample_type & SAMPLE_WEIGHT_STRUCT)
			attr->sample_type ^= SAMPLE_WEIGHT_STRUCT | SAMPLE_WEIGHT;
	}
	return flags || lost || weights;
}

static bool keep_to_user_space(struct selector *event, struct host *host)
{
	struct event_attr *attr = &event->attr;
	uint64_t before = attr->flags;
	if (attr_has(attr, ATTR_EXCLUDE_USER))
		return false;
	if (!attr_has(attr, ATTR_EXCLUDE_KERNEL)) {
		attr->flags |= BIT(ATTR_EXCLUDE_KERNEL) | BIT(ATTR_EXCLUDE_HV);
		selector_add_letters(event, host, "u");
	}
	/* Recent kernels want the right for their part of stacks even if they are never sampled. */
	if (attr->sample_type & SAMPLE_CALLCHAIN)
		attr_set(attr, ATTR_EXCLUDE_CALLCHAIN_KERNEL, true);
	return attr->flags != before;
}

/* Changes what can be given up without changing the meaning. False if nothing is left to try. */
static bool ask_for_less(struct opening *opening, struct selector *event, int reason)
{
	struct event_attr *attr = &event->attr;
	if (reason == EMFILE)
		return raise_file_limit();
	if (reason == EACCES || reason == EPERM)
		return keep_to_user_space(event, opening->host);
	if (reason == EINVAL && drop_newer_features(opening->events, attr))
		return true;
	if (reason != EINVAL && !is_absent_event(reason))
		return false;
	/* Some PMUs, such as Apple's and AMD's precise one, insist on it. */
	if (reason == EOPNOTSUPP &&
	    !(attr->flags & (BIT(ATTR_EXCLUDE_GUEST) | BIT(ATTR_EXCLUDE_HOST)))) {
		attr_set(attr, ATTR_EXCLUDE_GUEST, true);
		return true;
	}
	if (event->best_precision && attr_precision(attr)) {
		attr_set_precision(attr, attr_precision(attr) - 1);
		attr_set(attr, ATTR_EXCLUDE_GUEST, false);
		return true;
	}
	if (attr->branch_sample_type & BRANCH_SAMPLE_HW_INDEX) {
		attr->branch_sample_type &= ~BRANCH_SAMPLE_HW_INDEX;
		return true;
	}
	/* Arm kernels before 6.6 take no PMU in a generic code; the CPU decides. */
	if ((attr->type == EVENT_HARDWARE || attr->type == EVENT_HW_CACHE) && attr->config >> 32 &&
	    opening->target->cpus.count) {
		attr->config = (uint32_t)attr->config;
		return true;
	}
	return false;
}

static int open_with_fallbacks(struct opening *opening, struct selector *event)
{
	bool had_kernel = !attr_has(&event->attr, ATTR_EXCLUDE_KERNEL);
	int reason;
	while ((reason = open_everywhere(opening))) {
		selector_close(event);
		if (!ask_for_less(opening, event, reason))
			return reason;
	}
	if (had_kernel && attr_has(&event->attr, ATTR_EXCLUDE_KERNEL))
		runtime_say(opening->host->runtime, SEVERITY_NOTE,
		            "only user space is measured: the kernel needs root, CAP_PERFMON or 'sysctl "
		            "kernel.perf_event_paranoid=1' (it is %d)",
		            (int)host_setting(opening->host, "perf_event_paranoid", 2));
	return 0;
}

/* For the counters from `first` on. Returns the reason for a refusal, or 0. */
static int set_filter(const struct selector *event, size_t first)
{
	for (size_t i = first; event->filter && i < event->counters.count; i++)
		if (ioctl(event->counters.items[i].fd, PERF_EVENT_IOC_SET_FILTER, event->filter) != 0)
			return errno;
	return 0;
}

/* Makes a leader of each member of a weak group, and returns the index of the first. */
static size_t dissolve_group(selector_vec *events, size_t member)
{
	size_t leader = member;
	while (events->items[leader].is_member)
		leader--;
	uint64_t start =
	    events->items[leader].attr.flags & (BIT(ATTR_DISABLED) | BIT(ATTR_ENABLE_ON_EXEC));
	for (size_t i = leader, end = selectors_group_end(events, leader); i < end; i++) {
		selector_close(&events->items[i]);
		events->items[i].is_member = false;
		events->items[i].attr.flags |= start;
	}
	return leader;
}

struct error *counters_open(selector_vec *events, struct host *host, const struct target *target,
                            bool skip_unsupported)
{
	for (size_t index = 0; index < events->count;) {
		struct selector *event = &events->items[index];
		AUTO(close_fd) int cgroup_fd = -1;
		if (event->cgroup)
			TRY(cgroup_open(host, event->cgroup, &cgroup_fd));
		struct opening opening = {host, target, events, index, cgroup_fd, .refused_tid = -1};
		if (event->is_member && !find_leader(&opening) && skip_unsupported) {
			dissolve_group(events, index);
			continue;
		}
		struct selector asked = *event;
		int reason = event->tool ? 0 : open_with_fallbacks(&opening, event);
		if (reason == EINVAL && event->is_member && event->is_weak) {
			*event = asked;
			index = dissolve_group(events, index);
			continue;
		}
		if (reason && !(skip_unsupported && (is_absent_event(reason) || reason == EINVAL))) {
			bool was_denied = attr_has(&event->attr, ATTR_EXCLUDE_KERNEL) &&
			                  !attr_has(&asked.attr, ATTR_EXCLUDE_KERNEL);
			return refusal_explain(host, &asked, opening.refused_tid,
			                       was_denied && reason == EINVAL ? EACCES : reason);
		}
		if ((reason = set_filter(event, 0)))
			return error_errno(reason, "the kernel refuses the filter '%s' for %s", event->filter,
			                   event->name);
		index++;
	}
	return NULL;
}

int counters_open_thread(selector_vec *events, const bool *is_wanted, struct host *host,
                         const struct target *target, int tid)
{
	struct target one = *target;
	one.threads = (thread_vec){.items = &(struct thread_id){.tid = tid}, .count = 1};
	int reason = 0;
	for (size_t index = 0; index < events->count && !reason; index++) {
		size_t first = events->items[index].counters.count;
		struct opening opening = {host, &one, events, index, -1, .is_addition = true};
		if (is_wanted[index])
			reason = open_everywhere(&opening) ?: set_filter(&events->items[index], first);
	}
	return reason;
}

void counters_close_thread(selector_vec *events, int tid)
{
	vec_each (event, events) {
		size_t kept = 0;
		vec_each (counter, &event->counters)
			if (counter->tid == tid)
				close(counter->fd);
			else
				event->counters.items[kept++] = *counter;
		event->counters.count = kept;
	}
}

void counters_switch(const selector_vec *events, bool on)
{
	vec_each (event, events) {
		if (event->is_member || event->is_immediate)
			continue;
		/* A thread that is being made copies the old state, and the first pass does not see it. */
		for (int pass = 0; pass <= attr_has(&event->attr, ATTR_INHERIT); pass++)
			vec_each (counter, &event->counters)
				ioctl(counter->fd, on ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
	}
}

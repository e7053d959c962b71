/*
 * Opens counters, and explains why perf_event_open refused one and what the user can do about it.
 */
#include "record/counters.h"

#include "arch/registers.h"
#include "base/file.h"
#include "base/key_table.h"
#include "record/events/processors.h"
#include "record/events/sampling.h"
#include "record/events/terms.h"
#include "record/recorder/ring.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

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
	/* Debian's and Ubuntu's kernels add these levels, which only CAP_SYS_ADMIN lifts. */
	if (!any_allowed && paranoid > 2 && !host_is_administrator(host)) {
		struct error *error =
		    error_new("only root may use perf events while kernel.perf_event_paranoid is %d; run "
		              "as root, or 'sysctl kernel.perf_event_paranoid=2'",
		              paranoid);
		error->errnum = EACCES;
		return error;
	}
	bool wants_kernel = attr_has(&event->attr, ATTR_EXCLUDE_USER) ||
	                    event->attr.sample_type & SAMPLE_PHYS_ADDR ||
	                    event->attr.branch_sample_type & (BRANCH_SAMPLE_KERNEL | BRANCH_SAMPLE_HV);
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

/* The cause and the cure. `tid` is -1 for a whole CPU. `was_denied` is of the kernel's part. */
static struct error *refusal_explain(struct host *host, const struct selector *event, int tid,
                                     int reason, bool was_denied)
{
	struct error *cause =
	    processors_explain(host, event, reason)
	        ?: explain(host, event, tid, was_denied && reason == EINVAL ? EACCES : reason);
	return error_wrap(cause, "cannot open the event '%s'", event->name);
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

/* Opens the attribute for the counter's CPU and thread. Returns the reason for a refusal, or 0. */
static int counter_open(const struct event_attr *attr, struct counter *counter)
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
	bool left_out_guests; /* unasked, for a PMU that insists */
	bool is_addition;     /* of one thread, whose counters come last */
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
	/* Branches are taken at each level that is not left out, and the hypervisor's are privileged.
	 */
	if (attr->sample_type & SAMPLE_BRANCH_STACK)
		attr_set(attr, ATTR_EXCLUDE_HV, true);
	/* Recent kernels want the right for their part of stacks even if they are never sampled. */
	if (attr->sample_type & SAMPLE_CALLCHAIN)
		attr_set(attr, ATTR_EXCLUDE_CALLCHAIN_KERNEL, true);
	return attr->flags != before;
}

static bool drop_physical_addresses(struct opening *opening)
{
	bool dropped = false;
	vec_each (event, opening->events) {
		if (!event->spares_physical || event->counters.count)
			continue;
		uint64_t of_spe = pmu_field_mask(opening->host, event->pmu, "pa_enable");
		dropped |= event->attr.sample_type & SAMPLE_PHYS_ADDR || event->attr.config & of_spe;
		event->attr.sample_type &= ~SAMPLE_PHYS_ADDR;
		event->attr.config &= ~of_spe;
	}
	if (dropped)
		runtime_say(opening->host->runtime, SEVERITY_NOTE,
		            "physical addresses are left out, since they take the right to see the kernel");
	return dropped;
}

/* Not every PMU can give AArch64's vector length. It goes if it was only asked for among all. */
static bool drop_extra_register(uint64_t *registers)
{
	const struct arch *arch = host_arch();
	uint64_t usual = arch ? arch->registers->sampled_mask : *registers;
	if (*registers == usual || (*registers & usual) != usual)
		return false;
	*registers = usual;
	return true;
}

/* Changes what can be given up without changing the meaning. False if nothing is left to try. */
static bool ask_for_less(struct opening *opening, struct selector *event, int reason)
{
	struct event_attr *attr = &event->attr;
	if (reason == EMFILE)
		return raise_file_limit();
	if (reason == EACCES || reason == EPERM)
		return keep_to_user_space(event, opening->host) || drop_physical_addresses(opening);
	if (reason == EINVAL && drop_newer_features(opening->events, attr))
		return true;
	if (reason != EINVAL && !is_absent_event(reason))
		return false;
	if (processors_rephrase(event, opening->host, opening->target->cpus.count) ||
	    drop_extra_register(&attr->sample_regs_user) ||
	    drop_extra_register(&attr->sample_regs_intr))
		return true;
	/* Some PMUs, such as Apple's and AMD's precise one, insist on it. */
	if (reason == EOPNOTSUPP &&
	    !(attr->flags & (BIT(ATTR_EXCLUDE_GUEST) | BIT(ATTR_EXCLUDE_HOST)))) {
		attr_set(attr, ATTR_EXCLUDE_GUEST, true);
		opening->left_out_guests = true;
		return true;
	}
	if (event->best_precision && attr_precision(attr)) {
		attr_set_precision(attr, attr_precision(attr) - 1);
		if (opening->left_out_guests)
			attr_set(attr, ATTR_EXCLUDE_GUEST, false);
		return true;
	}
	if (attr->branch_sample_type & BRANCH_SAMPLE_HW_INDEX) {
		attr->branch_sample_type &= ~BRANCH_SAMPLE_HW_INDEX;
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

/* Filters the counters from `first` on. Returns the reason for a refusal, or 0. */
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

/*
 * Opens each event for each CPU and thread that it applies to. With `skip_unsupported`, an event
 * that the machine lacks is left without counters, and is no error.
 */
static struct error *counters_open(selector_vec *events, struct host *host,
                                   const struct target *target, bool skip_unsupported)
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
			return refusal_explain(host, &asked, opening.refused_tid, reason, was_denied);
		}
		if ((reason = set_filter(event, 0)))
			return error_errno(reason, "the kernel refuses the filter '%s' for %s", event->filter,
			                   event->name);
		index++;
	}
	return NULL;
}

/*
 * Opens the wanted events on one more thread, after counters_open has settled the attributes.
 * Returns the reason for a refusal, or 0.
 */
static int counters_open_thread(selector_vec *events, const bool *is_wanted, struct host *host,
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

static void counters_close_thread(selector_vec *events, int tid)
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

/*
 * A new thread inherits the counters that its parent has at that moment: all, some or none, and the
 * kernel does not say which. So if threads start meanwhile, each thread's counters are opened again
 * between two sets of markers. These are dummy events that are inherited in the same way, and write
 * a record when their thread runs. A thread with a last marker has all counters, and one without a
 * first marker has none. For one in between, the parent's counters are closed, which takes them
 * from all its heirs, and are opened anew.
 */

enum {
	/* A listing may skip threads while others end, and lacks one that is still being made. */
	CLEAN_ROUNDS = 2,
	PAUSE_MICROSECONDS = 200,
	TIMEOUT_SECONDS = 5,
	TIMEOUT_FACTOR = 50, /* and so many times what the first opening took */
	MARKER_RECORD_SIZE = 24,
};

/* One opening of the counters on one thread. */
struct attempt {
	int tid;
	bool is_open;
	u32_vec markers; /* descriptors */
};

struct attacher {
	selector_vec *events;
	struct host *host;
	struct target *target;
	const bool *is_wanted; /* by event: whether it is opened for each thread */
	uint64_t deadline;
	selector_vec ring_owners;
	ring_vec rings;
	VEC(struct attempt) attempts;
	struct key_table markers;   /* id: attempt, and whether it is a last marker */
	struct key_table sightings; /* tid, attempt: whether the thread has all its counters */
	struct key_table covered;   /* tid: the open attempt that counts it */
	struct key_table ended;     /* tid */
	bool has_overflowed;
};

static struct event_attr marker_attr(void)
{
	return (struct event_attr){.type = EVENT_SOFTWARE,
	                           .config = SOFTWARE_DUMMY,
	                           .sample_type = SAMPLE_TID | SAMPLE_ID,
	                           .flags = BIT(ATTR_EXCLUDE_KERNEL) | BIT(ATTR_EXCLUDE_HV) |
	                                    BIT(ATTR_SAMPLE_ID_ALL)};
}

static void close_all(u32_vec *descriptors)
{
	vec_each (fd, descriptors)
		close(*fd);
	vec_free(descriptors);
}

/*
 * The kernel lets a thread trade its events for an heir's equal copies, and then refuses new
 * members of its groups. An event that is not inherited keeps the two sets unequal.
 */
static void hold_groups(const selector_vec *events, int tid, u32_vec *descriptors)
{
	bool has_groups = false;
	vec_each (event, events)
		has_groups |= event->is_member;
	struct event_attr attr = marker_attr();
	struct counter counter = {.cpu = -1, .tid = tid};
	if (has_groups && counter_open(&attr, &counter) == 0)
		vec_push(descriptors, counter.fd);
}

static void close_attempt(struct attacher *attacher, struct attempt *attempt)
{
	counters_close_thread(attacher->events, attempt->tid);
	close_all(&attempt->markers);
	attempt->is_open = false;
}

static void attacher_free(struct attacher *attacher)
{
	vec_each (attempt, &attacher->attempts)
		close_all(&attempt->markers);
	vec_free(&attacher->attempts);
	rings_free(&attacher->rings);
	selectors_free(&attacher->ring_owners);
	key_table_free(&attacher->markers);
	key_table_free(&attacher->sightings);
	key_table_free(&attacher->covered);
	key_table_free(&attacher->ended);
}

static struct error *map_rings(struct attacher *attacher)
{
	struct selector *owner = vec_add(&attacher->ring_owners);
	owner->attr = marker_attr();
	vec_each (cpu, &attacher->host->online) {
		struct counter counter = {.cpu = *cpu};
		int reason = counter_open(&owner->attr, &counter);
		if (reason)
			return error_errno(reason, "cannot follow new threads");
		vec_push(&owner->counters, counter);
	}
	struct sampling_plan plan = {.host = attacher->host, .events = attacher->ring_owners};
	return rings_map(&attacher->rings, &plan);
}

static void read_markers(struct attacher *attacher)
{
	AUTO(strbuf_free) struct strbuf scratch = {0};
	vec_each (ring, &attacher->rings) {
		struct ring_content content = ring_peek(ring);
		attacher->has_overflowed |= content.size + MARKER_RECORD_SIZE >= ring->data_size;
		struct bytes record;
		for (uint64_t at = 0; (record = ring_next_record(&content, &at, &scratch)).size;) {
			uint32_t type = load_u32(record.data, false);
			attacher->has_overflowed |= type == RECORD_LOST;
			if (type != RECORD_SWITCH)
				continue;
			uint64_t tid = load_u32(record.data + 12, false),
			         id = load_u64(record.data + 16, false);
			const uint64_t *marker = key_table_at(&attacher->markers, &id);
			*key_table_at(&attacher->sightings, (uint64_t[]){tid, marker[0]}) |= marker[1];
		}
		ring_release(ring, &content);
	}
}

/* Opens the markers of the newest attempt. Returns the reason for a refusal, or 0. */
static int open_markers(struct attacher *attacher, bool are_last)
{
	struct attempt *attempt = vec_last(&attacher->attempts);
	struct event_attr attr = marker_attr();
	attr.flags |= BIT(ATTR_INHERIT) | BIT(ATTR_CONTEXT_SWITCH);
	vec_each (ring, &attacher->rings) {
		struct counter counter = {.cpu = ring->owner.cpu, .tid = attempt->tid};
		int reason = counter_open(&attr, &counter);
		if (reason)
			return reason;
		vec_push(&attempt->markers, counter.fd);
		uint64_t *marker = key_table_at(&attacher->markers, &counter.id);
		marker[0] = attacher->attempts.count - 1;
		marker[1] = are_last;
		if (ioctl(counter.fd, PERF_EVENT_IOC_SET_OUTPUT, ring->owner.fd) != 0)
			return errno;
	}
	return 0;
}

static struct error *attach_thread(struct attacher *attacher, int tid)
{
	uint64_t key[] = {tid, attacher->attempts.count};
	vec_push(&attacher->attempts, (struct attempt){.tid = tid, .is_open = true});
	hold_groups(attacher->events, tid, &vec_last(&attacher->attempts)->markers);
	int reason = open_markers(attacher, false);
	reason = reason
	             ?: counters_open_thread(attacher->events, attacher->is_wanted, attacher->host,
	                                     attacher->target, tid);
	reason = reason ?: open_markers(attacher, true);
	read_markers(attacher);
	if (!reason) {
		*key_table_at(&attacher->sightings, key) = true;
		return NULL;
	}
	close_attempt(attacher, vec_last(&attacher->attempts));
	key_table_add(&attacher->ended, key);
	return reason == ESRCH ? NULL : error_errno(reason, "cannot watch thread %d", tid);
}

/* Closes an attempt whose counters some thread has in part, or has beside an older one's. */
static bool close_one_attempt(struct attacher *attacher)
{
	key_table_free(&attacher->covered);
	attacher->covered = KEY_TABLE(1, 1);
	for (uint32_t row = 0; row < attacher->sightings.count; row++) {
		const uint64_t *key = key_table_key(&attacher->sightings, row);
		uint64_t attempt = key[1];
		if (!attacher->attempts.items[attempt].is_open)
			continue;
		bool has_all = *key_table_values(&attacher->sightings, row);
		size_t known = attacher->covered.count;
		uint64_t *other = key_table_at(&attacher->covered, key);
		if (has_all && attacher->covered.count > known) {
			*other = attempt;
			continue;
		}
		close_attempt(attacher,
		              &attacher->attempts.items[has_all ? MAX(attempt, *other) : attempt]);
		return true;
	}
	return false;
}

static void find_covered_threads(struct attacher *attacher)
{
	do
		read_markers(attacher);
	while (close_one_attempt(attacher));
}

/* Returns NO_ID if none counts the thread. */
static uint64_t attempt_of(const struct attacher *attacher, int tid)
{
	uint32_t row = key_table_find(&attacher->covered, &(uint64_t){tid});
	return row == NO_ID ? NO_ID : *key_table_values(&attacher->covered, row);
}

/* Until then, a thread's markers have had no chance to show. */
static bool has_run(struct host *host, struct thread_id thread)
{
	if (number_or(thread_text(host, thread, "schedstat"), 10, 0))
		return true;
	const char *status = thread_text(host, thread, "status");
	return number_or(host_field(host, status, "voluntary_ctxt_switches"), 10, 1) ||
	       number_or(host_field(host, status, "nonvoluntary_ctxt_switches"), 10, 1);
}

static struct error *pause_briefly(struct attacher *attacher)
{
	usleep(PAUSE_MICROSECONDS);
	read_markers(attacher);
	if (attacher->has_overflowed)
		return error_new("they switch too often to be told apart");
	return monotonic_now() > attacher->deadline ? error_new("they start too often") : NULL;
}

/* A round is clean if each listed thread turns out to have had its counters before. */
static struct error *attach_round(struct attacher *attacher, bool *is_clean)
{
	size_t earlier = attacher->attempts.count;
	AUTO_VEC thread_vec bare = {0};
	TRY(target_list_threads(attacher->target, attacher->host));
	find_covered_threads(attacher);
	/* The newest threads are the likeliest to start others, and to end. */
	for (size_t left = attacher->target->threads.count; left--;) {
		struct thread_id thread = attacher->target->threads.items[left];
		if (attempt_of(attacher, thread.tid) != NO_ID ||
		    key_table_find(&attacher->ended, &(uint64_t){thread.tid}) != NO_ID)
			continue;
		vec_push(&bare, thread);
		TRY(attach_thread(attacher, thread.tid));
	}
	TRY(pause_briefly(attacher));
	vec_each (thread, &bare)
		while (earlier && !has_run(attacher->host, *thread))
			TRY(pause_briefly(attacher));
	size_t open_before = 0, open_after = 0;
	for (size_t i = 0; i < earlier; i++)
		open_before += attacher->attempts.items[i].is_open;
	find_covered_threads(attacher);
	for (size_t i = 0; i < earlier; i++)
		open_after += attacher->attempts.items[i].is_open;
	*is_clean = open_after == open_before;
	vec_each (thread, &bare)
		*is_clean &= attempt_of(attacher, thread->tid) < earlier;
	return NULL;
}

static struct error *attach_with_markers(selector_vec *events, struct host *host,
                                         struct target *target, uint64_t deadline)
{
	AUTO_FREE bool *is_wanted = NEW_ARRAY(bool, events->count);
	vec_each (event, events)
		if ((is_wanted[event - events->items] =
		         event->counters.count && event->counters.items->tid >= 0))
			selector_close(event);
	AUTO(attacher_free) struct attacher attacher = {events,
	                                                host,
	                                                target,
	                                                is_wanted,
	                                                deadline,
	                                                .markers = KEY_TABLE(1, 2),
	                                                .sightings = KEY_TABLE(2, 1),
	                                                .ended = KEY_TABLE(1, 0)};
	TRY(map_rings(&attacher));
	for (unsigned clean = 0; clean < CLEAN_ROUNDS;) {
		bool is_clean;
		TRY(attach_round(&attacher, &is_clean));
		clean = is_clean ? clean + 1 : 0;
	}
	return attacher.covered.count ? NULL : error_new("they have ended");
}

/* Lists the target's threads again. */
static bool has_new_threads(struct target *target, struct host *host)
{
	AUTO(key_table_free) struct key_table known = KEY_TABLE(1, 0);
	vec_each (thread, &target->threads)
		key_table_add(&known, &(uint64_t){thread->tid});
	size_t count = known.count;
	for (unsigned round = 0; round < CLEAN_ROUNDS && known.count == count; round++) {
		usleep(PAUSE_MICROSECONDS);
		error_free(target_list_threads(target, host));
		vec_each (thread, &target->threads)
			key_table_add(&known, &(uint64_t){thread->tid});
	}
	return known.count > count;
}

/* All listed threads may have ended, and others have taken over. */
static struct error *open_on_listed(selector_vec *events, struct host *host, struct target *target,
                                    bool skip_unsupported, uint64_t deadline)
{
	for (;;) {
		vec_each (event, events)
			selector_close(event);
		AUTO(close_all) u32_vec held = {0};
		vec_each (thread, &target->threads)
			hold_groups(events, thread->tid, &held);
		struct error *error = counters_open(events, host, target, skip_unsupported);
		if (!error || error->errnum != ESRCH || monotonic_now() > deadline ||
		    !has_new_threads(target, host))
			return error;
		error_free(error);
	}
}

/* An uncore PMU needs no watch, since the kernel moves its counters to another CPU. */
static void watch_cpus(const selector_vec *events, struct host *host, const struct target *target)
{
	bool is_needed = false;
	vec_each (event, events)
		is_needed |= event->counters.count && !(event->pmu && event->pmu->is_uncore);
	if (!is_needed || host->watches.count)
		return;
	struct event_attr attr = {.type = EVENT_SOFTWARE,
	                          .config = SOFTWARE_DUMMY,
	                          .flags = BIT(ATTR_EXCLUDE_KERNEL),
	                          .read_format = READ_TIME_ENABLED};
	vec_each (cpu, &target->cpus) {
		struct cpu_watch watch = {open_event(&attr, -1, *cpu, -1, 0), *cpu};
		if (watch.fd >= 0)
			vec_push(&host->watches, watch);
	}
}

struct error *attach_counters(selector_vec *events, struct host *host, struct target *target,
                              bool skip_unsupported)
{
	if (target_is_cpus(target)) {
		raise_file_limit();
		TRY(counters_open(events, host, target, skip_unsupported));
		watch_cpus(events, host, target);
		return NULL;
	}
	bool inherits = false;
	vec_each (event, events)
		inherits |= attr_has(&event->attr, ATTR_INHERIT) && !event->tool;
	if (!inherits || !target_is_processes(target))
		return counters_open(events, host, target, skip_unsupported);
	raise_file_limit();
	uint64_t start = monotonic_now(), deadline = start + TIMEOUT_SECONDS * UINT64_C(1000000000);
	TRY(open_on_listed(events, host, target, skip_unsupported, deadline));
	deadline += TIMEOUT_FACTOR * (monotonic_now() - start);
	bool has_counters = false;
	vec_each (event, events)
		has_counters |= event->counters.count && event->counters.items->tid >= 0;
	if (!has_counters || !has_new_threads(target, host))
		return NULL;
	struct error *error = attach_with_markers(events, host, target, deadline);
	if (!error)
		return NULL;
	runtime_say_error(
	    host->runtime, SEVERITY_WARNING,
	    error_wrap(error, "threads that started just now may be missed (-a sees all)"));
	error_free(target_list_threads(target, host));
	return open_on_listed(events, host, target, skip_unsupported, deadline);
}

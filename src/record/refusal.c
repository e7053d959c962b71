/* Why perf_event_open said no, and what the user can do about it. */
#include "record/counters.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/resource.h>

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

struct error *refusal_explain(struct host *host, const struct selector *event, int tid, int reason)
{
	return error_wrap(explain(host, event, tid, reason), "cannot open the event '%s'", event->name);
}

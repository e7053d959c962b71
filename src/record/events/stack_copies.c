#include "record/events/stack_copies.h"

#include "perfdata/sample.h"
#include "record/counters.h"

#include <elf.h>
#include <errno.h>
#include <inttypes.h>
#include <linux/capability.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

enum {
	SMALLEST_FULL_COPY = 4096,
	SAMPLE_WITHOUT_COPY = 512, /* roughly */
	/* A ring must last while the recorder waits for a CPU, and should last much longer. */
	LEAST_RING_MILLISECONDS = 4,
	AMPLE_RING_MILLISECONDS = 60,
	SMALLEST_RING = 512 << 10,
	USUAL_ALLOWANCE = 512 << 10, /* what a user may lock for each CPU by default */
	LARGEST_TOTAL = 256 << 20,
	WAKEUPS_IN_A_RING = 4,
	MOST_BEFORE_WAKEUP = 1 << 20,
	BYTES_A_SECOND = 1 << 30, /* what one thread can take from the rings */
	BURST_RATE = 50000,       /* of events that come as the program pleases */
};

static bool may_lock_any_amount(struct host *host)
{
	struct __user_cap_header_struct header = {.version = _LINUX_CAPABILITY_VERSION_3};
	struct __user_cap_data_struct sets[_LINUX_CAPABILITY_U32S_3] = {0};
	/* A capability inside a user namespace does not count. */
	const char *users = host_text(host, "/proc/self/uid_map");
	return host_setting(host, "perf_event_paranoid", 2) < 0 ||
	       (syscall(SYS_capget, &header, sets) == 0 && sets->effective & BIT(CAP_IPC_LOCK) &&
	        (!users || strstr(users, "4294967295")));
}

static uint64_t ring_count(const struct sampling_plan *plan)
{
	return MAX(plan->target->cpus.count ?: plan->target->threads.count, 1);
}

/* What this process may lock beyond the user's allowance. */
static uint64_t own_lock_limit(struct host *host)
{
	struct rlimit limit = {0};
	getrlimit(RLIMIT_MEMLOCK, &limit);
	return may_lock_any_amount(host) ? LARGEST_TOTAL : MIN(limit.rlim_cur, LARGEST_TOTAL);
}

uint64_t switch_ring_space(const struct sampling_plan *plan)
{
	bool is_tight = own_lock_limit(plan->host) / ring_count(plan) <= USUAL_ALLOWANCE / 2;
	return USUAL_ALLOWANCE >> is_tight;
}

uint64_t largest_ring(const struct sampling_plan *plan)
{
	struct host *host = plan->host;
	uint64_t page = sysconf(_SC_PAGESIZE), rings = ring_count(plan), size = page;
	uint64_t shared = (host_setting(host, "perf_event_mlock_kb", 0) << 10) * host->online.count;
	if (plan->options.off_cpu)
		shared -= MIN(shared, (switch_ring_space(plan) + 2 * page) * rings);
	uint64_t total = MIN(own_lock_limit(host) + shared, LARGEST_TOTAL);
	while ((2 * size + page) * rings <= total)
		size *= 2;
	return size;
}

/* The samples of a second on one busy CPU, or 0 if there is no telling. */
static uint64_t rate_of(const struct event_attr *attr)
{
	const uint64_t billion = 1000000000;
	if (attr_has(attr, ATTR_FREQ) || !attr->sample_period)
		return MAX(attr->sample_period, 1);
	if (attr->type == EVENT_SOFTWARE && attr->config <= SOFTWARE_TASK_CLOCK)
		return billion / attr->sample_period + 1;
	bool is_hardware = attr->type != EVENT_SOFTWARE && attr->type != EVENT_TRACEPOINT &&
	                   attr->type != EVENT_BREAKPOINT;
	uint64_t rate = (is_hardware ? 4 * billion : billion / 1000) / attr->sample_period + 1;
	return rate < BURST_RATE ? rate : 0;
}

static uint64_t fitting_copy(const struct sampling_plan *plan, uint64_t ring, uint64_t rate)
{
	uint64_t size = ring * 1000 / LEAST_RING_MILLISECONDS / rate;
	size_t busy_cpus = target_is_cpus(plan->target) ? plan->target->cpus.count : 1;
	size = MIN(size, BYTES_A_SECOND / rate / busy_cpus);
	size -= MIN(size, SAMPLE_WITHOUT_COPY);
	return size < SMALLEST_FULL_COPY ? SHORT_STACK_COPY : MIN(size & ~1023U, LARGEST_STACK_COPY);
}

/* Only where the kernel's walk along frame pointers is the plain one that a chain can continue. */
static bool machine_can_unwind(void)
{
	const struct arch *arch = host_arch();
	if (!arch || (arch->elf_machine != EM_X86_64 && arch->elf_machine != EM_AARCH64))
		return false;
	struct event_attr attr = {.type = EVENT_SOFTWARE,
	                          .config = SOFTWARE_DUMMY,
	                          .flags = BIT(ATTR_DISABLED) | BIT(ATTR_EXCLUDE_KERNEL),
	                          .sample_type = SAMPLE_REGS_USER | SAMPLE_STACK_USER,
	                          .sample_regs_user = 1,
	                          .sample_stack_user = SHORT_STACK_COPY};
	int reason = counter_probe(&attr);
	return !reason || reason == EACCES || reason == EPERM;
}

/* Returns the events' rate together, or 0 if none is to be unwound. */
static uint64_t choose_events(struct sampling_plan *plan)
{
	bool is_wanted = false;
	vec_each (event, &plan->events)
		is_wanted |= event->is_unwound;
	if (!is_wanted)
		return 0;
	const char *obstacle = plan->trace             ? "beside a hardware trace"
	                       : !machine_can_unwind() ? "on this machine"
	                                               : NULL;
	if (obstacle)
		runtime_say(plan->host->runtime, SEVERITY_NOTE,
		            "stacks follow frame pointers %s; --call-graph dwarf does without them",
		            obstacle);
	uint64_t rate = 0;
	vec_each (event, &plan->events) {
		/* The kernel copies no stack for its function tracer. */
		if (obstacle || plan->options.kernel_stacks_only ||
		    (event->system && text_equal(event->system, "ftrace")))
			event->is_unwound = false;
		if (event->is_unwound)
			rate += MAX(rate_of(&event->attr), 1);
	}
	return rate;
}

static void say_short_copy(const struct sampling_plan *plan, const struct selector *event,
                           uint64_t rate)
{
	const char *prefix = "stacks follow frame pointers beyond the innermost calls";
	struct runtime *runtime = plan->host->runtime;
	if (!rate_of(&event->attr))
		runtime_say(runtime, SEVERITY_NOTE,
		            "%s, as events may come too fast to copy more; --call-graph auto,16384 tries",
		            prefix);
	else
		runtime_say(runtime, SEVERITY_NOTE,
		            "%s, as the buffers are too small to copy more %" PRIu64 " times a second; "
		            "a lower -F or %s gives whole stacks",
		            prefix, rate,
		            plan->options.data_pages       ? "a larger -m"
		            : target_is_cpus(plan->target) ? "fewer CPUs (-C)"
		                                           : "a higher 'ulimit -l'");
}

static void set_ring_size(struct sampling_plan *plan, uint64_t size)
{
	plan->ring_size = size;
	vec_each (event, &plan->events) {
		if (plan->options.no_buffering)
			break;
		attr_set(&event->attr, ATTR_WATERMARK, true);
		event->attr.wakeup_events = MIN(size / WAKEUPS_IN_A_RING, MOST_BEFORE_WAKEUP);
	}
}

struct error *stack_copies_plan(struct sampling_plan *plan)
{
	uint64_t rate = choose_events(plan), registers, bytes_a_second = 0;
	if (!rate)
		return NULL;
	TRY(register_list_parse("", &registers));
	uint64_t ring = plan->options.data_pages * sysconf(_SC_PAGESIZE) ?: largest_ring(plan);
	uint64_t copy = fitting_copy(plan, ring, rate);
	vec_each (event, &plan->events) {
		struct event_attr *attr = &event->attr;
		if (!event->is_unwound)
			continue;
		attr->sample_type |= SAMPLE_REGS_USER | SAMPLE_STACK_USER;
		attr->sample_regs_user |= registers;
		if (!attr->sample_stack_user) {
			attr->sample_stack_user = rate_of(attr) ? copy : SHORT_STACK_COPY;
			if (attr->sample_stack_user == SHORT_STACK_COPY)
				say_short_copy(plan, event, rate);
		}
		bytes_a_second +=
		    (rate_of(attr) ?: BURST_RATE) * (attr->sample_stack_user + SAMPLE_WITHOUT_COPY);
	}
	while (!plan->options.data_pages && ring > SMALLEST_RING &&
	       ring / 2 >= bytes_a_second * AMPLE_RING_MILLISECONDS / 1000)
		ring /= 2;
	set_ring_size(plan, ring);
	return NULL;
}

void stack_copies_refit(struct sampling_plan *plan, uint64_t ring_size)
{
	uint64_t rate = choose_events(plan);
	if (!rate)
		return;
	uint64_t planned = fitting_copy(plan, plan->ring_size, rate);
	vec_each (event, &plan->events) {
		if (!event->is_unwound || event->attr.sample_stack_user != planned ||
		    planned == SHORT_STACK_COPY)
			continue;
		event->attr.sample_stack_user = fitting_copy(plan, ring_size, rate);
		if (event->attr.sample_stack_user == SHORT_STACK_COPY)
			say_short_copy(plan, event, rate);
	}
	set_ring_size(plan, ring_size);
}

void selector_mark_unwound(const struct selector *event, struct event_attr *attr)
{
	attr_mark_unwound(attr);
	if (!event->shows_registers)
		attr_wrap(attr);
}

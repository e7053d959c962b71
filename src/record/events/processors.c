#include "record/events/processors.h"

#include "record/events/terms.h"

#include <errno.h>

enum {
	INTEL_CODE = 0xffff, /* the event and its unit mask */
	INTEL_SLOTS = 0x400,
	INTEL_METRIC = 0x8000,
	INTEL_METRIC_NUMBER = 0x700,
	AMD_CYCLES = 0x76,
	AMD_OPERATIONS = 0xc1,
	IBS_SOFTWARE_FILTER = 1, /* swfilt, in config2 */
	IBS_LEAST_LATENCY = 128,
	IBS_MOST_LATENCY = 2048,
	EXCLUDED_LEVELS = BIT(ATTR_EXCLUDE_USER) | BIT(ATTR_EXCLUDE_KERNEL) | BIT(ATTR_EXCLUDE_HV),
	EXCLUSIONS = EXCLUDED_LEVELS | BIT(ATTR_EXCLUDE_HOST) | BIT(ATTR_EXCLUDE_GUEST),
	LEADER_FLAGS = BIT(ATTR_PINNED) | BIT(ATTR_EXCLUSIVE),
};

static bool has_code(const struct selector *event, struct host *host, uint64_t code, uint64_t mask)
{
	const char *exact;
	return event->pmu && event->pmu->is_core && event->attr.type == event->pmu->type &&
	       (event->attr.config & mask) == code && pmu_alias(host, event->pmu, "slots", &exact);
}

static bool is_slots(const struct selector *event, struct host *host)
{
	return has_code(event, host, INTEL_SLOTS, INTEL_CODE);
}

static bool is_metric(const struct selector *event, struct host *host)
{
	return has_code(event, host, INTEL_METRIC, INTEL_CODE & ~INTEL_METRIC_NUMBER);
}

static bool is_alone(const selector_vec *events, size_t index)
{
	return !events->items[index].is_member && selectors_group_end(events, index) == index + 1;
}

/* A metric is a share of its leader's count, so the two must count in the same places. */
static bool count_alike(const struct selector *a, const struct selector *b)
{
	return a->pmu == b->pmu && !((a->attr.flags ^ b->attr.flags) & EXCLUSIONS) &&
	       text_equal(a->cgroup ?: "", b->cgroup ?: "");
}

static void move_event(selector_vec *events, size_t from, size_t to)
{
	struct selector moved = events->items[from];
	memmove(events->items + to + 1, events->items + to, (from - to) * sizeof moved);
	events->items[to] = moved;
}

static struct error *append_slots(selector_vec *events, struct host *host, struct selector metric)
{
	struct selector slots = selector_of_pmu(host, metric.pmu);
	slots.name =
	    host->core_count > 1 ? arena_printf(&host->arena, "%s/slots/", metric.pmu->name) : "slots";
	slots.attr.flags = metric.attr.flags & EXCLUSIONS;
	slots.cgroup = metric.cgroup;
	slots.group_name = metric.group_name;
	slots.reads_group = metric.reads_group;
	vec_push(events, slots);
	return terms_apply(vec_last(events), host, "slots");
}

/* Makes the event at `slots`, which comes later, the leader of the group that starts at `first`. */
static void put_in_front(selector_vec *events, size_t slots, size_t first)
{
	move_event(events, slots, first);
	struct selector *leader = &events->items[first], *former = leader + 1;
	leader->is_member = false;
	leader->attr.flags |= former->attr.flags & LEADER_FLAGS;
	former->is_member = true;
	former->attr.flags &= ~(uint64_t)LEADER_FLAGS;
}

static struct error *lead_group(selector_vec *events, struct host *host, size_t first)
{
	size_t metric = SIZE_MAX, slots = events->count;
	for (size_t i = selectors_group_end(events, first); i-- > first;) {
		metric = is_metric(&events->items[i], host) ? i : metric;
		slots = is_slots(&events->items[i], host) ? i : slots;
	}
	if (metric == SIZE_MAX || slots == first)
		return NULL;
	if (slots == events->count)
		TRY(append_slots(events, host, events->items[metric]));
	put_in_front(events, slots, first);
	return NULL;
}

static bool holds_config(const selector_vec *events, size_t first, size_t end, uint64_t config)
{
	while (first < end && events->items[first].attr.config != config)
		first++;
	return first < end;
}

/* There is one counter of slots, so lone metrics share a group, or they would take turns. */
static struct error *gather_metrics(selector_vec *events, struct host *host, size_t first)
{
	struct selector model = events->items[first];
	size_t end = first + 1;
	for (size_t i = end; i < events->count; i++) {
		const struct selector *event = &events->items[i];
		if (!is_alone(events, i) || !count_alike(&model, event) ||
		    !(is_metric(event, host) || is_slots(event, host)) ||
		    holds_config(events, first, end, event->attr.config))
			continue;
		move_event(events, i, end);
		events->items[end].attr.flags &= ~(uint64_t)LEADER_FLAGS;
		events->items[end++].is_member = true;
	}
	return lead_group(events, host, first);
}

struct error *processors_lead_metrics(selector_vec *events, struct host *host, bool only_groups)
{
	for (size_t first = 0; first < events->count; first = selectors_group_end(events, first)) {
		const struct selector *event = &events->items[first];
		if (!is_alone(events, first))
			TRY(lead_group(events, host, first));
		else if (!only_groups && (is_metric(event, host) || is_slots(event, host)))
			TRY(gather_metrics(events, host, first));
	}
	return NULL;
}

static bool is_generic(const struct event_attr *attr)
{
	return attr->type == EVENT_HARDWARE || attr->type == EVENT_HW_CACHE;
}

/* The architecture's events that Arm's driver takes for the generic ones. */
static const struct {
	uint32_t type, config;
	const char *alias;
} arm_aliases[] = {
    {EVENT_HARDWARE, 0, "cpu_cycles"},        {EVENT_HARDWARE, 1, "inst_retired"},
    {EVENT_HARDWARE, 2, "l1d_cache"},         {EVENT_HARDWARE, 3, "l1d_cache_refill"},
    {EVENT_HARDWARE, 4, "br_retired"},        {EVENT_HARDWARE, 4, "pc_write_retired"},
    {EVENT_HARDWARE, 5, "br_mis_pred"},       {EVENT_HARDWARE, 6, "bus_cycles"},
    {EVENT_HARDWARE, 7, "stall_frontend"},    {EVENT_HARDWARE, 8, "stall_backend"},
    {EVENT_HW_CACHE, 0x00000, "l1d_cache"},   {EVENT_HW_CACHE, 0x10000, "l1d_cache_refill"},
    {EVENT_HW_CACHE, 0x00001, "l1i_cache"},   {EVENT_HW_CACHE, 0x10001, "l1i_cache_refill"},
    {EVENT_HW_CACHE, 0x00002, "ll_cache_rd"}, {EVENT_HW_CACHE, 0x10002, "ll_cache_miss_rd"},
    {EVENT_HW_CACHE, 0x00003, "l1d_tlb"},     {EVENT_HW_CACHE, 0x10003, "l1d_tlb_refill"},
    {EVENT_HW_CACHE, 0x00004, "l1i_tlb"},     {EVENT_HW_CACHE, 0x10004, "l1i_tlb_refill"},
    {EVENT_HW_CACHE, 0x00005, "br_pred"},     {EVENT_HW_CACHE, 0x10005, "br_mis_pred"},
};

/*
 * Arm kernels before 6.6 take no PMU in a generic code. For a counter on one CPU, that CPU decides;
 * one that follows a task needs the PMU's own code.
 */
static bool name_arm_pmu(struct selector *event, struct host *host, bool is_per_cpu)
{
	struct event_attr *attr = &event->attr;
	if (!is_generic(attr) || !(attr->config >> 32) || !event->pmu ||
	    text_starts_with(event->pmu->name, "cpu_"))
		return false;
	if (is_per_cpu) {
		attr->config = (uint32_t)attr->config;
		return true;
	}
	for (size_t i = 0; i < ARRAY_COUNT(arm_aliases); i++) {
		if (arm_aliases[i].type != attr->type || arm_aliases[i].config != (uint32_t)attr->config)
			continue;
		struct selector own = selector_of_pmu(host, event->pmu);
		struct error *error = terms_apply(&own, host, arm_aliases[i].alias);
		if (!error) {
			attr->type = own.attr.type;
			attr->config = own.attr.config;
			return true;
		}
		error_free(error);
	}
	return false;
}

static bool is_precise_on_amd(const struct selector *event, const struct host *host)
{
	return attr_precision(&event->attr) && !event->best_precision && host_pmu(host, "ibs_op") &&
	       (is_generic(&event->attr) || event->attr.type == EVENT_RAW);
}

/* AMD's core PMU has no precise mode, and passes three events on to IBS. NULL for other events. */
static const struct pmu *ibs_of(const struct selector *event, const struct host *host)
{
	const struct event_attr *attr = &event->attr;
	if (event->pmu && text_starts_with(event->pmu->name, "ibs_"))
		return event->pmu;
	bool is_passed_on = attr->type == EVENT_RAW
	                        ? attr->config == AMD_CYCLES || attr->config == AMD_OPERATIONS
	                        : attr->type == EVENT_HARDWARE && !attr->config;
	return is_passed_on && is_precise_on_amd(event, host) ? host_pmu(host, "ibs_op") : NULL;
}

bool processors_rephrase(struct selector *event, struct host *host, bool is_per_cpu)
{
	const struct pmu *ibs = ibs_of(event, host);
	if (ibs && event->attr.flags & EXCLUDED_LEVELS && pmu_field_mask(host, ibs, "swfilt") &&
	    !(event->attr.config2 & IBS_SOFTWARE_FILTER)) {
		event->attr.config2 |= IBS_SOFTWARE_FILTER;
		return true;
	}
	return name_arm_pmu(event, host, is_per_cpu);
}

static struct error *explain_ibs(struct host *host, const struct selector *event,
                                 const struct pmu *ibs)
{
	const struct event_attr *attr = &event->attr;
	uint64_t latency = attr->config1 & pmu_field_mask(host, ibs, "ldlat");
	if (latency && (latency < IBS_LEAST_LATENCY || latency > IBS_MOST_LATENCY))
		return error_new("AMD's IBS takes an ldlat from %d to %d cycles, in steps of %d",
		                 IBS_LEAST_LATENCY, IBS_MOST_LATENCY, IBS_LEAST_LATENCY);
	if (attr->flags & EXCLUDED_LEVELS && !pmu_field_mask(host, ibs, "swfilt"))
		return error_new("before Linux 6.14, AMD's IBS cannot tell user space from the kernel; "
		                 "sample both, which takes root or 'sysctl kernel.perf_event_paranoid=1'");
	if (attr->flags & (BIT(ATTR_EXCLUDE_HOST) | BIT(ATTR_EXCLUDE_GUEST) | BIT(ATTR_EXCLUDE_IDLE)))
		return error_new("AMD's IBS, which samples precisely, takes none of :G, :H and :I");
	return NULL;
}

struct error *processors_explain(struct host *host, const struct selector *event, int reason)
{
	const struct pmu *ibs = ibs_of(event, host);
	if (ibs && reason == EINVAL)
		return explain_ibs(host, event, ibs);
	if (!ibs && reason == ENOENT && is_precise_on_amd(event, host))
		return error_new("on AMD only cycles, r76 and rc1 can be precise, through IBS; leave out "
		                 "the p modifiers");
	if (reason == ENODATA && event->pmu && event->pmu->is_core)
		return error_new("this CPU samples loads only behind a helper event; use 'hotlens mem "
		                 "record', or the group {%s/mem-loads-aux/,%s}",
		                 event->pmu->name, event->name);
	if (reason == EINVAL && event->attr.sample_period && is_metric(event, host))
		return error_new("a top-down metric only counts; use 'hotlens stat', or read it at each "
		                 "sample with '{cycles,%s}:S'",
		                 event->name);
	return NULL;
}

/* Turns record's options, and its words for stacks, branches and registers, into attributes. */
#include "record/events/sampling.h"

#include "arch/registers.h"
#include "record/counters.h"
#include "record/events/generic_events.h"
#include "record/events/processors.h"
#include "record/events/stack_copies.h"
#include "record/events/terms.h"
#include "record/events/traces.h"

#include <inttypes.h>
#include <strings.h>
#include <sys/auxv.h>
#include <sys/utsname.h>
#include <time.h>

enum {
	DEFAULT_FREQUENCY = 4000,
	DEFAULT_STACK_COPY = 8192,
	INTEL_LOADS_HELPER = 0x8203, /* mem-loads-aux, which must lead a group and never samples */
	INTEL_SLOTS = 0x400,
};

struct error *stack_request_parse(const char *text, struct stack_request *request)
{
	static const char *const methods[] = {[STACKS_NONE] = "no",
	                                      [STACKS_FP] = "fp",
	                                      [STACKS_DWARF] = "dwarf",
	                                      [STACKS_LBR] = "lbr",
	                                      [STACKS_AUTO] = "auto"};
	const char *comma = strchr(text, ',');
	AUTO_FREE char *word = xstrndup(text, strcspn(text, ","));
	size_t method = 0;
	while (method < ARRAY_COUNT(methods) && !text_equal(word, methods[method]))
		method++;
	if (method == ARRAY_COUNT(methods))
		return error_new("'%s' is not auto, fp, dwarf or lbr", word);
	*request = (struct stack_request){.method = method};
	if (!comma)
		return NULL;
	if (method == STACKS_NONE || method == STACKS_LBR)
		return error_new("%s takes no size", word);
	uint64_t number;
	if (!text_to_u64(comma + 1, 0, &number) || !number || number > LARGEST_STACK_COPY)
		return error_new("'%s' is not a number from 1 to %d", comma + 1, LARGEST_STACK_COPY);
	if (method != STACKS_FP)
		request->size = align_up(number, 8);
	else
		request->depth = number;
	return NULL;
}

struct error *branch_filter_parse(const char *text, uint64_t *kinds)
{
	/* By bit of enum branch_sampling. */
	static const char *const names[] = {"u",         "k",         "hv",       "any",   "any_call",
	                                    "any_ret",   "ind_call",  "abort_tx", "in_tx", "no_tx",
	                                    "cond",      "stack",     "ind_jmp",  "call",  "no_flags",
	                                    "no_cycles", "save_type", "hw_index", "priv",  "counter"};
	AUTO(arena_free) struct arena arena = {0};
	AUTO_VEC string_vec words = {0};
	text_split(text, ",", &arena, &words);
	vec_each (word, &words) {
		size_t bit = 0;
		while (bit < ARRAY_COUNT(names) && strcasecmp(*word, names[bit]) != 0)
			bit++;
		if (bit == ARRAY_COUNT(names)) {
			AUTO(strbuf_free) struct strbuf known = {0};
			for (size_t i = 0; i < ARRAY_COUNT(names); i++)
				strbuf_printf(&known, " %s", names[i]);
			return error_new("'%s' is not one of:%s", *word, strbuf_string(&known));
		}
		*kinds |= BIT(bit);
	}
	if (*kinds < BRANCH_SAMPLE_ANY)
		*kinds |= BRANCH_SAMPLE_ANY;
	return NULL;
}

const struct arch *host_arch(void)
{
	struct utsname system;
	return uname(&system) == 0 ? arch_from_uname(system.machine) : NULL;
}

/* Returns the registers that this kernel can sample. */
static uint64_t all_registers(const struct arch *arch)
{
	const struct arch_registers *registers = arch->registers;
	bool has_extra = getauxval(AT_HWCAP) & registers->extra_hwcap;
	return registers->sampled_mask | (has_extra ? BIT(registers->perf_extra) : 0);
}

struct error *register_list_parse(const char *text, uint64_t *mask)
{
	const struct arch *arch = host_arch();
	if (!arch)
		return error_new("hotlens does not know this machine's registers");
	AUTO(arena_free) struct arena arena = {0};
	AUTO(strbuf_free) struct strbuf known = {0};
	AUTO_VEC string_vec words = {0};
	uint64_t all = all_registers(arch);
	text_split(text, ",", &arena, &words);
	*mask = words.count ? 0 : all;
	vec_each (word, &words) {
		uint64_t found = 0;
		known.size = 0;
		for (unsigned number = 0; number < 64; number++) {
			const char *name = all & BIT(number) ? arch_register_name(arch, number) : NULL;
			if (name)
				strbuf_printf(&known, " %s", name);
			if (name && strcasecmp(name, *word) == 0)
				found = BIT(number);
		}
		if (!found)
			return error_new("'%s' is not one of:%s", *word, strbuf_string(&known));
		*mask |= found;
	}
	return NULL;
}

static bool is_enabled(enum tristate tristate, bool fallback)
{
	return tristate == TRISTATE_DEFAULT ? fallback : tristate == TRISTATE_ON;
}

static bool is_cycles(const struct selector *event)
{
	return event->attr.type == EVENT_HARDWARE && !(uint32_t)event->attr.config && !event->tool;
}

static bool is_dummy(const struct selector *event)
{
	return event->attr.type == EVENT_SOFTWARE && event->attr.config == SOFTWARE_DUMMY;
}

static bool can_sample_cycles(void)
{
	struct event_attr attr = {.type = EVENT_HARDWARE,
	                          .sample_period = 1 << 24,
	                          .flags = BIT(ATTR_DISABLED) | BIT(ATTR_EXCLUDE_KERNEL) |
	                                   BIT(ATTR_EXCLUDE_GUEST)};
	return !is_absent_event(counter_probe(&attr));
}

void sampling_replace_absent_cycles(struct sampling_plan *plan)
{
	bool any = false;
	vec_each (event, &plan->events)
		any |= is_cycles(event);
	if (!any || can_sample_cycles())
		return;
	size_t kept = 0;
	bool copy_replaced = false;
	vec_each (event, &plan->events) {
		if (is_cycles(event)) {
			if (event->is_copy && copy_replaced)
				continue;
			copy_replaced = event->is_copy;
			event->pmu = host_pmu(plan->host, "software");
			event->best_precision = false;
			attr_set_precision(&event->attr, 0);
			generic_event_apply(event, plan->host, "cpu-clock");
			AUTO_FREE char *name = attr_default_name(&event->attr);
			if (!event->is_renamed)
				event->name = arena_strdup(&plan->host->arena, name);
		}
		plan->events.items[kept++] = *event;
	}
	plan->events.count = kept;
	runtime_say(plan->host->runtime, SEVERITY_NOTE,
	            "this machine cannot sample cycles (a virtual machine often has no hardware "
	            "counters), so cpu-clock is sampled instead");
}

struct selector *sampling_add_dummy(struct sampling_plan *plan, bool tracks)
{
	struct selector dummy = selector_of_pmu(plan->host, host_pmu(plan->host, "software"));
	dummy.attr.config = SOFTWARE_DUMMY;
	dummy.attr.sample_period = 1;
	dummy.attr.flags = BIT(ATTR_EXCLUDE_KERNEL) | BIT(ATTR_EXCLUDE_HV) | BIT(ATTR_EXCLUDE_GUEST);
	attr_set(&dummy.attr, ATTR_TASK, tracks);
	dummy.name = "dummy:u";
	dummy.is_bare = true;
	vec_push(&plan->events, dummy);
	return vec_last(&plan->events);
}

/* Tasks must be followed also when and where the first event is not running. */
static void choose_tracker(struct sampling_plan *plan)
{
	const struct target *target = plan->target;
	struct selector *first = plan->events.items, *tracker = NULL;
	vec_each (event, &plan->events)
		tracker = attr_has(&event->attr, ATTR_TASK) ? event : tracker;
	bool is_partial =
	    first->pmu && first->pmu->cpus.count && first->pmu->cpus.count < plan->host->online.count;
	if (!plan->options.is_delayed && !target_is_cpus(target) && plan->host->core_count < 2 &&
	    !is_partial) {
		attr_set(tracker ? &tracker->attr : &first->attr, ATTR_TASK, true);
		return;
	}
	tracker = tracker ? tracker : sampling_add_dummy(plan, true);
	tracker->is_everywhere |= target->is_some_cpus;
	if (plan->options.is_delayed && target->is_command && !tracker->is_immediate)
		tracker->attr.flags |= BIT(ATTR_DISABLED) | BIT(ATTR_ENABLE_ON_EXEC);
	tracker->is_immediate = true;
}

static struct error *limit_frequency(struct sampling_plan *plan, uint64_t *frequency, bool is_given)
{
	uint64_t highest = host_setting(plan->host, "perf_event_max_sample_rate", INT32_MAX);
	if (*frequency > highest && *frequency != FREQUENCY_HIGHEST) {
		const char *cause =
		    arena_printf(&plan->host->arena,
		                 "%" PRIu64 " Hz is more than the %" PRIu64
		                 " that the sysctl kernel.perf_event_max_sample_rate allows",
		                 *frequency, highest);
		if (is_given && plan->options.strict_frequency)
			return error_new("%s", cause);
		runtime_say(plan->host->runtime, is_given ? SEVERITY_WARNING : SEVERITY_NOTE,
		            "%s; sampling at that rate", cause);
	}
	*frequency = MIN(*frequency, highest);
	return NULL;
}

static struct error *set_rate(struct sampling_plan *plan, struct selector *event)
{
	struct event_attr *attr = &event->attr;
	uint64_t frequency = plan->options.frequency, period = plan->options.period;
	if (event->overrides.period || event->overrides.frequency) {
		period = event->overrides.period;
		frequency = event->overrides.frequency;
	} else if (event->is_trace && !plan->trace->has_period) {
		return NULL;
	}
	if (period) {
		attr->sample_period = period;
	} else if (frequency || !attr->sample_period) {
		attr->sample_period = frequency ? frequency : DEFAULT_FREQUENCY;
		attr_set(attr, ATTR_FREQ, true);
		attr->sample_type |= SAMPLE_PERIOD;
		TRY(limit_frequency(plan, &attr->sample_period, frequency));
	}
	if (plan->options.no_samples)
		attr->sample_period = 0;
	return NULL;
}

static struct error *set_stacks(struct sampling_plan *plan, struct selector *event)
{
	struct event_attr *attr = &event->attr;
	const struct event_overrides *own = &event->overrides;
	struct stack_request stacks = event->is_bare ? (struct stack_request){0} : plan->options.stacks;
	if (own->call_graph || own->max_stack)
		TRY(stack_request_parse(own->call_graph ? own->call_graph : "fp", &stacks));
	if (!stacks.method)
		return NULL;
	attr->sample_type |= SAMPLE_CALLCHAIN;
	attr->sample_max_stack = own->max_stack ? MIN(own->max_stack, UINT16_MAX) : stacks.depth;
	attr_set(attr, ATTR_EXCLUDE_CALLCHAIN_KERNEL, plan->options.user_stacks_only);
	attr_set(attr, ATTR_EXCLUDE_CALLCHAIN_USER,
	         plan->options.kernel_stacks_only || stacks.method == STACKS_DWARF);
	uint64_t size = own->stack_size ? align_up(own->stack_size, 8) : stacks.size;
	event->is_unwound = stacks.method == STACKS_AUTO;
	if (event->is_unwound)
		attr->sample_stack_user = MIN(size, LARGEST_STACK_COPY);
	if (stacks.method == STACKS_DWARF) {
		attr->sample_type |= SAMPLE_REGS_USER | SAMPLE_STACK_USER;
		attr->sample_stack_user = size ? MIN(size, UINT32_MAX) : DEFAULT_STACK_COPY;
		return register_list_parse("", &attr->sample_regs_user);
	}
	if (stacks.method == STACKS_LBR) {
		if (plan->options.branches || attr_has(attr, ATTR_EXCLUDE_USER))
			return error_new("LBR holds user-space stacks only, and cannot also serve -b or -j");
		attr->sample_type |= SAMPLE_BRANCH_STACK;
		attr->branch_sample_type = BRANCH_SAMPLE_USER | BRANCH_SAMPLE_CALL_STACK |
		                           BRANCH_SAMPLE_NO_CYCLES | BRANCH_SAMPLE_NO_FLAGS |
		                           BRANCH_SAMPLE_HW_INDEX;
	} else if (host_arch() && host_arch()->registers->chain_link == LINK_LEFT_OUT) {
		/* The caller of a leaf function is nowhere else. */
		attr->sample_type |= SAMPLE_REGS_USER;
		attr->sample_regs_user |= BIT(host_arch()->registers->link_slot);
	}
	return NULL;
}

static struct error *set_branches_and_registers(const struct sampling_options *options,
                                                struct selector *event)
{
	struct event_attr *attr = &event->attr;
	const char *own = event->overrides.branch_type;
	if (event->is_bare || is_dummy(event))
		return NULL;
	if (own && !text_equal(own, "no"))
		TRY(branch_filter_parse(own, &attr->branch_sample_type));
	else if (!own)
		attr->branch_sample_type |= options->branches;
	attr->sample_regs_user |= options->user_registers;
	event->shows_registers = options->user_registers;
	attr->sample_regs_intr = options->interrupt_registers;
	attr->sample_type |= (attr->branch_sample_type ? SAMPLE_BRANCH_STACK : 0) |
	                     (attr->sample_regs_user ? SAMPLE_REGS_USER : 0) |
	                     (attr->sample_regs_intr ? SAMPLE_REGS_INTR : 0);
	return NULL;
}

static uint64_t plain_fields(const struct sampling_plan *plan, const struct selector *event)
{
	const struct sampling_options *options = &plan->options;
	const struct arch *arch = host_arch();
	bool has_weight_struct = arch && arch->has_weight_struct;
	bool raw = event->attr.type == EVENT_TRACEPOINT || (options->raw && !event->is_bare);
	const struct {
		bool wanted;
		uint64_t fields;
	} choices[] = {
	    {true, SAMPLE_IP | SAMPLE_TID},
	    {is_enabled(options->times, plan->target->cpus.count), SAMPLE_TIME},
	    {options->cpus || target_is_cpus(plan->target), SAMPLE_CPU},
	    {raw, SAMPLE_RAW | SAMPLE_TIME | SAMPLE_CPU},
	    {event->attr.type == EVENT_TRACEPOINT, SAMPLE_PERIOD},
	    {event->reads_group, SAMPLE_READ},
	    {options->addresses, SAMPLE_ADDR | SAMPLE_DATA_SRC},
	    {options->data_sources, SAMPLE_DATA_SRC},
	    {options->weights, has_weight_struct ? SAMPLE_WEIGHT_STRUCT : SAMPLE_WEIGHT},
	    {options->physical_addresses, SAMPLE_PHYS_ADDR},
	    {options->data_page_sizes, SAMPLE_DATA_PAGE_SIZE},
	    {options->code_page_sizes, SAMPLE_CODE_PAGE_SIZE},
	    {options->transactions, SAMPLE_TRANSACTION},
	    {options->cgroups, SAMPLE_CGROUP},
	};
	uint64_t fields = 0;
	for (size_t i = 0; i < ARRAY_COUNT(choices); i++)
		fields |= choices[i].wanted ? choices[i].fields : 0;
	return fields;
}

static void set_tracking(const struct sampling_plan *plan, struct event_attr *attr)
{
	const struct sampling_options *options = &plan->options;
	attr->flags |= BIT(ATTR_MMAP) | BIT(ATTR_MMAP2) | BIT(ATTR_COMM) | BIT(ATTR_COMM_EXEC);
	attr_set(attr, ATTR_MMAP_DATA,
	         is_enabled(options->data_mappings,
	                    options->addresses || options->stacks.method == STACKS_DWARF));
	attr_set(attr, ATTR_BUILD_ID, is_enabled(options->mmap_build_ids, true));
	attr_set(attr, ATTR_KSYMBOL, !plan->text_pokes);
	attr_set(attr, ATTR_BPF_EVENT, !options->no_bpf_events);
	attr_set(attr, ATTR_NAMESPACES, options->namespaces);
	attr_set(attr, ATTR_CGROUP, options->cgroups);
	attr_set(attr, ATTR_CONTEXT_SWITCH, options->switches == TRISTATE_ON);
}

static void set_flags(const struct sampling_plan *plan, struct selector *event)
{
	const struct sampling_options *options = &plan->options;
	const struct target *target = plan->target;
	struct event_attr *attr = &event->attr;
	const char *inherit = event->overrides.inherit;
	attr_set(attr, ATTR_SAMPLE_ID_ALL, true);
	attr_set(attr, ATTR_INHERIT,
	         target->cpus.count && !target_is_cpus(target) &&
	             (inherit ? !text_equal(inherit, "0") : is_enabled(options->inherit, true)));
	attr_set(attr, ATTR_INHERIT_STAT, options->thread_counts);
	attr_set(attr, ATTR_USE_CLOCKID, options->has_clock);
	attr->clockid = options->clock;
	attr->wakeup_events = options->no_buffering;
	if (!event->is_member && !event->is_immediate) {
		attr_set(attr, ATTR_DISABLED, true);
		if (target->is_command && !options->is_delayed)
			attr_set(attr, ATTR_ENABLE_ON_EXEC, true);
	}
	if (event->best_precision)
		attr_set_precision(attr, 3);
	if (options->all_user || options->all_kernel) {
		attr_set(attr, ATTR_EXCLUDE_KERNEL, options->all_user);
		attr_set(attr, ATTR_EXCLUDE_USER, options->all_kernel);
	}
	if (attr_has(attr, ATTR_TASK))
		set_tracking(plan, attr);
}

static void force_field(struct event_attr *attr, uint64_t field, bool on)
{
	attr->sample_type = on ? attr->sample_type | field : attr->sample_type & ~field;
}

static struct error *configure_event(struct sampling_plan *plan, struct selector *event)
{
	const struct sampling_options *options = &plan->options;
	struct event_attr *attr = &event->attr;
	if (event->tool)
		return error_new("it is a time that only 'hotlens stat' measures");
	attr->read_format = READ_ID | READ_LOST;
	if (options->running_time || options->thread_counts)
		attr->read_format |= READ_TIME_ENABLED | READ_TIME_RUNNING;
	attr->sample_type |= plain_fields(plan, event);
	event->spares_physical = options->spares_physical;
	set_flags(plan, event);
	TRY(set_rate(plan, event));
	TRY(set_stacks(plan, event));
	TRY(set_branches_and_registers(options, event));
	if (event->overrides.period)
		force_field(attr, SAMPLE_PERIOD, false);
	if (event->overrides.time)
		force_field(attr, SAMPLE_TIME, !text_equal(event->overrides.time, "0"));
	if (options->periods)
		force_field(attr, SAMPLE_PERIOD, options->periods == TRISTATE_ON);
	return NULL;
}

/* With :S, one event of a group samples and reads the others. */
static void configure_group_reading(struct selector *leader, const struct selector *end)
{
	if (!leader->reads_group || leader + 1 == end)
		return;
	bool is_helper = leader->attr.type == EVENT_RAW && (leader->attr.config == INTEL_LOADS_HELPER ||
	                                                    leader->attr.config == INTEL_SLOTS);
	const struct selector *sampler = leader + (leader->is_trace || is_helper);
	for (struct selector *event = leader; event < end; event++) {
		if (event->reads_group)
			event->attr.read_format |= READ_GROUP;
		if (event == sampler)
			continue;
		event->attr.sample_type = sampler->attr.sample_type | leader->attr.sample_type;
		if (!event->overrides.period && !event->overrides.frequency) {
			event->attr.sample_period = 0;
			attr_set(&event->attr, ATTR_FREQ, false);
		}
	}
}

/* A reader must find the id before it knows which event's layout applies. */
static void add_ids(struct sampling_plan *plan)
{
	bool layouts_differ = plan->trace || plan->options.identifiers;
	vec_each (event, &plan->events)
		layouts_differ |= event->attr.sample_type != plan->events.items->attr.sample_type;
	vec_each (event, &plan->events)
		if (layouts_differ || plan->events.count > 1 || event->reads_group)
			event->attr.sample_type |= layouts_differ ? SAMPLE_IDENTIFIER : SAMPLE_ID;
}

/*
 * Runtimes stamp a jitdump by CLOCK_MONOTONIC, unless this variable asks for the CPU's counter.
 * That counter, which hardware traces use too, is tied only to the kernel's own clock.
 */
static void choose_clock(struct sampling_plan *plan)
{
	struct sampling_options *options = &plan->options;
	const char *counter = getenv("JITDUMP_USE_ARCH_TIMESTAMP");
	if (options->has_clock || options->keeps_kernel_clock || plan->trace ||
	    (counter && *counter && !text_equal(counter, "0")))
		return;
	options->has_clock = true;
	options->clock = CLOCK_MONOTONIC;
}

struct error *sampling_configure(struct sampling_plan *plan)
{
	const struct sampling_options *options = &plan->options;
	selector_vec *events = &plan->events;
	if (options->frequency && options->period)
		return error_new("-F gives a frequency and -c a period; use only one");
	if (options->all_user && options->all_kernel)
		return error_new("--all-user and --all-kernel together leave nothing to sample");
	TRY(processors_lead_metrics(events, plan->host, true));
	TRY(traces_configure(plan));
	if (plan->options.aux_pages && !plan->trace)
		return error_new(
		    "-m: the size after the comma is that of a hardware trace's buffer, and no "
		    "event is a trace");
	choose_clock(plan);
	choose_tracker(plan);
	if (plan->text_pokes) {
		struct selector *dummy = sampling_add_dummy(plan, false);
		dummy->attr.flags |= BIT(ATTR_TEXT_POKE) | BIT(ATTR_KSYMBOL);
		dummy->attr.sample_type = SAMPLE_TIME;
		dummy->is_everywhere = dummy->is_immediate = true;
	}
	vec_each (event, events)
		TRY(error_wrap(configure_event(plan, event), "event '%s'", event->name));
	TRY(stack_copies_plan(plan));
	for (size_t leader = 0, end; leader < events->count; leader = end) {
		end = selectors_group_end(events, leader);
		configure_group_reading(events->items + leader, events->items + end);
	}
	add_ids(plan);
	return NULL;
}

/* Recording Intel Processor Trace. */
#include "record/events/terms.h"
#include "record/events/traces.h"

#if defined(__x86_64__) || defined(__i386__)
#include <cpuid.h>
#endif

enum {
	USUAL_PERIOD = 3,
	/* How the decoder learns which thread runs. */
	SWITCHES_OF_TASKS = 2,
	SWITCHES_OF_CPUS = 3,
};

/* The values that a field may take, as bits; 0 if the CPU lacks its feature. */
static uint64_t allowed_values(struct host *host, const struct pmu *pmu, const char *feature,
                               const char *values)
{
	if (!number_or(host_text(host, "%s/caps/%s", pmu->folder, feature), 10, 1))
		return 0;
	return number_or(host_text(host, "%s/caps/%s", pmu->folder, values), 16, 0);
}

static unsigned nearest_to_usual(uint64_t allowed)
{
	uint64_t up_to_usual = allowed & (BIT(USUAL_PERIOD + 1) - 1);
	return up_to_usual ? 63 - __builtin_clzll(up_to_usual) : __builtin_ctzll(allowed);
}

static void set_defaults(struct selector *event, struct host *host)
{
	uint64_t time_periods = allowed_values(host, event->pmu, "mtc", "mtc_periods");
	uint64_t sync_periods = allowed_values(host, event->pmu, "psb_cyc", "psb_periods");
	event->attr.sample_period = 1;
	selector_default_field(event, host, "tsc", 1);
	selector_default_field(event, host, "pt", 1);
	selector_default_field(event, host, "branch", 1);
	if (time_periods) {
		selector_default_field(event, host, "mtc", 1);
		selector_default_field(event, host, "mtc_period", nearest_to_usual(time_periods));
	}
	if (time_periods && sync_periods)
		selector_default_field(event, host, "psb_period", nearest_to_usual(sync_periods));
}

static struct error *check_field(struct selector *event, struct host *host, const char *field,
                                 const char *feature, const char *values)
{
	uint64_t allowed = allowed_values(host, event->pmu, feature, values) | 1;
	uint64_t value = selector_field(event, host, field);
	if (value < 64 && allowed & BIT(value))
		return NULL;
	AUTO(strbuf_free) struct strbuf list = {0};
	for (unsigned bit = 0; bit < 64; bit++)
		if (allowed & BIT(bit))
			strbuf_printf(&list, " %u", bit);
	return error_new("on this CPU, %s is one of:%s", field, strbuf_string(&list));
}

/* The driver lists every term on every CPU, and refuses the absent ones without saying which. */
static struct error *check_features(struct selector *event, struct host *host)
{
	static const struct {
		const char *field, *feature;
	} needs[] = {
	    {"cyc", "psb_cyc"},       {"mtc", "mtc"},
	    {"ptw", "ptwrite"},       {"pwr_evt", "power_event_trace"},
	    {"event", "event_trace"}, {"notnt", "tnt_disable"},
	};
	for (size_t i = 0; i < ARRAY_COUNT(needs); i++)
		if (selector_field(event, host, needs[i].field) &&
		    !number_or(host_text(host, "%s/caps/%s", event->pmu->folder, needs[i].feature), 10, 1))
			return error_new("this CPU's Intel PT cannot do %s; leave that term out",
			                 needs[i].field);
	if (selector_field(event, host, "fup_on_ptw") && !selector_field(event, host, "ptw"))
		return error_new("fup_on_ptw needs the term ptw");
	return NULL;
}

static struct error *configure(struct sampling_plan *plan, struct selector *event)
{
	struct host *host = plan->host;
	if (pmu_field_mask(host, event->pmu, "pt") && !selector_field(event, host, "pt"))
		return error_new("pt=0 turns the trace off");
	TRY(check_features(event, host));
	TRY(check_field(event, host, "cyc_thresh", "psb_cyc", "cycle_thresholds"));
	TRY(check_field(event, host, "mtc_period", "mtc", "mtc_periods"));
	TRY(check_field(event, host, "psb_period", "psb_cyc", "psb_periods"));
	const char *guest_mode = host_text(host, "%s/module/kvm_intel/parameters/pt_mode", host->sysfs);
	if (number_or(guest_mode, 10, 0) == 1)
		attr_set(&event->attr, ATTR_EXCLUDE_GUEST, true);
	event->attr.aux_watermark =
	    MIN(plan->options.aux_pages * sysconf(_SC_PAGESIZE) / 4, UINT32_MAX);
	if (!selector_field(event, host, "tsc"))
		return NULL;
	if (plan->target->cpus.count && plan->options.switches != TRISTATE_OFF)
		plan->options.switches = TRISTATE_ON;
	plan->text_pokes = !attr_has(&event->attr, ATTR_EXCLUDE_KERNEL) && host_permits(host, 0);
	return NULL;
}

static void configure_tracker(const struct sampling_plan *plan, struct selector *tracker)
{
	tracker->is_immediate = plan->options.switches == TRISTATE_ON;
}

/* The time stamp counter's rate over that of the crystal, which MTC packets count. */
static void read_clock_ratio(unsigned *numerator, unsigned *denominator)
{
	*numerator = *denominator = 0;
#if defined(__x86_64__) || defined(__i386__)
	unsigned unused;
	__get_cpuid(0x15, denominator, numerator, &unused, &unused);
#endif
}

static void describe(struct sampling_plan *plan, const struct aux_clock *time, struct encoder *out)
{
	struct host *host = plan->host;
	const struct selector *event = plan->events.items;
	const struct pmu *pmu = event->pmu;
	bool per_cpu = plan->target->cpus.count;
	unsigned switches = target_is_cpus(plan->target) ? SWITCHES_OF_CPUS : SWITCHES_OF_TASKS;
	unsigned numerator, denominator;
	read_clock_ratio(&numerator, &denominator);
	size_t filter_size = event->filter ? strlen(event->filter) : 0;
	ENCODE_WORDS(out, pmu->type, time->shift, time->multiplier, time->zero, time->known);
	ENCODE_WORDS(out, pmu_field_mask(host, pmu, "tsc"), pmu_field_mask(host, pmu, "noretcomp"));
	ENCODE_WORDS(out, per_cpu && plan->options.switches == TRISTATE_ON ? switches : 0,
	             plan->options.is_snapshot, per_cpu);
	ENCODE_WORDS(out, pmu_field_mask(host, pmu, "mtc"), pmu_field_mask(host, pmu, "mtc_period"),
	             numerator, denominator, pmu_field_mask(host, pmu, "cyc"),
	             number_or(pmu_text(host, pmu, "max_nonturbo_ratio"), 10, 0), filter_size);
	if (filter_size) {
		strbuf_puts(&out->bytes, event->filter);
		strbuf_repeat(&out->bytes, 0, 8 - filter_size % 8);
	}
	encode_u64(out, number_or(pmu_text(host, pmu, "caps/event_trace"), 10, 0));
}

const struct trace_kind intel_pt_recording = {
    .pmu_prefix = "intel_pt",
    .info_type = 1,
    .set_defaults = set_defaults,
    .configure = configure,
    .configure_tracker = configure_tracker,
    .describe = describe,
};

/* Recording the Arm Statistical Profiling Extension. */
#include "record/events/terms.h"
#include "record/events/traces.h"

#define CPU_MAGIC UINT64_C(0x1010101010101010)

enum {
	SAFE_INTERVAL = 4096, /* the largest minimum that the architecture allows */
	INFO_VERSION = 2,
	INFO_HEADER_WORDS = 4,
	INFO_CPU_PARAMETERS = 4,
};

static void set_defaults(struct selector *event, struct host *host)
{
	event->attr.sample_period =
	    number_or(pmu_text(host, event->pmu, "caps/min_interval"), 10, SAFE_INTERVAL);
}

static struct error *configure(struct sampling_plan *plan, struct selector *event)
{
	if (event->overrides.frequency || (plan->options.frequency && !event->overrides.period))
		return error_new("SPE takes no frequency; give a period with -c or period=");
	event->attr.sample_type |= SAMPLE_DATA_SRC;
	if (selector_field(event, plan->host, "pa_enable"))
		event->attr.sample_type |= SAMPLE_PHYS_ADDR;
	if (!plan->target->cpus.count)
		return NULL;
	selector_default_field(event, plan->host, "ts_enable", 1);
	if (plan->options.switches != TRISTATE_OFF)
		plan->options.switches = TRISTATE_ON;
	return NULL;
}

static const struct pmu *pmu_on_cpu(const struct sampling_plan *plan, uint32_t cpu)
{
	vec_each (event, &plan->events)
		if (event->is_trace && (!event->pmu->cpus.count || cpu_list_has(&event->pmu->cpus, cpu)))
			return event->pmu;
	return NULL;
}

static void describe(struct sampling_plan *plan, const struct aux_clock *time, struct encoder *out)
{
	(void)time;
	struct host *host = plan->host;
	const u32_vec *cpus = traced_cpus(plan);
	ENCODE_WORDS(out, INFO_VERSION, INFO_HEADER_WORDS, plan->events.items->pmu->type, cpus->count);
	vec_each (cpu, cpus) {
		const struct pmu *pmu = pmu_on_cpu(plan, *cpu);
		ENCODE_WORDS(out, CPU_MAGIC, *cpu, INFO_CPU_PARAMETERS,
		             number_or(host_arm_model(host, *cpu), 16, 0));
		if (pmu)
			ENCODE_WORDS(out, pmu->type, number_or(pmu_text(host, pmu, "caps/min_interval"), 10, 0),
			             number_or(pmu_text(host, pmu, "caps/event_filter"), 16, 0));
		else
			ENCODE_WORDS(out, UINT64_MAX, 0, 0);
	}
}

const struct trace_kind arm_spe_recording = {
    .pmu_prefix = "arm_spe",
    .info_type = 4,
    .has_period = true,
    .set_defaults = set_defaults,
    .configure = configure,
    .describe = describe,
};

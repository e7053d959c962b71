/* Recording CoreSight: ETMv3, ETMv4 and ETE. */
#include "record/events/terms.h"
#include "record/events/traces.h"

#define ETM3_MAGIC UINT64_C(0x3030303030303030)
#define ETM4_MAGIC UINT64_C(0x4040404040404040)
#define ETE_MAGIC UINT64_C(0x5050505050505050)

enum {
	INFO_VERSION = 2,
	ETE_ARCHITECTURE = 0x5a13, /* the low half of TRCDEVARCH */
};

enum tracer {
	TRACER_NONE,
	TRACER_ETM3,
	TRACER_ETM4,
	TRACER_ETE,
};

static const char *tracer_text(const struct sampling_plan *plan, uint32_t cpu, const char *name)
{
	return host_text(plan->host, "%s/cpu%u/%s", plan->events.items->pmu->folder, cpu, name);
}

static uint64_t tracer_register(const struct sampling_plan *plan, uint32_t cpu, const char *name)
{
	return number_or(tracer_text(plan, cpu, name), 16, 0);
}

static enum tracer tracer_on(const struct sampling_plan *plan, uint32_t cpu)
{
	if ((uint16_t)tracer_register(plan, cpu, "mgmt/trcdevarch") == ETE_ARCHITECTURE)
		return TRACER_ETE;
	if (tracer_text(plan, cpu, "trcidr/trcidr0"))
		return TRACER_ETM4;
	return tracer_text(plan, cpu, "mgmt/etmccer") ? TRACER_ETM3 : TRACER_NONE;
}

static void set_defaults(struct selector *event, struct host *host)
{
	(void)host;
	event->attr.sample_period = 1;
}

/* The driver opens an event with any of these terms, and then traces nothing if it lacks one. */
static struct error *check_tracer(struct sampling_plan *plan, struct selector *event, uint32_t cpu)
{
	if (!tracer_on(plan, cpu))
		return error_new("CPU %u has no trace unit; are the firmware's description and all the "
		                 "CoreSight drivers there? -C leaves a CPU out",
		                 cpu);
	uint64_t id0 = tracer_register(plan, cpu, "trcidr/trcidr0");
	uint64_t id2 = tracer_register(plan, cpu, "trcidr/trcidr2");
	bool is_kernel_at_el2 = pmu_field_mask(plan->host, event->pmu, "contextid") ==
	                        pmu_field_mask(plan->host, event->pmu, "contextid2");
	const struct {
		const char *field;
		bool works;
	} needs[] = {
	    {"timestamp", bit_field(id0, 24, 5)},
	    {"contextid1", bit_field(id2, 5, 5) == 4},
	    {"contextid2", is_kernel_at_el2 && bit_field(id2, 29, 2) && bit_field(id2, 10, 5) >= 4},
	    {"contextid", id0},
	    {"branch_broadcast", bit_field(id0, 5, 1)},
	};
	for (size_t i = 0; i < ARRAY_COUNT(needs); i++)
		if (!needs[i].works && selector_field(event, plan->host, needs[i].field))
			return error_new("the trace unit of CPU %u cannot do %s; add the term %s=0", cpu,
			                 needs[i].field, needs[i].field);
	return NULL;
}

static struct error *choose_sink(struct selector *event, struct host *host)
{
	const char *folder = event->pmu->folder, *sink = event->overrides.sink;
	const char *hash = host_text(host, "%s/sinks/%s", folder, sink);
	if (hash) {
		selector_default_field(event, host, "sinkid", number_or(hash, 16, 0));
		return NULL;
	}
	AUTO(strbuf_free) struct strbuf list = {0};
	AUTO_VEC string_vec sinks = host_list(host, "%s/sinks", folder);
	vec_each (name, &sinks)
		strbuf_printf(&list, " @%s", *name);
	return error_new("there is no sink '%s'; leave it to the kernel, or name one of:%s", sink,
	                 strbuf_string(&list));
}

static struct error *configure(struct sampling_plan *plan, struct selector *event)
{
	bool per_cpu = plan->target->cpus.count;
	event->attr.sample_type |= SAMPLE_CPU;
	if (plan->options.switches != TRISTATE_OFF)
		plan->options.switches = TRISTATE_ON;
	if (event->overrides.sink)
		TRY(choose_sink(event, plan->host));
	if (per_cpu || plan->options.times == TRISTATE_ON)
		selector_default_field(event, plan->host, "timestamp", 1);
	if (per_cpu)
		selector_default_field(event, plan->host, "contextid", 1);
	vec_each (cpu, traced_cpus(plan))
		TRY(check_tracer(plan, event, *cpu));
	return NULL;
}

/* What the driver puts into ETMCR or TRCCONFIGR for the event's terms. */
static uint64_t control_register(struct sampling_plan *plan, enum tracer tracer, uint32_t cpu)
{
	static const struct {
		const char *field;
		uint32_t etm3, etm4;
	} bits[] = {
	    {"branch_broadcast", 0, 1 << 3}, {"cycacc", 1 << 12, 1 << 4},
	    {"contextid1", 0, 1 << 6},       {"contextid2", 0, 1 << 7 | 1 << 15},
	    {"timestamp", 1 << 28, 1 << 11}, {"retstack", 1 << 29, 1 << 12},
	};
	/* The driver silently does without a return stack that the unit lacks. */
	bool has_stack = tracer == TRACER_ETM3
	                     ? bit_field(tracer_register(plan, cpu, "mgmt/etmccer"), 23, 1)
	                     : bit_field(tracer_register(plan, cpu, "trcidr/trcidr0"), 9, 1);
	uint64_t value = 0;
	for (size_t i = 0; i < ARRAY_COUNT(bits); i++)
		if (selector_field(plan->events.items, plan->host, bits[i].field) &&
		    (has_stack || !text_equal(bits[i].field, "retstack")))
			value |= tracer == TRACER_ETM3 ? bits[i].etm3 : bits[i].etm4;
	return value;
}

static void describe_tracer(struct sampling_plan *plan, uint32_t cpu, struct encoder *out)
{
	static const struct {
		uint64_t magic;
		unsigned parameters;
		const char *registers[7];
	} layouts[] = {
	    [TRACER_ETM3] = {ETM3_MAGIC, 4, {"mgmt/etmccer", "mgmt/etmidr"}},
	    [TRACER_ETM4] = {ETM4_MAGIC,
	                     8,
	                     {"trcidr/trcidr0", "trcidr/trcidr1", "trcidr/trcidr2", "trcidr/trcidr8",
	                      "mgmt/trcauthstatus"}},
	    [TRACER_ETE] = {ETE_MAGIC,
	                    9,
	                    {"trcidr/trcidr0", "trcidr/trcidr1", "trcidr/trcidr2", "trcidr/trcidr8",
	                     "mgmt/trcauthstatus", "mgmt/trcdevarch"}},
	};
	enum tracer tracer = tracer_on(plan, cpu);
	/* Older kernels use this id; newer ones say theirs in RECORD_AUX_OUTPUT_HW_ID. */
	uint64_t trace_id = 0x10 + cpu % 48 * 2;
	ENCODE_WORDS(out, layouts[tracer].magic, cpu, layouts[tracer].parameters,
	             control_register(plan, tracer, cpu), trace_id);
	for (const char *const *name = layouts[tracer].registers; *name; name++)
		encode_u64(out, tracer_register(plan, cpu, *name));
	if (tracer != TRACER_ETM3)
		encode_u64(out, number_or(tracer_text(plan, cpu, "ts_source"), 10, -1));
}

static void describe(struct sampling_plan *plan, const struct aux_clock *time, struct encoder *out)
{
	(void)time;
	const u32_vec *cpus = traced_cpus(plan);
	ENCODE_WORDS(out, INFO_VERSION, (uint64_t)plan->events.items->pmu->type << 32 | cpus->count,
	             plan->options.is_snapshot);
	vec_each (cpu, cpus)
		describe_tracer(plan, *cpu, out);
}

const struct trace_kind coresight_recording = {
    .pmu_prefix = "cs_etm",
    .info_type = 3,
    .set_defaults = set_defaults,
    .configure = configure,
    .describe = describe,
};

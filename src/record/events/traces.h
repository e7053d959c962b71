/* Recording hardware traces: what each kind needs of its events, and what decoders need to know. */
#pragma once

#include "perfdata/writer.h"
#include "record/events/sampling.h"
#include "record/recorder/ring.h"

struct trace_kind {
	const char *pmu_prefix;
	uint32_t info_type; /* in RECORD_AUXTRACE_INFO */
	bool has_period;    /* it samples, so -c applies */
	void (*set_defaults)(struct selector *event, struct host *host);
	/* For each event of this kind, before the common options are applied. */
	struct error *(*configure)(struct sampling_plan *plan, struct selector *event);
	/* Completes the event that carries the task and mapping records. May be NULL. */
	void (*configure_tracker)(const struct sampling_plan *plan, struct selector *tracker);
	/* Appends the words of RECORD_AUXTRACE_INFO. */
	void (*describe)(struct sampling_plan *plan, const struct aux_clock *time, struct encoder *out);
};

extern const struct trace_kind intel_pt_recording, arm_spe_recording, coresight_recording;

/* Returns NULL for a PMU that writes no trace. */
const struct trace_kind *trace_kind_of(const struct pmu *pmu);

/* Puts a trace, if the events have one, first, where it owns the buffers, and sets it up. */
struct error *traces_configure(struct sampling_plan *plan) MUST_CHECK;

/* The CPUs that a trace can come from. */
static inline const u32_vec *traced_cpus(const struct sampling_plan *plan)
{
	return plan->target->cpus.count ? &plan->target->cpus : &plan->host->online;
}

#include "record/events/traces.h"

enum {
	PRIVILEGED_TRACE_BUFFER = 4 << 20,
	/* These two stay inside the default of perf_event_mlock_kb. */
	SMALL_TRACE_BUFFER = 128 << 10,
	SMALL_DATA_BUFFER = 256 << 10,
};

const struct trace_kind *trace_kind_of(const struct pmu *pmu)
{
	static const struct trace_kind *const kinds[] = {&intel_pt_recording, &arm_spe_recording,
	                                                 &coresight_recording};
	for (size_t i = 0; i < ARRAY_COUNT(kinds); i++)
		if (text_starts_with(pmu->name, kinds[i]->pmu_prefix))
			return kinds[i];
	return NULL;
}

static void move_traces_first(selector_vec *events)
{
	selector_vec sorted = {0};
	for (int traces = 1; traces >= 0; traces--) {
		bool in_trace_group = false;
		vec_each (event, events) {
			in_trace_group = event->is_member ? in_trace_group : event->is_trace;
			if (in_trace_group == traces)
				vec_push(&sorted, *event);
		}
	}
	vec_free(events);
	*events = sorted;
}

static void choose_buffers(struct sampling_options *options, bool privileged)
{
	size_t page_size = sysconf(_SC_PAGESIZE);
	if (options->aux_pages)
		return;
	options->aux_pages = (privileged ? PRIVILEGED_TRACE_BUFFER : SMALL_TRACE_BUFFER) / page_size;
	if (!privileged && !options->data_pages)
		options->data_pages = SMALL_DATA_BUFFER / page_size;
}

struct error *traces_configure(struct sampling_plan *plan)
{
	vec_each (event, &plan->events) {
		if (event->pmu && (text_equal(event->pmu->name, "intel_bts") ||
		                   text_starts_with(event->pmu->name, "hisi_ptt")))
			return error_new("event '%s': hotlens cannot record this kind of trace", event->name);
		if (!event->is_trace)
			continue;
		if (event->is_member)
			return error_new("event '%s': a trace must lead its group", event->name);
		if (plan->trace && plan->trace != trace_kind_of(event->pmu))
			return error_new("one recording can hold only one kind of hardware trace");
		plan->trace = trace_kind_of(event->pmu);
	}
	if (!plan->trace)
		return NULL;
	if (plan->options.has_clock)
		return error_new("a hardware trace has the CPU's own clock, so -k cannot be used");
	move_traces_first(&plan->events);
	choose_buffers(&plan->options, host_permits(plan->host, -1));
	bool per_cpu = plan->target->cpus.count;
	vec_each (event, &plan->events) {
		if (!event->is_trace)
			continue;
		event->is_bare = true;
		event->attr.sample_type |= per_cpu ? SAMPLE_CPU : 0;
		TRY(error_wrap(plan->trace->configure(plan, event), "event '%s'", event->name));
	}
	/* A trace whose buffer is full stops, so it cannot carry the task records itself. */
	struct selector *tracker = sampling_add_dummy(plan, true);
	tracker->attr.sample_type = per_cpu ? SAMPLE_TIME | SAMPLE_CPU : 0;
	if (plan->trace->configure_tracker)
		plan->trace->configure_tracker(plan, tracker);
	return NULL;
}

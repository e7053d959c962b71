/* Finding the decoder of a recording's trace, and the events that it makes. */
#include "trace/decoder.h"

#include "base/sort.h"

static const struct trace_decoder *const decoders[] = {
    &spe_decoder,
    &etm_decoder,
    &ipt_decoder,
    NULL,
};

static const struct trace_decoder *find_decoder(uint32_t type)
{
	for (const struct trace_decoder *const *decoder = decoders; type && *decoder; decoder++)
		if ((*decoder)->types[0] == type || (*decoder)->types[1] == type)
			return *decoder;
	return NULL;
}

static struct error *not_decodable(const struct trace *trace)
{
	static const char *const names[] = {[2] = "an Intel BTS",
	                                    [5] = "an s390 CPU-measurement",
	                                    [6] = "a HiSilicon PCIe",
	                                    [7] = "a POWER dispatch-log"};
	uint32_t type = trace->aux.type;
	const char *path = trace->recording->path;
	if (!type)
		return error_new("%s has trace data, but no AUXTRACE_INFO record that says of what kind",
		                 path);
	return error_new("%s holds %s trace (type %u), which hotlens does not decode", path,
	                 type < ARRAY_COUNT(names) && names[type] ? names[type] : "an unknown", type);
}

static struct error *start_decoder(struct trace *trace)
{
	TRY(itrace_settle(&trace->options, trace->decoder->letters, trace->decoder->name));
	TRY(trace->decoder->open(trace));
	if (!trace->aux.size)
		runtime_say(trace->runtime, SEVERITY_WARNING, "%s: its %s trace is empty%s",
		            trace->recording->path, trace->decoder->name,
		            recording_samples(trace->recording, SAMPLE_AUX)
		                ? "; trace data inside samples (--aux-sample) is not decoded"
		                : "");
	return NULL;
}

struct error *trace_open(const struct trace *wanted, struct trace **result)
{
	const struct recording *recording = wanted->recording;
	*result = NULL;
	if (wanted->options.off)
		return NULL;
	if (!recording->record_counts[RECORD_AUXTRACE_INFO] &&
	    !recording->record_counts[RECORD_AUXTRACE])
		return !wanted->options.given
		           ? NULL
		           : error_new(
		                 "--itrace: %s holds no hardware trace; record one with hotlens record "
		                 "-e arm_spe//, -e cs_etm//u or -e intel_pt//u",
		                 recording->path);
	struct trace *trace = NEW(struct trace);
	*trace = *wanted;
	aux_read(&trace->aux, recording, trace->runtime);
	trace->decoder = find_decoder(trace->aux.type);
	struct error *error = trace->decoder ? start_decoder(trace) : not_decodable(trace);
	if (!error) {
		*result = trace;
		return NULL;
	}
	bool can_go_on = !trace->decoder && !wanted->options.given;
	trace_free(trace);
	if (!can_go_on)
		return error;
	runtime_say_error(wanted->runtime, SEVERITY_WARNING, error);
	return NULL;
}

void trace_free(struct trace *trace)
{
	if (!trace)
		return;
	if (trace->state)
		trace->decoder->close(trace->state);
	aux_free(&trace->aux);
	free(trace);
}

const struct event *trace_recorded_event(const struct trace *trace, uint32_t pmu_type)
{
	vec_each (event, &trace->recording->events)
		if (event->attr.type == pmu_type && !event->synthesized)
			return event;
	return NULL;
}

uint32_t trace_add_event(struct trace *trace, uint32_t pmu_type, const char *name,
                         struct event_attr attr)
{
	const uint64_t inherited = BIT(ATTR_EXCLUDE_USER) | BIT(ATTR_EXCLUDE_KERNEL) |
	                           BIT(ATTR_EXCLUDE_HV) | BIT(ATTR_EXCLUDE_HOST) |
	                           BIT(ATTR_EXCLUDE_GUEST) | BIT(ATTR_SAMPLE_ID_ALL);
	struct recording *recording = trace->recording;
	const struct event *source = trace_recorded_event(trace, pmu_type);
	attr.size = sizeof attr;
	attr.flags |= source ? source->attr.flags & inherited : 0;
	AUTO_FREE char *default_name = name ? NULL : attr_default_name(&attr);
	struct event event = {.attr = attr,
	                      .name = arena_strdup(&recording->arena, name ? name : default_name),
	                      .leader = recording->events.count,
	                      .group_size = 1,
	                      .synthesized = true,
	                      .is_presampled = !trace->decoder->follows_execution};
	vec_push(&recording->events, event);
	return event.leader;
}

void trace_dump(const struct trace *trace, const struct record *record, struct strbuf *text)
{
	if (record->position == trace->aux.info_position)
		trace->decoder->dump(trace, NULL, NULL, text);
	if (record->type != (trace->aux.is_in_samples ? RECORD_SAMPLE : RECORD_AUXTRACE))
		return;
	vec_each (queue, &trace->aux.queues) {
		size_t past = count_at_most(&queue->buffers.items->position, queue->buffers.count,
		                            sizeof *queue->buffers.items, record->position);
		if (past && queue->buffers.items[past - 1].position == record->position)
			trace->decoder->dump(trace, queue, &queue->buffers.items[past - 1], text);
	}
}

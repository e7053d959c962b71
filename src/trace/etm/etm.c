/* The decoder's table: opening a CoreSight trace, and showing its packets. */
#include "trace/etm/follow.h"
#include "trace/etm/frames.h"

#include <inttypes.h>

enum {
	AUXTRACE_CORESIGHT = 3,
	TIMESTAMPS_ARE_VIRTUAL = 1,
	EDGE_KINDS = KIND_TRACE_BEGIN | KIND_TRACE_END,
};

static bool has_timestamps(const struct trace *trace, const struct etm *etm)
{
	return etm->units.items->registers[TRCCONFIGR] & CONFIG_TIMESTAMPS &&
	       !itrace_has(&trace->options, 'Z');
}

static void settle_times(struct trace *trace, struct etm *etm)
{
	struct itrace_options *options = &trace->options;
	bool is_virtual = trace->aux.clock.known;
	vec_each (unit, &etm->units)
		is_virtual &= unit->registers[TS_SOURCE] == TIMESTAMPS_ARE_VIRTUAL;
	etm->has_kernel_time = has_timestamps(trace, etm) && (is_virtual || itrace_has(options, 'T'));
	if (has_timestamps(trace, etm) && !etm->has_kernel_time)
		runtime_say(trace->runtime, SEVERITY_NOTE,
		            "%s: the trace's clock may not be the kernel's, so samples have the time at "
		            "which their buffer was closed; add T to --itrace if the clocks are the same",
		            trace->recording->path);
	bool is_in_time = options->unit == PERIOD_NANOSECONDS || options->unit == PERIOD_TICKS;
	if (is_in_time && etm->has_kernel_time && trace->aux.clock.known)
		return;
	if (is_in_time && options->period)
		runtime_say(trace->runtime, SEVERITY_WARNING,
		            "%s: the trace has no usable times, so the period is %" PRIu64 " instructions",
		            trace->recording->path, options->period);
	options->unit = PERIOD_INSTRUCTIONS;
}

static struct error *etm_open(struct trace *trace)
{
	struct etm *etm = trace->state = NEW(struct etm);
	TRY(etm_read_metadata(trace, etm));
	TRY(error_wrap(opencsd_load(&etm->library), "%s holds a CoreSight trace",
	               trace->recording->path));
	execution_settle_profile(trace);
	settle_times(trace, etm);
	etm->rules = (struct execution_rules){.sets = {[SET_A64] = {&aarch64_code, false},
	                                               [SET_A32] = {&arm_code, false},
	                                               [SET_T32] = {&arm_code, true}},
	                                      .ends_block = etm_ends_block,
	                                      .branch_flags = BRANCH_FLAG_PREDICTED,
	                                      .call_kinds = KIND_CALL | EDGE_KINDS,
	                                      .return_kinds = KIND_RETURN | EDGE_KINDS};
	execution_add_events(trace, etm->pmu_type, has_timestamps(trace, etm) ? 0 : SAMPLE_TIME,
	                     &etm->rules);
	return NULL;
}

static void etm_close(void *state)
{
	struct etm *etm = state;
	opencsd_free(etm->library);
	vec_free(&etm->units);
	free(etm);
}

static void dump_span(const struct etm *etm, const struct etm_span *span, struct strbuf *text)
{
	strbuf_printf(text, "\n. ... CoreSight %s Trace data: size 0x%zx bytes\n",
	              span->unit->is_ete ? "ETE" : "ETMV4I", span->size);
	struct packet_parser *parser;
	struct error *error =
	    packet_parser_new(etm->library, span->unit, (struct packet_sink){.text = text}, &parser);
	if (error) {
		strbuf_printf(text, "\t%s\n", error->message);
		error_free(error);
		return;
	}
	for (struct span_reader reader = {.span = span}; reader.offset < span->size;) {
		uint8_t bytes[FRAME_SIZE];
		uint64_t index = span->aux_offset + reader.offset;
		size_t size = span_read(&reader, MIN(reader.offset + FRAME_SIZE, span->size), bytes);
		packet_parser_feed(parser, (struct bytes){bytes, size}, index);
	}
	packet_parser_free(parser);
}

static void etm_dump(const struct trace *trace, const struct aux_queue *queue,
                     const struct aux_buffer *buffer, struct strbuf *text)
{
	if (!queue) {
		etm_dump_metadata(trace, text);
		return;
	}
	AUTO(arena_free) struct arena arena = {0};
	AUTO_VEC etm_span_vec spans = {0};
	etm_list_spans(trace, queue, buffer, false, &arena, &spans);
	vec_each (span, &spans)
		dump_span(trace->state, span, text);
}

const struct trace_decoder etm_decoder = {
    .name = "CoreSight",
    .types = {AUXTRACE_CORESIGHT},
    .letters = "ibcreglsZT",
    .follows_execution = true,
    .open = etm_open,
    .close = etm_close,
    .plan = etm_plan,
    .begin = etm_begin,
    .step = etm_step,
    .finish = etm_finish,
    .dump = etm_dump,
};

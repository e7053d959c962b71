/*
 * Opens an Intel PT trace, lays each queue's buffers end to end and cuts them into pieces at PSBs.
 */
#include "trace/pt/pt.h"

#include <inttypes.h>

enum {
	CUT_SIZE = 256 << 10,
	PADDING_LIMIT = 7,
	/* A PSB and the timestamp after it, which make the bytes unlike any others. */
	SIGNATURE_SIZE = 32,
	AUXTRACE_INTEL_PT = 1,
	SWITCHES_BY_TRACEPOINT = 1,
	/* Bits of the event's config that the metadata does not name. */
	CONFIG_CHOOSES_BRANCHES = 0,
	CONFIG_POWER = 4,
	CONFIG_BRANCHES = 13,
	CONFIG_NO_TNT = 55,
};

typedef VEC(struct ipt_span) address_range_vec;

/* The payload before a PSB may end as a PSB begins, so it is the last of the pattern that counts.
 */
size_t ipt_find_psb(struct bytes bytes)
{
	static const char pattern[] = "\2\202\2\202\2\202\2\202\2\202\2\202\2\202\2\202";
	const uint8_t *found = memmem(bytes.data, bytes.size, pattern, PSB_SIZE);
	if (!found)
		return bytes.size;
	size_t at = found - bytes.data;
	while (at + PSB_SIZE + 2 <= bytes.size && !memcmp(bytes.data + at + PSB_SIZE, pattern, 2))
		at += 2;
	return at;
}

static struct bytes bytes_from(struct bytes bytes, size_t offset)
{
	return (struct bytes){bytes.data + offset, bytes.size - offset};
}

/* How many bytes at the start of a snapshot the one before it holds too. */
static size_t overlap_of(struct bytes earlier, struct bytes later, size_t *padding)
{
	struct bytes tail = {0};
	for (struct bytes rest = earlier;; rest = bytes_from(rest, PSB_SIZE)) {
		rest = bytes_from(rest, ipt_find_psb(rest));
		if (rest.size < SIGNATURE_SIZE)
			break;
		tail = rest;
	}
	if (!tail.size)
		return 0;
	const uint8_t *found = memmem(later.data, later.size, tail.data, tail.size - PADDING_LIMIT);
	if (!found)
		return 0;
	size_t end = found - later.data + tail.size - PADDING_LIMIT;
	for (*padding = PADDING_LIMIT;
	     *padding && end < later.size && later.data[end] == tail.data[tail.size - *padding]; end++)
		--*padding;
	return end;
}

/* Says whether the span goes on from the last, whose padding it then takes off. */
static void join(const struct trace *trace, const struct aux_buffer *buffer, struct ipt_span *last,
                 struct ipt_span *span)
{
	const struct ipt *ipt = trace->state;
	size_t padding = buffer[-1].offset + buffer[-1].bytes.size - buffer->offset;
	if (ipt->overlaps) {
		size_t overlap = overlap_of(buffer[-1].bytes, buffer->bytes, &padding);
		recording_release_around(trace->recording, buffer[-1].data_position, buffer[-1].bytes.size);
		span->bytes = bytes_from(span->bytes, overlap);
		span->position += overlap;
		span->continues = overlap;
	} else {
		span->continues = padding <= PADDING_LIMIT && !last->loss;
	}
	if (span->continues)
		last->bytes.size -= MIN(padding, last->bytes.size);
}

static void add_buffer(const struct trace *trace, const struct aux_queue *queue,
                       const struct aux_buffer *buffer, size_t *next_fragment,
                       address_range_vec *spans)
{
	const struct ipt *ipt = trace->state;
	struct ipt_span span = {
	    .bytes = buffer->bytes, .position = buffer->data_position, .reference = buffer->reference};
	if (spans->count)
		join(trace, buffer, vec_last(spans), &span);
	uint64_t start = buffer->offset, end = start + buffer->bytes.size;
	for (; !ipt->overlaps && *next_fragment < queue->fragments.count; ++*next_fragment) {
		const struct aux_fragment *fragment = &queue->fragments.items[*next_fragment];
		uint64_t fragment_end = fragment->offset + fragment->size;
		if (fragment_end > end)
			break;
		if (!(fragment->flags & AUX_TRUNCATED) || fragment_end < start)
			continue;
		struct ipt_span part = span;
		part.bytes.size = MIN(fragment_end - start, span.bytes.size);
		part.loss = fragment;
		vec_push(spans, part);
		span.bytes = bytes_from(span.bytes, part.bytes.size);
		span.position += part.bytes.size;
		span.continues = false;
		start = fragment_end;
	}
	vec_push(spans, span);
}

static void add_pieces(struct trace_pass *pass, uint32_t queue, struct ipt_span *span)
{
	bool cuts = execution_allows_cuts(pass);
	uint64_t start = 0, next_cut = CUT_SIZE;
	vec_push(&pass->pieces, (struct trace_piece){.queue = queue, .detail = span});
	for (;; span++) {
		while (cuts && next_cut < span->offset + span->bytes.size) {
			size_t from = next_cut - MIN(next_cut, span->offset);
			size_t at = from + ipt_find_psb(bytes_from(span->bytes, from));
			if (at + PSB_SIZE >= span->bytes.size)
				break;
			vec_last(&pass->pieces)->size = span->offset + at - start;
			vec_push(&pass->pieces,
			         (struct trace_piece){.queue = queue, .start = at, .detail = span});
			start = span->offset + at;
			next_cut = start + CUT_SIZE;
			recording_release_around(pass->trace->recording, span->position + from, at - from);
		}
		if (span->is_last)
			break;
		span[1].offset = span->offset + span->bytes.size;
	}
	vec_last(&pass->pieces)->size = span->offset + span->bytes.size - start;
}

/* A piece's `detail` is its first span. It begins at a PSB unless it is its queue's first. */
static struct error *ipt_plan(struct trace_pass *pass)
{
	const struct trace *trace = pass->trace;
	for (uint32_t number = 0; number < trace->aux.queues.count; number++) {
		const struct aux_queue *queue = &trace->aux.queues.items[number];
		AUTO_VEC address_range_vec spans = {0};
		size_t next_fragment = 0;
		vec_each (buffer, &queue->buffers)
			add_buffer(trace, queue, buffer, &next_fragment, &spans);
		if (!spans.count)
			continue;
		vec_last(&spans)->is_last = true;
		add_pieces(pass, number,
		           arena_copy(&pass->arena, spans.items, spans.count * sizeof *spans.items));
	}
	return execution_plan(pass);
}

static struct error *read_info(const struct trace *trace, struct ipt *ipt)
{
	struct cursor words = cursor_over(trace->aux.info, trace->recording->swap);
	if (cursor_left(&words) / sizeof(uint64_t) <= INFO_IS_PER_CPU)
		return recording_error(trace->recording, trace->aux.info_position,
		                       "the description of the Intel PT trace is cut short");
	for (unsigned i = 0; i < INFO_COUNT; i++)
		ipt->info[i] = cursor_u64(&words);
	return NULL;
}

static void settle_clock(struct trace *trace, struct ipt *ipt, uint64_t config)
{
	const uint64_t *info = ipt->info;
	struct aux_clock *clock = &trace->aux.clock;
	if (!clock->known)
		*clock = (struct aux_clock){.known = info[INFO_TIME_MULTIPLIER],
		                            .shift = info[INFO_TIME_SHIFT] & 63,
		                            .multiplier = info[INFO_TIME_MULTIPLIER],
		                            .zero = info[INFO_TIME_ZERO]};
	ipt->has_times = clock->known && info[INFO_HAS_TIME_ZERO] && config & info[INFO_TSC_BIT] &&
	                 !itrace_has(&trace->options, 'Z');
	vec_each (event, &trace->recording->events)
		ipt->has_times &= event_samples(event, SAMPLE_TIME);
	uint64_t period_bits = info[INFO_MTC_PERIOD_BITS];
	ipt->mtc_shift = period_bits ? (config & period_bits) >> __builtin_ctzll(period_bits) & 15 : 0;
	ipt->counts_cycles = config & info[INFO_CYC_BIT];
	uint64_t khz = clock->known ? aux_clock_ticks(clock, clock->zero + 1000000) : 0;
	ipt->nominal_ratio = (uint8_t)(info[INFO_NOMINAL_RATIO] ?: (khz + 50000) / 100000);
	ipt->khz_per_ratio = ipt->nominal_ratio ? khz / ipt->nominal_ratio : 0;
}

static void settle_options(struct trace *trace, const struct ipt *ipt)
{
	struct itrace_options *options = &trace->options;
	if (!options->given && options->purpose == ITRACE_FOR_PROFILE)
		options->letters |= ITRACE_LETTER('g');
	execution_settle_profile(trace);
	if (options->unit == PERIOD_UNSTATED)
		options->unit = PERIOD_NANOSECONDS;
	if (ipt->has_times || options->unit == PERIOD_INSTRUCTIONS)
		return;
	options->unit = PERIOD_INSTRUCTIONS;
	if (options->period && itrace_has(options, 'i'))
		runtime_say(trace->runtime, options->period_given ? SEVERITY_WARNING : SEVERITY_DETAIL,
		            "%s: the trace has no times, so the period is %" PRIu64 " instructions",
		            trace->recording->path, options->period);
}

static void add_events(struct trace *trace, struct ipt *ipt, struct event_attr recorded)
{
	static const char *const names[SYNTH_COUNT] = {"ptwrite", "mwait", "pwre", "exstop",
	                                               "pwrx",    "cbr",   "psb"};
	const struct itrace_options *options = &trace->options;
	uint64_t absent = ipt->has_times ? 0 : SAMPLE_TIME;
	absent |= ipt->info[INFO_IS_PER_CPU] ? 0 : SAMPLE_CPU;
	execution_add_events(trace, recorded.type, absent, &ipt->rules);
	uint64_t fields = SAMPLE_IP | SAMPLE_TID | SAMPLE_TIME | SAMPLE_CPU | SAMPLE_PERIOD;
	fields |= itrace_has(options, 'g') ? SAMPLE_CALLCHAIN : 0;
	fields |= itrace_has(options, 'l') ? SAMPLE_BRANCH_STACK : 0;
	struct event_attr attr = {.type = EVENT_HARDWARE,
	                          .config = HARDWARE_INSTRUCTIONS,
	                          .sample_period = 1,
	                          .sample_type = fields & ~absent};
	ipt->transaction_event = itrace_has(options, 'x')
	                             ? trace_add_event(trace, recorded.type, "transactions", attr)
	                             : NO_ID;
	attr.type = EVENT_SYNTH;
	attr.sample_type |= SAMPLE_RAW;
	for (unsigned kind = 0; kind < SYNTH_COUNT; kind++) {
		bool is_recorded =
		    kind < SYNTH_MWAIT || kind > SYNTH_PWRX || recorded.config & BIT(CONFIG_POWER);
		attr.config = kind;
		ipt->synth_events[kind] = is_recorded && itrace_has(options, kind ? 'p' : 'w')
		                              ? trace_add_event(trace, recorded.type, names[kind], attr)
		                              : NO_ID;
	}
}

static struct error *ipt_open(struct trace *trace)
{
	const char *path = trace->recording->path;
	struct ipt *ipt = trace->state = NEW(struct ipt);
	TRY(read_info(trace, ipt));
	const struct event *recorded = trace_recorded_event(trace, ipt->info[INFO_PMU_TYPE]);
	if (!recorded)
		return recording_error(trace->recording, trace->aux.info_position,
		                       "the Intel PT trace belongs to none of the recording's events");
	uint64_t config = recorded->attr.config;
	if (config & BIT(CONFIG_NO_TNT))
		return error_new("%s was recorded with notnt, so its trace does not say what ran; "
		                 "--no-itrace reads the rest",
		                 path);
	TRY(error_wrap(libipt_load(&ipt->library), "%s holds an Intel PT trace", path));
	ipt->has_branches = !(config & BIT(CONFIG_CHOOSES_BRANCHES)) || config & BIT(CONFIG_BRANCHES);
	ipt->compresses_returns = !(config & ipt->info[INFO_NO_COMPRESSION_BIT]);
	settle_clock(trace, ipt, config);
	TRY(aux_read_samples(&trace->aux, trace->recording, trace->runtime));
	ipt->overlaps = ipt->info[INFO_IS_SNAPSHOT] || trace->aux.is_in_samples;
	if (ipt->info[INFO_IS_PER_CPU] &&
	    (!ipt->has_times || ipt->info[INFO_SWITCH_KIND] <= SWITCHES_BY_TRACEPOINT))
		runtime_say(trace->runtime, SEVERITY_WARNING,
		            "%s: without %s, the trace of a CPU may be given to the wrong thread", path,
		            ipt->has_times ? "switch records" : "times");
	settle_options(trace, ipt);
	ipt->rules = (struct execution_rules){
	    .sets = {[SET_64_BITS] = {.code = &x86_64_code}, [SET_32_BITS] = {.code = &i386_code}},
	    .ends_block = ipt_ends_block,
	    .call_kinds = KIND_CALL | KIND_ASYNC | KIND_TRACE_END,
	    .return_kinds = KIND_RETURN | KIND_TRACE_BEGIN,
	    .stacks_span_pauses = true};
	add_events(trace, ipt, recorded->attr);
	return NULL;
}

static void ipt_close(void *state)
{
	struct ipt *ipt = state;
	free(ipt->library);
	free(ipt);
}

const struct trace_decoder ipt_decoder = {
    .name = "Intel PT",
    .types = {AUXTRACE_INTEL_PT},
    .letters = "ibcrxwpeglsZ",
    .follows_execution = true,
    .open = ipt_open,
    .close = ipt_close,
    .plan = ipt_plan,
    .begin = ipt_begin,
    .step = ipt_step,
    .finish = ipt_finish,
    .dump = ipt_dump,
};

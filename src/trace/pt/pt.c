/*
 * Opens an Intel PT trace, lays each queue's buffers end to end and cuts them into pieces at PSBs.
 * For -D it shows the metadata and the packets in perf's layout.
 */
#include "trace/pt/pt.h"

#include "base/text.h"

#include <inttypes.h>

enum {
	PADDED_SIZE = 8, /* up to which a packet's row takes in the PAD bytes after it */
	CUT_SIZE = 64 << 10,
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

static void dump_info(const struct trace *trace, struct strbuf *text)
{
	static const char *const labels[INFO_COUNT] = {"PMU Type",          "Time Shift",
	                                               "Time Multiplier",   "Time Zero",
	                                               "Cap Time Zero",     "TSC bit",
	                                               "NoRETComp bit",     "Have sched_switch",
	                                               "Snapshot mode",     "Per-cpu maps",
	                                               "MTC bit",           "MTC freq bits",
	                                               "TSC:CTC numerator", "TSC:CTC denominator",
	                                               "CYC bit",           "Max non-turbo ratio",
	                                               "Filter string len."};
	struct cursor words = cursor_over(trace->aux.info, trace->recording->swap);
	uint64_t value = 0;
	for (unsigned i = 0; i < INFO_COUNT; i++) {
		value = cursor_u64(&words);
		if (words.overrun)
			return;
		strbuf_printf(text,
		              strstr(labels[i], " bit") ? "  %-20s%#" PRIx64 "\n" : "  %-20s%" PRIu64 "\n",
		              labels[i], value);
	}
	struct bytes filter = cursor_bytes(&words, value ? align_up(value + 1, sizeof value) : 0);
	strbuf_printf(text, "  %-20s", "Filter string");
	strbuf_add_visible(text, (const char *)filter.data,
	                   strnlen((const char *)filter.data, filter.size));
	strbuf_putc(text, '\n');
	if (cursor_left(&words))
		strbuf_printf(text, "  %-20s%d\n", "Cap Event Trace", cursor_u64(&words) != 0);
}

static void add_power_fields(struct packet packet, struct strbuf *text)
{
	uint32_t low = packet.payload;
	strbuf_printf(text, " 0x%" PRIx64, packet.payload);
	if (packet.type == PACKET_MWAIT)
		strbuf_printf(text, " Hints 0x%x Extensions 0x%" PRIx64, low & 0xff,
		              bit_field(packet.payload, 32, 2));
	else if (packet.type == PACKET_PWRE)
		strbuf_printf(text, " HW:%u CState:%u Sub-CState:%u", low >> 7 & 1, low >> 12 & 15,
		              low >> 8 & 15);
	else
		strbuf_printf(text, " Last CState:%u Deepest CState:%u Wake Reason 0x%x", low >> 4 & 15,
		              low & 15, low >> 8 & 15);
}

static void add_fields(struct packet packet, struct strbuf *text)
{
	uint64_t payload = packet.payload;
	switch (packet.type) {
	case PACKET_TNT:
		strbuf_putc(text, ' ');
		for (unsigned i = packet.count; i--;)
			strbuf_putc(text, payload >> i & 1 ? 'T' : 'N');
		return strbuf_printf(text, " (%u)", packet.count);
	case PACKET_TIP ... PACKET_FUP:
		return packet.count ? strbuf_printf(text, " 0x%" PRIx64, payload)
		                    : strbuf_puts(text, " no ip");
	case PACKET_PAD:
	case PACKET_PSB ... PACKET_STOP:
		return;
	case PACKET_MODE_EXEC:
		return strbuf_printf(text, " IF:%d %d", !!(payload & EXEC_INTERRUPTIBLE),
		                     payload & EXEC_64_BITS   ? 64
		                     : payload & EXEC_32_BITS ? 32
		                                              : 16);
	case PACKET_MODE_TSX:
		return strbuf_printf(text, " TXAbort:%d InTX:%d", !!(payload & TSX_ABORT),
		                     !!(payload & TSX_INSIDE));
	case PACKET_PIP:
		return strbuf_printf(text, " 0x%" PRIx64 " (NR=%d)", payload >> 1, (int)(payload & 1));
	case PACKET_TMA:
		return strbuf_printf(text, " CTC 0x%" PRIx64 " FC 0x%" PRIx64, bit_field(payload, 0, 16),
		                     bit_field(payload, 24, 9));
	case PACKET_PTWRITE:
		return strbuf_printf(text, " 0x%" PRIx64 " IP:%d", payload, packet.has_fup);
	case PACKET_EXSTOP:
	case PACKET_BEP:
		return strbuf_printf(text, " IP:%d", packet.has_fup);
	case PACKET_MWAIT ... PACKET_PWRX:
		return add_power_fields(packet, text);
	case PACKET_BBP:
		return strbuf_printf(text, " SZ %d-byte Type 0x%" PRIx64, packet.count ? 4 : 8, payload);
	case PACKET_BIP:
		return strbuf_printf(text, " ID 0x%02x Value 0x%" PRIx64, packet.count, payload);
	case PACKET_CFE:
		return strbuf_printf(text, " IP:%d Type 0x%02x Vector 0x%" PRIx64, packet.has_fup,
		                     packet.count, payload);
	case PACKET_EVD:
		return strbuf_printf(text, " Type 0x%02x Payload 0x%" PRIx64, packet.count, payload);
	default:
		return strbuf_printf(text, " 0x%" PRIx64, payload);
	}
}

static size_t dump_packet(struct ipt_parser *parser, struct bytes bytes, size_t offset,
                          struct strbuf *text)
{
	static const char *const names[PACKET_TYPE_COUNT] = {
	    "Bad packet!", "PAD",  "TNT",       "TIP",       "TIP.PGE",  "TIP.PGD", "FUP",    "PSB",
	    "PSBEND",      "OVF",  "TraceSTOP", "MODE.Exec", "MODE.TSX", "PIP",     "VMCS",   "MNT",
	    "TSC",         "TMA",  "MTC",       "CYC",       "CBR",      "PTWRITE", "EXSTOP", "MWAIT",
	    "PWRE",        "PWRX", "BBP",       "BIP",       "BEP",      "CFE",     "EVD"};
	struct packet packet = ipt_parse(parser, bytes);
	if (packet.size > bytes.size)
		packet = (struct packet){.type = PACKET_BAD, .size = 1};
	size_t size = packet.size;
	while (packet.type != PACKET_BAD && size < MIN(bytes.size, PADDED_SIZE) && !bytes.data[size])
		size++;
	strbuf_puts(text, ".  ");
	strbuf_hex(text, offset, 8, '0');
	strbuf_puts(text, ": ");
	for (size_t i = 0; i < size; i++) {
		strbuf_putc(text, ' ');
		strbuf_hex(text, bytes.data[i], 2, '0');
	}
	strbuf_repeat(text, ' ', 3 * (ptrdiff_t)(PACKET_SIZE_LIMIT - size) + 1);
	strbuf_puts(text, names[packet.type]);
	if (packet.type != PACKET_BAD)
		add_fields(packet, text);
	strbuf_putc(text, '\n');
	return size;
}

static void ipt_dump(const struct trace *trace, const struct aux_queue *queue,
                     const struct aux_buffer *buffer, struct strbuf *text)
{
	const struct ipt *ipt = trace->state;
	if (!queue)
		return dump_info(trace, text);
	struct bytes bytes = buffer->bytes;
	strbuf_printf(text, ".\n. ... Intel Processor Trace data: size %zu bytes\n", bytes.size);
	AUTO(ipt_parser_free) struct ipt_parser parser;
	struct error *error = ipt_parser_init(&parser, ipt->library);
	for (size_t at = 0; !error && at < bytes.size;)
		at += dump_packet(&parser, (struct bytes){bytes.data + at, bytes.size - at}, at, text);
	runtime_say_error(trace->runtime, SEVERITY_DAMAGE, error);
}

typedef VEC(struct ipt_segment) address_range_vec;

/* The payload before a PSB may end as a PSB begins, so the last of the pattern counts. */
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

/* Says whether the segment goes on from the last, whose padding it then takes off. */
static void join(const struct trace *trace, const struct aux_buffer *buffer,
                 struct ipt_segment *last, struct ipt_segment *segment)
{
	const struct ipt *ipt = trace->state;
	size_t padding = buffer[-1].offset + buffer[-1].bytes.size - buffer->offset;
	if (ipt->overlaps) {
		size_t overlap = overlap_of(buffer[-1].bytes, buffer->bytes, &padding);
		recording_release_around(trace->recording, buffer[-1].data_position, buffer[-1].bytes.size);
		segment->bytes = bytes_from(segment->bytes, overlap);
		segment->position += overlap;
		segment->continues = overlap;
	} else {
		segment->continues = padding <= PADDING_LIMIT && !last->loss;
	}
	if (segment->continues)
		last->bytes.size -= MIN(padding, last->bytes.size);
}

static void add_buffer(const struct trace *trace, const struct aux_queue *queue,
                       const struct aux_buffer *buffer, size_t *next_fragment,
                       address_range_vec *segments)
{
	const struct ipt *ipt = trace->state;
	struct ipt_segment segment = {
	    .bytes = buffer->bytes, .position = buffer->data_position, .reference = buffer->reference};
	if (segments->count)
		join(trace, buffer, vec_last(segments), &segment);
	uint64_t start = buffer->offset, end = start + buffer->bytes.size;
	for (; !ipt->overlaps && *next_fragment < queue->fragments.count; ++*next_fragment) {
		const struct aux_fragment *fragment = &queue->fragments.items[*next_fragment];
		uint64_t fragment_end = fragment->offset + fragment->size;
		if (fragment_end > end)
			break;
		if (!(fragment->flags & AUX_TRUNCATED) || fragment_end < start)
			continue;
		struct ipt_segment part = segment;
		part.bytes.size = MIN(fragment_end - start, segment.bytes.size);
		part.loss = fragment;
		vec_push(segments, part);
		segment.bytes = bytes_from(segment.bytes, part.bytes.size);
		segment.position += part.bytes.size;
		segment.continues = false;
		start = fragment_end;
	}
	vec_push(segments, segment);
}

static void add_pieces(struct trace_pass *pass, uint32_t queue, struct ipt_segment *segment)
{
	bool cuts = execution_allows_cuts(pass);
	uint64_t start = 0, next_cut = CUT_SIZE;
	vec_push(&pass->pieces, (struct trace_piece){.queue = queue, .detail = segment});
	for (;; segment++) {
		while (cuts && next_cut < segment->offset + segment->bytes.size) {
			size_t from = next_cut - MIN(next_cut, segment->offset);
			size_t at = from + ipt_find_psb(bytes_from(segment->bytes, from));
			if (at + PSB_SIZE >= segment->bytes.size)
				break;
			vec_last(&pass->pieces)->size = segment->offset + at - start;
			vec_push(&pass->pieces,
			         (struct trace_piece){.queue = queue, .start = at, .detail = segment});
			start = segment->offset + at;
			next_cut = start + CUT_SIZE;
			recording_release_around(pass->trace->recording, segment->position + from, at - from);
		}
		if (segment->is_last)
			break;
		segment[1].offset = segment->offset + segment->bytes.size;
	}
	vec_last(&pass->pieces)->size = segment->offset + segment->bytes.size - start;
}

/* A piece's `detail` is its first segment. It begins at a PSB unless it is its queue's first. */
static struct error *ipt_plan(struct trace_pass *pass)
{
	const struct trace *trace = pass->trace;
	for (uint32_t number = 0; number < trace->aux.queues.count; number++) {
		const struct aux_queue *queue = &trace->aux.queues.items[number];
		AUTO_VEC address_range_vec segments = {0};
		size_t next_fragment = 0;
		vec_each (buffer, &queue->buffers)
			add_buffer(trace, queue, buffer, &next_fragment, &segments);
		if (!segments.count)
			continue;
		vec_last(&segments)->is_last = true;
		add_pieces(
		    pass, number,
		    arena_copy(&pass->arena, segments.items, segments.count * sizeof *segments.items));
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

/* Opens an Arm SPE trace, adds its events, cuts its buffers into pieces and shows them for -D. */
#include "trace/spe/spe.h"

#include <inttypes.h>

enum {
	LINE_BYTES = 16,
	NEOVERSE_N1 = 0x41d0c,
	N1_LATE_PREFETCH = 12,
	AUXTRACE_ARM_SPE = 4,
	PIECE_SIZE = 512 << 10,
	SMALLEST_RING = 4096,
	PADDING_LIMIT = 7, /* that the recorder adds to a buffer */
};

struct info_label {
	const char *text;
	bool is_hex;
};

/* Words beyond the labels are stepped over. */
static void dump_words(struct cursor *info, uint64_t count, int indent,
                       const struct info_label *labels, struct strbuf *text)
{
	for (; count && labels->text && cursor_left(info) >= 8; count--, labels++)
		strbuf_printf(text, labels->is_hex ? "%*s%-*s:0x%" PRIx64 "\n" : "%*s%-*s:%" PRId64 "\n",
		              indent, "", 21 - indent, labels->text, cursor_u64(info));
	cursor_take_array(info, count, 8);
}

static uint64_t peek_word(struct cursor info, size_t index)
{
	cursor_take_array(&info, index, 8);
	return cursor_u64(&info);
}

static void dump_info(const struct trace *trace, struct strbuf *text)
{
	static const struct info_label old[] = {{"PMU Type", 0}, {"Per CPU mmaps", 0}, {0}};
	static const struct info_label header[] = {
	    {"Header version", 0}, {"Header size", 0}, {"PMU type v2", 0}, {"CPU number", 0}, {0}};
	static const struct info_label cpu[] = {
	    {"Magic", 1},    {"CPU #", 0},        {"Num of params", 0}, {"MIDR", 1},
	    {"PMU Type", 0}, {"Min Interval", 0}, {"Event Filter", 1},  {0}};
	struct cursor info = cursor_over(trace->aux.info, trace->recording->swap);
	if (cursor_left(&info) == (size_t)8 * SPE_OLD_INFO_WORDS)
		dump_words(&info, SPE_OLD_INFO_WORDS, 2, old, text);
	else
		dump_words(&info, peek_word(info, 1), 2, header, text);
	while (cursor_left(&info) >= (size_t)8 * SPE_INFO_CPU_WORDS)
		dump_words(&info, SPE_INFO_CPU_WORDS + MIN(peek_word(info, 2), UINT32_MAX), 4, cpu, text);
}

static void add_if(struct strbuf *text, bool condition, const char *words)
{
	if (condition)
		strbuf_puts(text, words);
}

static void describe_events(uint64_t events, const struct spe_cpu *cpu, struct strbuf *text)
{
	/* clang-format off */
	static const char *const names[] = {
	    " EXCEPTION-GEN", " RETIRED", " L1D-ACCESS", " L1D-REFILL", " TLB-ACCESS", " TLB-REFILL",
	    " NOT-TAKEN", " MISPRED", " LLC-ACCESS", " LLC-REFILL", " REMOTE-ACCESS", " ALIGNMENT",
	    [16] = " TXN", " SVE-PARTIAL-PRED", " SVE-EMPTY-PRED", " L2D-ACCESS", " L2D-MISS", " HITM",
	    " LFB", " SNOOPED", " STREAMING-SVE", " SMCU"};
	/* clang-format on */
	strbuf_puts(text, "EV");
	for (unsigned bit = 0; bit < ARRAY_COUNT(names); bit++) {
		if (names[bit] && events & BIT(bit)) {
			strbuf_puts(text, names[bit]);
			events ^= BIT(bit);
		}
	}
	if (spe_cpu_model(cpu) == NEOVERSE_N1 && events & BIT(N1_LATE_PREFETCH)) {
		strbuf_puts(text, " LATE-PREFETCH");
		events ^= BIT(N1_LATE_PREFETCH);
	}
	for (const char *before = " IMPDEF:"; events; events &= events - 1, before = ",")
		strbuf_printf(text, "%s%d", before, __builtin_ctzll(events));
}

static void describe_vector(const char *name, uint64_t operation, struct strbuf *text)
{
	strbuf_printf(text, "%s EVLEN %d", name, 32 << bit_field(operation, 4, 3));
}

static void describe_other(uint64_t operation, struct strbuf *text)
{
	if (spe_other_is_sve(operation)) {
		describe_vector("SVE-OTHER", operation, text);
		add_if(text, operation & 2, " FP");
		add_if(text, operation & SPE_PREDICATED, " PRED");
	} else if (spe_other_is_sme(operation)) {
		strbuf_printf(text, "SME-OTHER ETS %d",
		              128 << (bit_field(operation, 4, 3) << 1 | bit_field(operation, 2, 1)));
		add_if(text, operation & 2, " FP");
	} else if (operation < 8) {
		strbuf_puts(text, "OTHER");
		add_if(text, operation & 4, " ASE");
		add_if(text, operation & 2, " FP");
		strbuf_puts(text, operation & 1 ? " COND-SELECT" : " INSN-OTHER");
	} else {
		strbuf_printf(text, "OP-TYPE 0x%" PRIx64 " (0)", operation);
	}
}

static void describe_memory(uint64_t operation, struct strbuf *text)
{
	static const char *const plain[] = {
	    [0x00] = " GP-REG",  [0x04] = " SIMD-FP", [0x10] = " UNSPEC-REG",
	    [0x14] = " MTE-TAG", [0x20] = " MEMCPY",  [0x30] = " NV-SYSREG"};
	uint64_t kind = operation & ~(uint64_t)SPE_STORE;
	strbuf_puts(text, operation & SPE_STORE ? "ST" : "LD");
	if ((operation & 0xe2) == 0x02) {
		add_if(text, operation & 4, " AT");
		add_if(text, operation & 8, " EXCL");
		add_if(text, operation & 16, " AR");
	} else if (kind < ARRAY_COUNT(plain) && plain[kind]) {
		strbuf_puts(text, plain[kind]);
	} else if (spe_memory_is_sve(operation)) {
		describe_vector(" SVE-SME-REG", operation, text);
		add_if(text, operation & SPE_PREDICATED, " PRED");
		add_if(text, operation & 0x80, " SG");
	} else {
		add_if(text, operation == 0x25, " MEMSET");
		add_if(text, kind == 0x40, " GCS");
		add_if(text, kind == 0x44, " GCS COMM");
	}
}

static void describe_branch(uint64_t operation, struct strbuf *text)
{
	static const char *const links[] = {"", " CR-BL", " CR-RET", " CR-NON-BL-RET"};
	strbuf_putc(text, 'B');
	add_if(text, operation & SPE_CONDITIONAL, " COND");
	add_if(text, operation & SPE_INDIRECT, " IND");
	add_if(text, operation & 4, " GCS");
	strbuf_puts(text, links[bit_field(operation, 3, 2)]);
}

static void describe_packet(const struct spe_packet *packet, const struct spe_cpu *cpu,
                            struct strbuf *text)
{
	static const char *const names[SPE_FIELD_COUNT] = {[SPE_INVALID] = "Bad packet!",
	                                                   [SPE_PADDING] = "PAD",
	                                                   [SPE_OTHER_ADDRESS] = "ADDR",
	                                                   [SPE_OTHER_COUNTER] = "",
	                                                   [SPE_PC] = "PC",
	                                                   [SPE_TARGET] = "TGT",
	                                                   [SPE_PREVIOUS_TARGET] = "PBT",
	                                                   [SPE_TOTAL_LATENCY] = "TOT",
	                                                   [SPE_ISSUE_LATENCY] = "ISSUE",
	                                                   [SPE_TRANSLATION_LATENCY] = "XLAT",
	                                                   [SPE_SOURCE] = "DATA-SOURCE",
	                                                   [SPE_RESERVED_OPERATION] = "OP-TYPE",
	                                                   [SPE_END] = "END",
	                                                   [SPE_TIMESTAMP] = "TS"};
	const char *name = names[packet->field];
	uint64_t payload = packet->payload, address = bit_field(payload, 0, 56);
	switch (packet->field) {
	case SPE_PC:
	case SPE_TARGET:
	case SPE_PREVIOUS_TARGET:
		return strbuf_printf(text, "%s 0x%" PRIx64 " el%d ns=%d", name, address,
		                     (int)bit_field(payload, 61, 2), (int)(payload >> 63));
	case SPE_DATA_ADDRESS:
		return strbuf_printf(text, "VA 0x%" PRIx64, payload);
	case SPE_PHYSICAL_ADDRESS:
		return strbuf_printf(text, "PA 0x%" PRIx64 " ns=%d ch=%d pat=%x", address,
		                     (int)(payload >> 63), (int)bit_field(payload, 62, 1),
		                     (unsigned)bit_field(payload, 56, 4));
	case SPE_OTHER_ADDRESS:
	case SPE_RESERVED_OPERATION:
		return strbuf_printf(text, "%s 0x%" PRIx64 " (%u)", name, payload, packet->index);
	case SPE_OTHER_COUNTER:
	case SPE_TOTAL_LATENCY ... SPE_TRANSLATION_LATENCY:
		return strbuf_printf(text, "LAT %" PRIu64 " %s", payload, name);
	case SPE_CONTEXT_EL1 ... SPE_CONTEXT_RESERVED:
		return strbuf_printf(text, "CONTEXT 0x%" PRIx64 " el%u", payload, packet->index + 1);
	case SPE_OTHER_OPERATION:
		return describe_other(payload, text);
	case SPE_MEMORY_OPERATION:
		return describe_memory(payload, text);
	case SPE_BRANCH_OPERATION:
		return describe_branch(payload, text);
	case SPE_EVENTS:
		return describe_events(payload, cpu, text);
	case SPE_SOURCE:
	case SPE_TIMESTAMP:
		return strbuf_printf(text, "%s %" PRId64, name, payload);
	default:
		return strbuf_puts(text, name);
	}
}

static void dump_packets(struct bytes bytes, const struct spe_cpu *cpu, struct strbuf *text)
{
	strbuf_printf(text, ".\n. ... ARM SPE data: size %#zx bytes\n", bytes.size);
	for (size_t offset = 0; offset < bytes.size;) {
		struct spe_packet packet = spe_read_packet(bytes, offset);
		while (packet.field == SPE_PADDING && packet.size < LINE_BYTES &&
		       offset + packet.size < bytes.size && !bytes.data[offset + packet.size])
			packet.size++;
		strbuf_puts(text, ".  ");
		strbuf_hex(text, offset, 8, '0');
		strbuf_puts(text, ": ");
		for (size_t i = 0; i < packet.size; i++) {
			strbuf_putc(text, ' ');
			strbuf_hex(text, bytes.data[offset++], 2, '0');
		}
		strbuf_repeat(text, ' ', 3 * (LINE_BYTES - (ptrdiff_t)packet.size) + 1);
		describe_packet(&packet, cpu, text);
		strbuf_putc(text, '\n');
	}
}

static void spe_dump(const struct trace *trace, const struct aux_queue *queue,
                     const struct aux_buffer *buffer, struct strbuf *text)
{
	if (buffer)
		dump_packets(buffer->bytes, spe_cpu(trace->state, queue->cpu), text);
	else
		dump_info(trace, text);
}

static const struct {
	const char *name;
	char letter;
} classes[CLASS_COUNT] = {
    {"l1d-miss", 'f'},      {"l1d-access", 'f'}, {"llc-miss", 'm'},     {"llc-access", 'm'},
    {"tlb-miss", 't'},      {"tlb-access", 't'}, {"branch-miss", 'b'},  {"branch", 'b'},
    {"remote-access", 'a'}, {"memory", 'M'},     {"instructions", 'i'},
};

const struct spe_cpu *spe_cpu(const struct spe *spe, int32_t number)
{
	vec_each (cpu, &spe->cpus)
		if (cpu->number == (uint64_t)number)
			return cpu;
	return &spe->any_cpu;
}

static void read_cpus(struct spe *spe, struct cursor *info, uint64_t count)
{
	size_t stride = count ? cursor_left(info) / 8 / count * 8 : 0;
	if (stride < (size_t)8 * SPE_INFO_CPU_WORDS) {
		info->overrun |= count != 0;
		return;
	}
	for (; count; count--) {
		struct cursor words = cursor_over(cursor_bytes(info, stride), info->swap);
		struct spe_cpu *cpu = vec_add(&spe->cpus);
		cursor_u64(&words);
		cpu->number = cursor_u64(&words);
		cursor_u64(&words);
		cpu->midr = cursor_u64(&words);
		cursor_take_array(&words, 2, 8); /* its PMU type and shortest interval */
		cpu->known_events = cursor_u64(&words);
	}
	spe->any_cpu = spe->cpus.items[0];
	vec_each (cpu, &spe->cpus)
		if (spe_cpu_model(cpu) != spe_cpu_model(spe->cpus.items))
			spe->any_cpu = (struct spe_cpu){0};
}

static struct error *read_info(const struct trace *trace, struct spe *spe, uint32_t *pmu_type)
{
	struct cursor info = cursor_over(trace->aux.info, trace->recording->swap);
	if (cursor_left(&info) == (size_t)8 * SPE_OLD_INFO_WORDS) {
		const char *cpu_id = recording_feature_string(trace->recording, FEATURE_CPUID);
		spe->any_cpu.midr = cpu_id ? strtoull(cpu_id, NULL, 16) : 0;
		*pmu_type = cursor_u64(&info);
		return NULL;
	}
	cursor_u64(&info);
	uint64_t header_words = cursor_u64(&info);
	*pmu_type = cursor_u64(&info);
	uint64_t cpu_count = cursor_u64(&info);
	cursor_take_array(&info, header_words - SPE_INFO_HEADER_WORDS, 8);
	read_cpus(spe, &info, cpu_count);
	return !info.overrun ? NULL
	                     : recording_error(trace->recording, trace->aux.info_position,
	                                       "the Arm SPE metadata is too short for what it lists");
}

static struct error *settle_options(struct itrace_options *options)
{
	if (options->unit == PERIOD_TICKS || options->unit == PERIOD_NANOSECONDS)
		return error_new("--itrace: Arm SPE has no periods in time, since the hardware did the "
		                 "sampling; i10i keeps every tenth record");
	options->period = options->period_given ? MAX(options->period, 1) : 1;
	if (options->is_default)
		options->letters &= ~ITRACE_LETTER('e');
	if (options->purpose == ITRACE_FOR_SCRIPT && !options->given)
		options->letters |= ITRACE_LETTER('i');
	return NULL;
}

static void add_events(struct trace *trace, struct spe *spe, uint32_t pmu_type)
{
	const struct itrace_options *options = &trace->options;
	const struct event *recorded = trace_recorded_event(trace, pmu_type);
	uint64_t fields = recorded ? recorded->attr.sample_type : 0;
	fields &= SAMPLE_TRAILER_FIELDS | SAMPLE_PHYS_ADDR;
	fields |= SAMPLE_IP | SAMPLE_TID | SAMPLE_PERIOD | SAMPLE_ADDR | SAMPLE_DATA_SRC |
	          SAMPLE_WEIGHT | (spe->has_times ? SAMPLE_TIME : 0);
	for (enum spe_class class = 0; class < CLASS_COUNT; class ++) {
		/* Programs read what script prints, and expect a mispredicted branch once. */
		if (!itrace_has(options, classes[class].letter) ||
		    (class == CLASS_BRANCH_MISS && options->purpose == ITRACE_FOR_SCRIPT))
			continue;
		struct event_attr attr = {.type = EVENT_HARDWARE,
		                          .config = class == CLASS_INSTRUCTION ? HARDWARE_INSTRUCTIONS : 0,
		                          .sample_type = fields,
		                          .sample_period = options->period};
		if (itrace_has(options, 'l') && class >= CLASS_BRANCH_MISS) {
			attr.sample_type |= SAMPLE_BRANCH_STACK;
			attr.branch_sample_type = BRANCH_SAMPLE_HW_INDEX;
		}
		spe->classes |= BIT(class);
		spe->events[class] = trace_add_event(trace, pmu_type, classes[class].name, attr);
	}
}

static struct error *spe_open(struct trace *trace)
{
	struct spe *spe = trace->state = NEW(struct spe);
	uint32_t pmu_type;
	TRY(read_info(trace, spe, &pmu_type));
	TRY(settle_options(&trace->options));
	spe->has_times = recording_samples(trace->recording, SAMPLE_TIME);
	add_events(trace, spe, pmu_type);
	return NULL;
}

static void spe_close(void *state)
{
	struct spe *spe = state;
	vec_free(&spe->cpus);
	free(spe);
}

/*
 * Bytes of a payload can pass for the start of a record, but hardly for two records in a row, so a
 * cut is made after those.
 */
static size_t cut_after(struct bytes buffer, size_t offset)
{
	struct spe_record first, second;
	for (; (offset = spe_find_record(buffer, offset)) < buffer.size; offset++)
		if (spe_read_record(buffer, offset, &first) == SPE_READ &&
		    spe_read_record(buffer, first.end, &second) == SPE_READ)
			return second.end;
	return buffer.size;
}

/*
 * How many bytes at the start of a snapshot the one before it holds too. Their offsets may have
 * wrapped with the ring, whose size is some power of two, so the bytes decide among the candidates.
 */
static size_t overlap_of(const struct aux_buffer *earlier, const struct aux_buffer *later)
{
	struct bytes old = earlier->bytes, new = later->bytes;
	uint64_t distance = earlier->offset + old.size - later->offset;
	for (uint64_t mask = UINT64_MAX; mask >= SMALLEST_RING - 1; mask >>= 1) {
		uint64_t overlap = distance & mask;
		if (overlap <= PADDING_LIMIT || overlap > MIN(old.size, new.size + PADDING_LIMIT))
			continue;
		const uint8_t *tail = old.data + old.size - overlap;
		size_t same = overlap - PADDING_LIMIT;
		if (memcmp(tail, new.data, same) != 0)
			continue;
		while (same < MIN(overlap, new.size) && tail[same] == new.data[same])
			same++;
		file_release_pages((struct bytes){tail, same});
		file_release_pages((struct bytes){new.data, same});
		return same;
	}
	return 0;
}

static struct error *spe_plan(struct trace_pass *pass)
{
	const struct aux_data *aux = &pass->trace->aux;
	for (uint32_t number = 0; number < aux->queues.count; number++) {
		const struct aux_queue *queue = &aux->queues.items[number];
		for (size_t buffer = 0; buffer < queue->buffers.count; buffer++) {
			struct bytes bytes = queue->buffers.items[buffer].bytes;
			const struct aux_buffer *own = &queue->buffers.items[buffer];
			size_t repeated = buffer ? overlap_of(own - 1, own) : 0;
			for (size_t start = repeated, end; start < bytes.size; start = end) {
				end = cut_after(bytes, start + PIECE_SIZE);
				vec_push(&pass->pieces, (struct trace_piece){.queue = number,
				                                             .buffer = buffer,
				                                             .start = start,
				                                             .size = end - start});
				if (end - start >= PIECE_SIZE)
					file_release_pages((struct bytes){bytes.data + start, end - start});
			}
		}
	}
	return pass->trace->options.period > 1 ? trace_pass_measure(pass) : NULL;
}

const struct trace_decoder spe_decoder = {
    .name = "Arm SPE",
    .types = {AUXTRACE_ARM_SPE},
    .letters = "ibfmtaMle",
    .open = spe_open,
    .close = spe_close,
    .plan = spe_plan,
    .begin = spe_begin,
    .step = spe_step,
    .finish = spe_finish,
    .dump = spe_dump,
};

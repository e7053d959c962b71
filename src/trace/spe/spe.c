/* Arm SPE: its metadata, its events, and cutting its buffers into pieces. */
#include "trace/spe/spe.h"

enum {
	AUXTRACE_ARM_SPE = 4,
	PIECE_SIZE = 512 << 10,
	SMALLEST_RING = 4096,
	PADDING_LIMIT = 7, /* that the recorder adds to a buffer */
};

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

#include "commands/inspect/dump.h"

#include "base/text.h"
#include "commands/inspect/attr_text.h"
#include "commands/inspect/header.h"
#include "commands/inspect/ibs_text.h"
#include "commands/inspect/inspect.h"
#include "commands/inspect/record_text.h"
#include "perfdata/features.h"
#include "perfdata/names.h"
#include "perfdata/records.h"
#include "timeline/task_name.h"

#include <inttypes.h>

struct dump_worker {
	const struct session *session;
	struct stack_walker *walker;
	struct sample_reader reader;
	struct timeline_reader timeline;
};

struct dump {
	const struct session *session;
	struct stack_plan *stacks;
	VEC(struct dump_worker) workers;
	bool for_script, has_cpus, has_times, has_trailers;
};

static void add_entry(size_t index, uint64_t value, const char *after, struct strbuf *text)
{
	strbuf_puts(text, "..... ");
	strbuf_decimal(text, index, 2, ' ');
	strbuf_puts(text, ": ");
	strbuf_hex(text, value, 16, '0');
	strbuf_puts(text, after);
}

static const char *chain_remark(uint64_t entry)
{
	static const struct {
		uint64_t marker;
		const char *remark;
	} contexts[] = {
	    {CONTEXT_HYPERVISOR, " (PERF_CONTEXT_HV)\n"},
	    {CONTEXT_KERNEL, " (PERF_CONTEXT_KERNEL)\n"},
	    {CONTEXT_USER, " (PERF_CONTEXT_USER)\n"},
	    {CONTEXT_USER_DEFERRED, " (PERF_CONTEXT_USER_DEFERRED)\n"},
	    {CONTEXT_GUEST, " (PERF_CONTEXT_GUEST)\n"},
	    {CONTEXT_GUEST_KERNEL, " (PERF_CONTEXT_GUEST_KERNEL)\n"},
	    {CONTEXT_GUEST_USER, " (PERF_CONTEXT_GUEST_USER)\n"},
	};
	for (size_t i = 0; entry >= CONTEXT_LOWEST && i < ARRAY_COUNT(contexts); i++)
		if (entry == contexts[i].marker)
			return contexts[i].remark;
	return "\n";
}

static void dump_recorded_chain(const unaligned_u64 *chain, size_t count, struct strbuf *text)
{
	strbuf_printf(text, "... FP chain: nr:%zu\n", count);
	for (size_t i = 0; i < count; i++)
		add_entry(i, chain[i], chain_remark(chain[i]), text);
	if (count > 1 && chain[count - 2] == CONTEXT_USER_DEFERRED)
		strbuf_puts(text, "...... (deferred)\n");
}

/* The newest call's target, then the address of each call. */
static void add_calls(const struct sample *sample, size_t first_index, struct strbuf *text)
{
	if (sample->branch_count)
		add_entry(first_index, sample->branches[0].to, "\n", text);
	for (size_t i = 0; i < sample->branch_count; i++)
		add_entry(first_index + 1 + i, sample->branches[i].from, "\n", text);
}

static void add_lbr_chain(const struct sample *sample, struct strbuf *text)
{
	size_t kept = 0;
	bool reaches_user = false;
	while (kept < sample->chain_count && !reaches_user)
		reaches_user = sample->chain[kept++] == CONTEXT_USER;
	size_t calls = reaches_user && sample->branch_count ? (size_t)sample->branch_count + 1 : 0;
	strbuf_printf(text, "... LBR call chain: nr:%zu\n", kept + calls);
	for (size_t i = 0; i < kept; i++)
		add_entry(i, sample->chain[i], "\n", text);
	if (calls)
		add_calls(sample, kept, text);
	strbuf_printf(text, "... branch callstack: nr:%zu\n", (size_t)sample->branch_count + 1);
	add_calls(sample, 0, text);
}

static void add_walked_chain(struct dump_worker *worker, const char *source, struct strbuf *text)
{
	const struct sample *sample = &worker->reader.sample;
	const struct task_state *task =
	    timeline_task(&worker->timeline, sample->pid, sample->tid, sample_moment(sample));
	struct stack stack = stack_walk(worker->walker, &worker->timeline, task, sample);
	strbuf_printf(text, "... %s chain: nr:%zu\n", source, stack.count);
	for (size_t i = 0; i < stack.count; i++)
		add_entry(i, stack.frames[i].address, "\n", text);
}

/* A sample shows the chain of the chosen stack source alone. */
static void add_chain(const struct dump *dump, struct dump_worker *worker,
                      const struct event *event, struct strbuf *text)
{
	const struct sample *sample = &worker->reader.sample;
	enum stack_source source = stack_plan_source(dump->stacks, sample->event);
	if (source == STACK_LBR)
		add_lbr_chain(sample, text);
	else if (source == STACK_DWARF || source == STACK_BRANCH)
		add_walked_chain(worker, source == STACK_DWARF ? "DWARF" : "branch history", text);
	else if (event_samples(event, SAMPLE_CALLCHAIN))
		dump_recorded_chain(sample->chain, sample->chain_count, text);
}

static void add_branches(const struct recording *recording, const struct sample *sample,
                         struct strbuf *text)
{
	strbuf_printf(text, "... branch stack: nr:%u\n", sample->branch_count);
	for (size_t i = 0; i < sample->branch_count; i++) {
		uint64_t flags = sample->branches[i].flags;
		add_entry(i, sample->branches[i].from, " -> ", text);
		strbuf_printf(
		    text, "%016" PRIx64 " %" PRIu64 " cycles %c%c%c%c %" PRIx64 " %s %s\n",
		    sample->branches[i].to, BRANCH_CYCLES(flags),
		    flags & BRANCH_FLAG_MISPREDICTED ? 'M' : ' ', flags & BRANCH_FLAG_PREDICTED ? 'P' : ' ',
		    flags & BRANCH_FLAG_ABORT ? 'A' : ' ', flags & BRANCH_FLAG_IN_TRANSACTION ? 'T' : ' ',
		    flags >> 34, branch_type_name(flags, recording->arch),
		    branch_speculation_name(flags) ?: "");
	}
	if (!sample->branch_counters)
		return;
	const char *width = recording_pmu_capability(recording, "branch_counter_width") ?: "0";
	const char *count = recording_pmu_capability(recording, "branch_counter_nr") ?: "0";
	strbuf_printf(text,
	              "... branch stack counters: nr:%u (counter width: %lu max counter nr:%lu)\n",
	              sample->branch_count, strtoul(width, NULL, 10), strtoul(count, NULL, 10));
	for (size_t i = 0; i < sample->branch_count; i++)
		add_entry(i, sample->branch_counters[i], "\n", text);
}

static void add_registers(const struct recording *recording, const char *kind,
                          const struct sample_registers *registers, struct strbuf *text)
{
	if (!registers->values)
		return;
	strbuf_printf(text, "... %s regs: mask 0x%" PRIx64 " ABI %s\n", kind, registers->mask,
	              registers->abi == REGISTERS_32   ? "32-bit"
	              : registers->abi == REGISTERS_64 ? "64-bit"
	                                               : "unknown");
	const unaligned_u64 *value = registers->values;
	for (uint64_t rest = registers->mask; rest; rest &= rest - 1)
		strbuf_printf(text, ".... %-5s 0x%016" PRIx64 "\n",
		              register_text(recording, __builtin_ctzll(rest)), *value++);
}

static void add_page_size(const char *kind, uint64_t size, struct strbuf *text)
{
	strbuf_printf(text, " .. %s page size: ", kind);
	strbuf_page_size(text, size);
	strbuf_putc(text, '\n');
}

static void add_memory_fields(const struct event *event, const struct sample *sample,
                              struct strbuf *text)
{
	if (event_samples(event, SAMPLE_WEIGHT_STRUCT))
		strbuf_printf(text, "... weight: %" PRIu64 ",0x%x,0x%x\n", sample->weight, sample->weight2,
		              sample->weight3);
	else if (event_samples(event, SAMPLE_WEIGHT))
		strbuf_printf(text, "... weight: %" PRIu64 "\n", sample->weight);
	if (event_samples(event, SAMPLE_DATA_SRC))
		strbuf_printf(text, " . data_src: 0x%" PRIx64 "\n", sample->data_source);
	if (event_samples(event, SAMPLE_PHYS_ADDR))
		strbuf_printf(text, " .. phys_addr: 0x%" PRIx64 "\n", sample->physical_address);
	if (event_samples(event, SAMPLE_DATA_PAGE_SIZE))
		add_page_size("data", sample->data_page_size, text);
	if (event_samples(event, SAMPLE_CODE_PAGE_SIZE))
		add_page_size("code", sample->code_page_size, text);
	if (event_samples(event, SAMPLE_TRANSACTION))
		strbuf_printf(text, "... transaction: %" PRIx64 "\n", sample->transaction);
}

static void add_counters(uint64_t format, const struct sample *sample, struct strbuf *text)
{
	strbuf_puts(text, "... sample_read:\n");
	if (format & READ_TIME_ENABLED)
		strbuf_printf(text, "...... time enabled %016" PRIx64 "\n", sample->time_enabled);
	if (format & READ_TIME_RUNNING)
		strbuf_printf(text, "...... time running %016" PRIx64 "\n", sample->time_running);
	if (format & READ_GROUP)
		strbuf_printf(text, ".... group nr %u\n", sample->counter_count);
	for (uint32_t i = 0; i < sample->counter_count; i++) {
		const struct counter_value *counter = &sample->counters[i];
		strbuf_printf(text, "..... id %016" PRIx64 ", value %016" PRIx64, counter->id,
		              counter->value);
		if (format & READ_LOST)
			strbuf_printf(text, ", lost %" PRIu64, counter->lost);
		strbuf_putc(text, '\n');
	}
}

static void dump_sample(const struct dump *dump, struct dump_worker *worker,
                        const struct record *record, struct strbuf *text)
{
	const struct recording *recording = &worker->session->recording;
	const struct sample *sample = &worker->reader.sample;
	const struct event *event = session_event(worker->session, sample->event);
	strbuf_printf(text, "(IP, 0x%x): %d/%d: %#" PRIx64 " period: %" PRIu64 " addr: %#" PRIx64 "\n",
	              record->misc, sample->pid, sample->tid, sample->ip, sample->period, sample->addr);
	add_chain(dump, worker, event, text);
	if (event_samples(event, SAMPLE_BRANCH_STACK) &&
	    !(event->attr.branch_sample_type & BRANCH_SAMPLE_CALL_STACK))
		add_branches(recording, sample, text);
	add_registers(recording, "user", &sample->user_registers, text);
	add_registers(recording, "intr", &sample->interrupt_registers, text);
	if (event_samples(event, SAMPLE_STACK_USER)) {
		/* The offset is that of the size word, counted from the record's header. */
		const uint8_t *stack = sample->user_stack.data;
		strbuf_printf(text, "... ustack: size %zu, offset 0x%tx\n", sample->user_stack.size,
		              stack ? stack - record->body.data : 0);
	}
	add_memory_fields(event, sample, text);
	if (event_samples(event, SAMPLE_READ))
		add_counters(event->attr.read_format, sample, text);
}

static void add_id_index(struct cursor *body, struct strbuf *text)
{
	enum {
		ENTRY_SIZE = 32,
		GUEST_ENTRY_SIZE = 16
	};
	uint64_t count = cursor_u64(body);
	strbuf_printf(text, " nr: %" PRIu64 "\n", count);
	struct cursor entries = *body;
	if (!cursor_take_array(body, count, ENTRY_SIZE))
		return;
	bool has_guests = cursor_left(body) >= count * GUEST_ENTRY_SIZE;
	for (; count; count--) {
		uint64_t id = cursor_u64(&entries), index = cursor_u64(&entries);
		int64_t cpu = (int64_t)cursor_u64(&entries), tid = (int64_t)cursor_u64(&entries);
		strbuf_printf(text,
		              " ... id: %" PRIu64 "  idx: %" PRIu64 "  cpu: %" PRId64 "  tid: %" PRId64, id,
		              index, cpu, tid);
		if (has_guests) {
			strbuf_printf(text, "  machine_pid: %" PRId64, (int64_t)cursor_u64(body));
			strbuf_printf(text, "  vcpu: %" PRIu64, cursor_u64(body));
		}
		strbuf_putc(text, '\n');
	}
}

static void add_threads(struct cursor *body, struct strbuf *text)
{
	uint64_t count = cursor_u64(body);
	strbuf_printf(text, " nr: %" PRIu64 " thread%s: ", count, count > 1 ? "s" : "");
	for (uint64_t i = 0; i < count && !body->overrun; i++) {
		strbuf_printf(text, "%s%d", i ? ", " : "", (int)cursor_u64(body));
		cursor_take(body, 16); /* its name */
	}
	strbuf_putc(text, '\n');
}

enum {
	CPUS_LISTED,
	CPUS_MASKED,
	CPUS_RANGE,
	ANY_CPU = UINT16_MAX,
	CPU_WORDS = (ANY_CPU + 1) / 64,
};

static void read_cpu_mask(struct cursor *body, uint64_t *words)
{
	unsigned count = cursor_u16(body), size = cursor_u16(body);
	if (size == 8)
		cursor_u32(body); /* padding */
	for (unsigned i = 0; i < count && i < CPU_WORDS; i++) {
		if (size == 8)
			words[i] = cursor_u64(body);
		else
			words[i / 2] |= (uint64_t)cursor_u32(body) << i % 2 * 32;
	}
}

static void add_cpus(struct cursor *body, struct strbuf *text)
{
	uint64_t words[CPU_WORDS] = {0};
	unsigned kind = cursor_u16(body);
	bool any = false;
	if (kind == CPUS_LISTED) {
		for (unsigned left = cursor_u16(body); left; left--) {
			unsigned cpu = cursor_u16(body);
			any |= cpu == ANY_CPU;
			words[cpu / 64] |= cpu == ANY_CPU ? 0 : BIT(cpu % 64);
		}
	} else if (kind == CPUS_MASKED) {
		read_cpu_mask(body, words);
	} else if (kind == CPUS_RANGE) {
		any = cursor_u16(body);
		for (unsigned cpu = cursor_u16(body), last = cursor_u16(body); cpu <= last; cpu++)
			words[cpu / 64] |= BIT(cpu % 64);
	}
	size_t start = text->size;
	bit_list_text(words, CPU_WORDS, text);
	if (any)
		strbuf_puts(text, text->size > start ? ",-1" : "-1");
	strbuf_putc(text, '\n');
}

static void add_event_update(struct cursor *body, struct strbuf *text)
{
	enum {
		UNIT,
		SCALE,
		NAME,
		CPUS
	};
	uint64_t kind = cursor_u64(body);
	strbuf_printf(text, "\n... id:    %" PRIu64 "\n... ", cursor_u64(body));
	if (kind == UNIT || kind == NAME) {
		strbuf_puts(text, kind == UNIT ? "unit:  " : "name:  ");
		strbuf_puts_visible(text, cursor_string(body));
		strbuf_putc(text, '\n');
	} else if (kind == SCALE) {
		union {
			uint64_t bits;
			double value;
		} scale = {cursor_u64(body)};
		strbuf_printf(text, "scale: %f\n", scale.value);
	} else if (kind == CPUS) {
		add_cpus(body, text);
	} else {
		strbuf_puts(text, "unknown type\n");
	}
}

static void add_time_conversion(struct cursor *body, struct strbuf *text)
{
	strbuf_printf(text, "\n... Time Shift      %" PRIu64, cursor_u64(body));
	strbuf_printf(text, "\n... Time Multiplier %" PRIu64, cursor_u64(body));
	strbuf_printf(text, "\n... Time Zero       %" PRIu64 "\n", cursor_u64(body));
	if (!cursor_left(body))
		return;
	strbuf_printf(text, "... Time Cycles     %" PRIu64, cursor_u64(body));
	strbuf_printf(text, "\n... Time Mask       %#" PRIx64, cursor_u64(body));
	strbuf_printf(text, "\n... Cap Time Zero   %u", cursor_u8(body));
	strbuf_printf(text, "\n... Cap Time Short  %u\n", cursor_u8(body));
}

static void add_trace_buffer(struct cursor *body, struct strbuf *text)
{
	uint64_t size = cursor_u64(body), offset = cursor_u64(body), reference = cursor_u64(body);
	uint32_t index = cursor_u32(body), tid = cursor_u32(body), cpu = cursor_u32(body);
	strbuf_printf(text,
	              " size: %#" PRIx64 "  offset: %#" PRIx64 "  ref: %#" PRIx64
	              "  idx: %u  tid: %d  cpu: %d\n",
	              size, offset, reference, index, (int)tid, (int)cpu);
}

static void add_attr(const struct recording *recording, const struct record *record,
                     struct strbuf *text)
{
	struct cursor head = cursor_over(record->body, recording->swap);
	cursor_u32(&head);
	struct bytes bytes = {record->body.data, cursor_u32(&head)};
	bytes.size = MIN(bytes.size, record->body.size);
	struct event_attr attr = attr_decode(bytes, recording->swap);
	strbuf_puts(text, ", ");
	attr_text(recording, &attr, NULL, " = ", text);
}

static void add_feature(const struct session *session, struct cursor *body, struct strbuf *text)
{
	uint64_t feature = cursor_u64(body);
	if (!cursor_left(body) || !feature_name(feature))
		return;
	strbuf_puts(text, ", ");
	if (feature_is_listed(feature))
		feature_text(&session->recording, feature, cursor_bytes(body, cursor_left(body)),
		             session->runtime, text);
	else
		strbuf_printf(text, "# %s", feature_name(feature));
}

/* Returns whether perf's dump calls the record handled. */
static bool add_content(const struct dump *dump, struct dump_worker *worker,
                        const struct record *record, struct cursor *body, struct strbuf *text)
{
	switch (record->type) {
	case RECORD_ATTR:
		add_attr(&worker->session->recording, record, text);
		return true;
	case RECORD_FEATURE:
		add_feature(worker->session, body, text);
		return true;
	case RECORD_EVENT_TYPE:
	case RECORD_TRACING_DATA:
	case RECORD_BUILD_ID:
		return true;
	case RECORD_FINISHED_ROUND:
		strbuf_putc(text, '\n');
		return true;
	case RECORD_ID_INDEX:
		add_id_index(body, text);
		return true;
	case RECORD_AUXTRACE_INFO:
		strbuf_printf(text, " type: %u\n", cursor_u32(body));
		return true;
	case RECORD_AUXTRACE:
		add_trace_buffer(body, text);
		return true;
	case RECORD_EVENT_UPDATE:
		add_event_update(body, text);
		return true;
	case RECORD_THREAD_MAP:
		add_threads(body, text);
		return dump->for_script;
	case RECORD_CPU_MAP:
		strbuf_puts(text, ": ");
		add_cpus(body, text);
		return dump->for_script;
	case RECORD_TIME_CONV:
		add_time_conversion(body, text);
		return false;
	case RECORD_BPF_METADATA:
		runtime_say_error(worker->session->runtime, SEVERITY_DAMAGE,
		                  record_text(worker->session, &worker->timeline, record, text));
		return false;
	default:
		return false;
	}
}

/* Appends a record that perf wrote itself; false if it is too short. */
static bool dump_tool_record(const struct dump *dump, struct dump_worker *worker,
                             const struct record *record, struct strbuf *text)
{
	struct cursor body = cursor_over(record->body, worker->session->recording.swap);
	if (!add_content(dump, worker, record, &body, text))
		strbuf_puts(text, ": unhandled!\n");
	if (worker->session->trace)
		trace_dump(worker->session->trace, record, text);
	return !body.overrun;
}

struct dump *dump_new(const struct session *session, const struct stack_options *stack,
                      bool for_script)
{
	const struct recording *recording = &session->recording;
	struct dump *dump = NEW(struct dump);
	dump->session = session;
	dump->for_script = for_script;
	dump->has_cpus = recording_samples(recording, SAMPLE_CPU);
	dump->has_times = recording_samples(recording, SAMPLE_TIME);
	dump->has_trailers = attr_has(&recording->events.items[0].attr, ATTR_SAMPLE_ID_ALL);
	dump->stacks = stack_plan_new(recording, session->images, stack, session->runtime);
	vec_resize(&dump->workers, session->runtime->threads);
	vec_each (worker, &dump->workers) {
		worker->session = session;
		worker->walker = stack_walker_new(dump->stacks);
		sample_reader_init(&worker->reader, recording);
		timeline_reader_init(&worker->timeline, session->timeline);
	}
	return dump;
}

void dump_free(struct dump *dump)
{
	if (!dump)
		return;
	vec_each (worker, &dump->workers) {
		stack_walker_free(worker->walker);
		sample_reader_free(&worker->reader);
	}
	stack_plan_free(dump->stacks);
	vec_free(&dump->workers);
	free(dump);
}

struct order_options dump_order(bool unsorted)
{
	struct order_options order = {.by_arrival = unsorted, .unknown_records = true};
	memset(order.records, true, sizeof order.records);
	return order;
}

/* Where a record is: in its file, after a pipe's header, or among the decompressed records. */
static uint64_t offset_of(const struct recording *recording, uint64_t position, const char **path)
{
	const struct segment *segment = vec_last(&recording->segments);
	while (segment->position > position)
		segment--;
	*path = recording->is_pipe ? "pipe" : segment->path;
	uint64_t offset = segment->file_offset + (position - segment->position);
	return recording->is_pipe && !segment->decompressed ? offset - PIPE_HEADER_SIZE : offset;
}

static void add_bytes(struct bytes bytes, struct strbuf *text)
{
	enum {
		ROW = 16
	};
	strbuf_printf(text, ".\n. ... raw event: size %zu bytes\n", bytes.size);
	for (size_t at = 0; at < bytes.size; at += ROW) {
		strbuf_puts(text, ".  ");
		strbuf_hex(text, at, 4, '0');
		strbuf_puts(text, ": ");
		strbuf_hex_row(text, bytes.data + at, MIN(ROW, bytes.size - at), ROW);
	}
	strbuf_putc(text, '\n');
}

/* `sample` is NULL unless the record is one that could be read. */
static void add_heading(const struct dump *dump, const struct record *record,
                        const struct sample *sample, int32_t cpu, uint64_t time,
                        struct strbuf *text)
{
	const struct recording *recording = &dump->session->recording;
	struct bytes whole = {record->body.data - RECORD_HEADER_SIZE,
	                      record->body.size + RECORD_HEADER_SIZE};
	const char *path;
	uint64_t offset = offset_of(recording, record->position, &path);
	strbuf_printf(text, "\n%#" PRIx64 "@%s [%#zx]: event: %u\n", offset, path, whole.size,
	              record->type);
	add_bytes(whole, text);
	if (sample)
		ibs_text(recording, session_event(dump->session, sample->event), sample->raw, text);
	/* Before a pipe's first event, nothing says what records end with. */
	bool is_first = recording->is_pipe && record->position == PIPE_HEADER_SIZE;
	if (record->type != RECORD_SAMPLE && (!dump->has_trailers || is_first)) {
		strbuf_puts(text, "-1 -1 ");
	} else {
		if (dump->has_cpus)
			strbuf_printf(text, "%u ", (uint32_t)cpu);
		if (dump->has_times)
			strbuf_printf(text, "%" PRIu64 " ", time);
	}
	strbuf_printf(text, "%#" PRIx64 " [%#zx]: PERF_RECORD_%s", offset, whole.size,
	              record_type_name(record->type) ?: "UNKNOWN");
}

static void add_counter_reading(const struct event *event, struct cursor *fields,
                                struct strbuf *text)
{
	static const struct {
		uint64_t format;
		const char *label;
	} parts[] = {{READ_TIME_ENABLED, "time enabled"},
	             {READ_TIME_RUNNING, "time running"},
	             {READ_ID, "id"},
	             {READ_LOST, "lost"}};
	int32_t pid = (int32_t)cursor_u32(fields), tid = (int32_t)cursor_u32(fields);
	strbuf_printf(text, ": %d %d ", pid, tid);
	strbuf_puts_visible(text, event->name);
	strbuf_printf(text, " %" PRIu64 "\n", cursor_u64(fields));
	for (size_t i = 0; i < ARRAY_COUNT(parts); i++)
		if (event->attr.read_format & parts[i].format)
			strbuf_printf(text, "... %-12s : %" PRIu64 "\n", parts[i].label, cursor_u64(fields));
}

static void add_deferred_chain(const struct record *record, const struct record_trailer *trailer,
                               struct cursor *fields, struct strbuf *text)
{
	strbuf_printf(text, "(IP, 0x%x): %d/%d: %#" PRIx64 "\n", record->misc, trailer->pid,
	              trailer->tid, cursor_u64(fields));
	AUTO_VEC u64_vec chain = {0};
	for (uint64_t left = cursor_u64(fields); left && !fields->overrun; left--)
		vec_push(&chain, cursor_u64(fields));
	dump_recorded_chain(chain.items, chain.count, text);
}

static struct error *add_kernel_record(const struct dump *dump, struct dump_worker *worker,
                                       const struct record *record, struct strbuf *text)
{
	const struct session *session = dump->session;
	struct cursor fields;
	struct record_trailer trailer = {0};
	struct error *error = record_split(&session->recording, record, &fields, &trailer);
	add_heading(dump, record, NULL, trailer.cpu, trailer.time, text);
	TRY(error);
	switch (record->type) {
	case RECORD_LOST:
		strbuf_printf(text, ": id:%" PRIu64, cursor_u64(&fields));
		strbuf_printf(text, ": lost:%" PRIu64 "\n", cursor_u64(&fields));
		break;
	case RECORD_LOST_SAMPLES:
		strbuf_printf(text, ": id:%" PRIu64 ": lost samples :%" PRIu64 "%s\n", trailer.id,
		              cursor_u64(&fields), record->misc & MISC_LOST_SAMPLES_BPF ? " (BPF)" : "");
		break;
	case RECORD_THROTTLE:
	case RECORD_UNTHROTTLE:
		strbuf_puts(text, dump->for_script ? "" : ": unhandled!\n");
		break;
	case RECORD_READ:
		add_counter_reading(session_event(session, trailer.event == NO_ID ? 0 : trailer.event),
		                    &fields, text);
		break;
	case RECORD_CALLCHAIN_DEFERRED:
		add_deferred_chain(record, &trailer, &fields, text);
		break;
	default:
		return record_text(session, &worker->timeline, record, text);
	}
	return fields.overrun ? record_too_short(&session->recording, record) : NULL;
}

static void add_sample(const struct dump *dump, struct dump_worker *worker,
                       const struct record *record, struct strbuf *text)
{
	const struct sample *sample = &worker->reader.sample;
	worker->reader.keep_deferred = true;
	struct error *error = sample_parse(&worker->reader, record);
	worker->reader.keep_deferred = false;
	bool known = !error && sample->event != NO_ID;
	add_heading(dump, record, known ? sample : NULL, known ? sample->cpu : -1,
	            known ? sample->time : 0, text);
	if (known)
		dump_sample(dump, worker, record, text);
	else
		strbuf_puts(text, error ? ": malformed\n" : ": of an unknown event\n");
	error_free(error); /* ordering has reported it */
}

static void add_origin(struct dump_worker *worker, struct strbuf *text)
{
	const struct session *session = worker->session;
	const struct sample *sample = &worker->reader.sample;
	const struct task_state *task =
	    timeline_task(&worker->timeline, sample->pid, sample->tid, sample_moment(sample));
	strbuf_puts(text, " ... thread: ");
	strbuf_puts_visible(text, task_name(session->timeline, task->comm_known, task->tid));
	strbuf_printf(text, ":%d\n ...... dso: ", task->tid);
	const struct mapping *mapping =
	    timeline_mapping(&worker->timeline, task, sample->mode, sample->ip);
	if (mapping)
		strbuf_puts_visible(text, image_long_name(image_set_get(session->images, mapping->image)));
	else
		strbuf_puts(text, sample->mode == MODE_HYPERVISOR ? "[hypervisor]" : "<not found>");
	strbuf_putc(text, '\n');
}

struct error *dump_item(void *context, unsigned worker_number, const struct ordered_item *item,
                        struct strbuf *text)
{
	const struct dump *dump = context;
	struct dump_worker *worker = &dump->workers.items[worker_number];
	if (item->event != NO_ID) {
		TRY(order_read_sample(&worker->reader, item));
		add_origin(worker, text);
		return NULL;
	}
	const struct recording *recording = &dump->session->recording;
	struct record record = recording_record_at(recording, item->position);
	if (!record.type)
		return recording_error(recording, item->position, "the record that was here is gone");
	struct error *damage = NULL;
	if (record.type == RECORD_SAMPLE) {
		add_sample(dump, worker, &record, text);
		if (dump->session->trace)
			trace_dump(dump->session->trace, &record, text);
	} else if (record.type < RECORD_KERNEL_END) {
		damage = add_kernel_record(dump, worker, &record, text);
	} else {
		add_heading(dump, &record, NULL, 0, 0, text);
		if (!dump_tool_record(dump, worker, &record, text))
			damage = record_too_short(recording, &record);
	}
	if (damage)
		strbuf_puts(text, ": malformed\n");
	runtime_say_error(dump->session->runtime, SEVERITY_DAMAGE, damage);
	return NULL;
}

struct error *inspect_dump(const struct session *session, const struct stack_options *stack,
                           bool unsorted, struct output *output)
{
	struct dump *dump = dump_new(session, stack, false);
	struct order_options order = dump_order(unsorted);
	struct error *error = order_print(&session->recording, session->runtime, &order,
	                                  session->runtime->threads, dump_item, dump, output);
	dump_free(dump);
	return error;
}

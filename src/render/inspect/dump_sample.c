/* The fields of a sample in the raw dump. Its chain is that of the chosen stack source alone. */
#include "perfdata/features.h"
#include "perfdata/names.h"
#include "render/inspect/dump.h"
#include "render/inspect/record_text.h"

#include <inttypes.h>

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

void dump_recorded_chain(const unaligned_u64 *chain, size_t count, struct strbuf *text)
{
	strbuf_printf(text, "... FP chain: nr:%zu\n", count);
	for (size_t i = 0; i < count; i++)
		add_entry(i, chain[i], chain_remark(chain[i]), text);
	if (count > 1 && chain[count - 2] == CONTEXT_USER_DEFERRED)
		strbuf_puts(text, "...... (deferred)\n");
}

/* The newest call's target, then the place of each call. */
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

static void add_chain(struct dump_worker *worker, const struct event *event, struct strbuf *text)
{
	const struct sample *sample = &worker->reader.sample;
	enum stack_source source = stack_plan_source(worker->stacks, sample->event);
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

void dump_sample(struct dump_worker *worker, const struct record *record, struct strbuf *text)
{
	const struct recording *recording = &worker->session->recording;
	const struct sample *sample = &worker->reader.sample;
	const struct event *event = session_event(worker->session, sample->event);
	strbuf_printf(text, "(IP, 0x%x): %d/%d: %#" PRIx64 " period: %" PRIu64 " addr: %#" PRIx64 "\n",
	              record->misc, sample->pid, sample->tid, sample->ip, sample->period, sample->addr);
	add_chain(worker, event, text);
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

/* One sample's fields, in perf's order and widths. */
#include "base/text.h"
#include "commands/inspect/record_text.h"
#include "commands/script/printer.h"
#include "perfdata/data_source.h"
#include "perfdata/names.h"
#include "trace/pt/synth.h"

#include <inttypes.h>

enum {
	COMM_WIDTH = 16,
	NARROW_COMM_WIDTH = 8,
	ID_WIDTH = 7,
	MISC_WIDTH = 6,
	NUMBER_WIDTH = 16,
	DATA_SOURCE_LIMIT = 99,
	KIND_WIDTH = 21,
	SYNTH_WIDTH = 34,
	CALL_INDENT = 4,
	/* The column after the calls moves in steps, and back only when much room is unused. */
	CALL_WIDTH_STEP = 32,
	CALL_WIDTH_SLACK = 52,
	OUTCOMES = KIND_MISPREDICTED | KIND_NOT_TAKEN,
	STATES = KIND_IN_TX | KIND_INTERRUPTS_OFF | KIND_INTERRUPTS_TOGGLE,
	EDGES = KIND_TRACE_BEGIN | KIND_TRACE_END,
};

static void pad_after(struct strbuf *text, size_t start, size_t width)
{
	strbuf_repeat(text, ' ', (ptrdiff_t)width - (ptrdiff_t)(text->size - start));
}

static void add_signed(struct strbuf *text, int32_t value, int width)
{
	if (value >= 0)
		return strbuf_decimal(text, value, width, ' ');
	size_t start = text->size;
	strbuf_putc(text, '-');
	strbuf_decimal(text, llabs(value), 0, ' ');
	strbuf_align_right(text, start, width);
}

static void add_flags(struct strbuf *text, uint64_t flags, const struct arch *arch)
{
	strbuf_putc(text, '/');
	if (flags & BRANCH_FLAG_PREDICTED)
		strbuf_putc(text, 'P');
	else
		strbuf_putc(text,
		            (flags & BRANCH_FLAG_MISPREDICTED) || BRANCH_NOT_TAKEN(flags) ? 'M' : '-');
	if (BRANCH_NOT_TAKEN(flags))
		strbuf_putc(text, 'N');
	strbuf_puts(text, flags & BRANCH_FLAG_IN_TRANSACTION ? "/X" : "/-");
	strbuf_puts(text, flags & BRANCH_FLAG_ABORT ? "/A/" : "/-/");
	strbuf_decimal(text, BRANCH_CYCLES(flags), 0, ' ');
	strbuf_putc(text, '/');
	strbuf_puts(text, branch_type_name(flags, arch));
	strbuf_putc(text, '/');
	strbuf_puts(text, branch_speculation_name(flags) ?: "-");
	strbuf_putc(text, ' ');
}

/* Code that runs at the addresses that it was linked for keeps them. */
static uint64_t offset_to_show(const struct printer *printer, struct mapped_address mapped)
{
	uint64_t address;
	if (!mapped.mapping ||
	    (image_offset_to_address(mapped_image(printer, mapped), mapped_offset(mapped), &address) &&
	     address == mapped.address))
		return mapped.address;
	return mapped_offset(mapped);
}

static void print_end(struct printer *printer, uint64_t address, enum script_field form)
{
	uint64_t image_fields = printer->fields & (FIELD(DSO) | FIELD(DSOFF));
	struct mapped_address mapped = {.address = address};
	if (image_fields || form != FIELD_BRSTACK)
		mapped = map_address(printer, address);
	if (form == FIELD_BRSTACKSYM) {
		print_bare_location(printer, mapped, image_fields | FIELD(SYMOFF));
		return;
	}
	strbuf_puts(printer->text, "0x");
	strbuf_hex(printer->text, form == FIELD_BRSTACK ? address : offset_to_show(printer, mapped), 0,
	           ' ');
	print_location(printer, mapped, image_fields);
}

static void print_branches(struct printer *printer)
{
	uint64_t forms = printer->fields & (FIELD(BRSTACK) | FIELD(BRSTACKSYM) | FIELD(BRSTACKOFF));
	if (!forms)
		return;
	enum script_field form = __builtin_ctzll(forms);
	for (uint32_t i = 0; i < printer->sample->branch_count; i++) {
		struct branch_entry branch = printer->sample->branches[i];
		if (form != FIELD_BRSTACKSYM)
			strbuf_putc(printer->text, ' ');
		print_end(printer, branch.from, form);
		strbuf_putc(printer->text, '/');
		print_end(printer, branch.to, form);
		add_flags(printer->text, branch.flags, printer->script->session->recording.arch);
	}
}

/* The name of a kind of branch, or NULL if the combination has none. */
static const char *kind_name(uint32_t kind)
{
	static const struct {
		uint32_t kind;
		const char *name;
	} names[] = {
	    {0, "jmp"},
	    {KIND_CONDITIONAL, "jcc"},
	    {KIND_CALL, "call"},
	    {KIND_RETURN, "return"},
	    {KIND_CALL | KIND_SYSCALL, "syscall"},
	    {KIND_RETURN | KIND_SYSCALL, "sysret"},
	    {KIND_CALL | KIND_INTERRUPT, "int"},
	    {KIND_CALL | KIND_INTERRUPT | KIND_ASYNC, "hw int"},
	    {KIND_RETURN | KIND_INTERRUPT, "iret"},
	    {KIND_ASYNC, "async"},
	    {KIND_TX_ABORT, "tx abrt"},
	    {KIND_CALL | KIND_VM_ENTRY, "vmentry"},
	    {KIND_CALL | KIND_VM_EXIT, "vmexit"},
	};
	for (size_t i = 0; i < ARRAY_COUNT(names); i++)
		if ((kind & ~(OUTCOMES | STATES | EDGES)) == (KIND_BRANCH | names[i].kind))
			return names[i].name;
	return NULL;
}

static void add_letters(struct strbuf *text, uint32_t kind)
{
	for (; kind; kind &= kind - 1)
		strbuf_putc(text, "bcrosyiABExghDtmn"[__builtin_ctz(kind)]);
}

static void add_kind(struct strbuf *text, uint32_t kind)
{
	static const char *const outcomes[] = {"", "/miss/", "/not_taken/", "/miss,not_taken/"};
	const char *name = kind_name(kind);
	size_t start = text->size;
	if (!name && !(kind & (OUTCOMES | STATES | EDGES)))
		return add_letters(text, kind);
	if (kind & EDGES)
		strbuf_puts(text, kind & KIND_TRACE_BEGIN ? "tr strt " : "tr end  ");
	strbuf_puts(text, name ?: "");
	strbuf_puts(text, outcomes[(kind & OUTCOMES) / KIND_MISPREDICTED]);
	if (!(kind & STATES))
		return;
	ptrdiff_t used = (ptrdiff_t)(text->size - start) + __builtin_popcount(kind & STATES) + 2;
	strbuf_repeat(text, ' ', MAX(KIND_WIDTH - used, 1));
	strbuf_putc(text, '(');
	add_letters(text, kind & STATES);
	strbuf_putc(text, ')');
}

static void print_branch_kind(struct printer *printer)
{
	struct strbuf *text = printer->text;
	strbuf_puts(text, "  ");
	size_t start = text->size;
	add_kind(text, printer->sample->branch_kind);
	strbuf_repeat(text, ' ', MAX(KIND_WIDTH - (ptrdiff_t)(text->size - start), 0) + 1);
}

static void print_binary_column(struct printer *printer)
{
	struct strbuf *text = printer->text;
	size_t width = printer->script->options->binary_width, start = text->size;
	struct image *image = mapped_image(printer, sample_address(printer));
	strbuf_putc(text, '(');
	strbuf_puts_visible(text, image ? image_long_name(image) : "[unknown]");
	if (width) {
		text->size = MIN(text->size, start + width);
		strbuf_repeat(text, ' ', (ptrdiff_t)(start + 1 + width - text->size));
	}
	strbuf_puts(text, ")\t");
}

/* The function that is entered or left. */
static void print_callee(struct printer *printer)
{
	const struct sample *sample = printer->sample;
	bool enters = sample->branch_kind & (KIND_CALL | KIND_TRACE_BEGIN);
	struct mapped_address mapped =
	    enters ? map_address(printer, sample->addr) : sample_address(printer);
	if (!mapped.address || !(enters || sample->branch_kind & (KIND_RETURN | KIND_TRACE_END)))
		return;
	strbuf_repeat(printer->text, ' ', (ptrdiff_t)sample->call_depth * CALL_INDENT);
	if (locate(printer, mapped).symbol)
		print_bare_location(printer, mapped, FIELD(SYM));
	else
		strbuf_hex(printer->text, mapped.address, NUMBER_WIDTH, ' ');
}

static void print_call_indent(struct printer *printer)
{
	if ((printer->fields & (FIELD(DSO) | FIELD(IP) | FIELD(ADDR))) == FIELD(DSO))
		print_binary_column(printer);
	size_t start = printer->text->size, *width = &printer->history->call_width;
	print_callee(printer);
	size_t size = printer->text->size - start;
	if (size > *width || (size && size + CALL_WIDTH_SLACK < *width))
		*width = align_up(size + CALL_INDENT, CALL_WIDTH_STEP);
	strbuf_repeat(printer->text, ' ', (ptrdiff_t)(*width - size));
}

static void print_ipc(struct printer *printer)
{
	uint64_t instructions = printer->sample->instruction_count;
	uint64_t cycles = printer->sample->cycle_count;
	if (instructions && cycles)
		strbuf_printf(
		    printer->text, " \t IPC: %" PRIu64 ".%02" PRIu64 " (%" PRIu64 "/%" PRIu64 ") ",
		    instructions / cycles, instructions * 100 / cycles % 100, instructions, cycles);
}

static void add_ptwrite(struct strbuf *text, struct synth_value value)
{
	strbuf_printf(text, " IP: %u payload: %#" PRIx64 " ", value.has_exact_position, value.payload);
	size_t start = text->size;
	uint64_t rest = value.payload;
	for (; (uint8_t)rest >= ' ' && (uint8_t)rest <= '~'; rest >>= 8)
		strbuf_putc(text, (char)rest);
	if (rest)
		text->size = start;
	strbuf_putc(text, ' ');
}

static void add_frequency(struct strbuf *text, struct synth_value value)
{
	unsigned ratio = value.payload;
	strbuf_printf(text, " cbr: %2u freq: %4u MHz ", ratio, (value.khz + 500) / 1000);
	if (value.nominal_ratio)
		strbuf_printf(text, "(%3u%%) ", (1000 * ratio / value.nominal_ratio + 5) / 10);
}

static void add_synth(struct strbuf *text, enum synth_kind kind, struct synth_value value)
{
	uint32_t low = value.payload;
	switch (kind) {
	case SYNTH_PTWRITE:
		return add_ptwrite(text, value);
	case SYNTH_MWAIT:
		return strbuf_printf(text, " hints: %#x extensions: %#" PRIx64 " ", low & 0xff,
		                     bit_field(value.payload, 32, 2));
	case SYNTH_PWRE:
		return strbuf_printf(text, " hw: %u cstate: %u sub-cstate: %u ", low >> 7 & 1,
		                     low >> 12 & 15, low >> 8 & 15);
	case SYNTH_EXSTOP:
		return strbuf_printf(text, " IP: %u ", value.has_exact_position);
	case SYNTH_PWRX:
		return strbuf_printf(text, " deepest cstate: %u last cstate: %u wake reason: %#x ",
		                     low & 15, low >> 4 & 15, low >> 8 & 15);
	case SYNTH_CBR:
		return add_frequency(text, value);
	default:
		return strbuf_printf(text, " psb offs: %#" PRIx64, value.payload);
	}
}

static void print_synth(struct printer *printer)
{
	const struct event *event = session_event(printer->script->session, printer->sample->event);
	if (event->attr.type != EVENT_SYNTH || !event->synthesized)
		return;
	struct strbuf *text = printer->text;
	struct synth_value value;
	memcpy(&value, printer->sample->raw.data, sizeof value);
	size_t start = text->size;
	add_synth(text, event->attr.config, value);
	pad_after(text, start, SYNTH_WIDTH);
}

void print_gap(struct printer *printer, const struct trace_gap *gap)
{
	struct strbuf *text = printer->text;
	if (gap->time && !ranges_allow(&printer->script->selection.times, gap->time))
		return;
	strbuf_puts(text, " instruction trace error type 1 time ");
	if (gap->time)
		strbuf_seconds(text, gap->time, 0, true);
	else
		strbuf_putc(text, '0');
	strbuf_printf(text, " cpu %d pid %d tid %d ip %#" PRIx64 " code %d: %s\n", gap->cpu, gap->pid,
	              gap->tid, gap->ip, gap->code, gap->text);
}

static void print_comm(struct printer *printer)
{
	const struct script *script = printer->script;
	struct strbuf *text = printer->text;
	size_t start = text->size;
	if (printer->task.comm_known == NO_ID) {
		strbuf_putc(text, ':');
		add_signed(text, printer->task.tid, 0);
	} else {
		const char *name = timeline_name(script->session->timeline, printer->task.comm_known);
		strbuf_add_visible(
		    text, name, script->options->narrow ? strnlen(name, NARROW_COMM_WIDTH) : strlen(name));
	}
	if (script->options->narrow)
		strbuf_align_right(text, start, NARROW_COMM_WIDTH);
	else if (!script->events[printer->sample->event].has_stack)
		strbuf_align_right(text, start, COMM_WIDTH);
	strbuf_putc(text, ' ');
}

static void print_ids(struct printer *printer)
{
	const struct sample *sample = printer->sample;
	struct strbuf *text = printer->text;
	add_signed(text, printer->fields & FIELD(PID) ? sample->pid : sample->tid, ID_WIDTH);
	if ((printer->fields & FIELD(PID)) && (printer->fields & FIELD(TID))) {
		strbuf_putc(text, '/');
		size_t start = text->size;
		add_signed(text, sample->tid, 0);
		pad_after(text, start, ID_WIDTH);
	}
	strbuf_putc(text, ' ');
}

static void print_cpu(struct printer *printer)
{
	struct strbuf *text = printer->text;
	int32_t cpu = printer->sample->cpu;
	if (printer->script->options->narrow) {
		add_signed(text, cpu, 3);
		strbuf_putc(text, ' ');
		return;
	}
	strbuf_puts(text, cpu < 0 ? "[-" : "[");
	strbuf_decimal(text, llabs(cpu), cpu < 0 ? 2 : 3, '0');
	strbuf_puts(text, "] ");
}

static void print_misc(struct printer *printer, uint32_t type)
{
	static const char *const modes[MISC_MODE_MASK + 1] = {"", "K", "U", "H", "G", "g", "", ""};
	struct strbuf *text = printer->text;
	uint16_t misc = printer->sample->misc;
	size_t start = text->size;
	strbuf_puts(text, modes[misc & MISC_MODE_MASK]);
	if ((type == RECORD_MMAP || type == RECORD_MMAP2) && (misc & MISC_MMAP_DATA))
		strbuf_putc(text, 'M');
	if (type == RECORD_COMM && (misc & MISC_COMM_EXEC))
		strbuf_putc(text, 'E');
	if ((type == RECORD_SWITCH || type == RECORD_SWITCH_CPU_WIDE) && (misc & MISC_SWITCH_OUT))
		strbuf_puts(text, misc & MISC_SWITCH_PREEMPT ? "Sp" : "S");
	pad_after(text, start, MISC_WIDTH);
}

static void print_time(struct printer *printer)
{
	const struct script_options *options = printer->script->options;
	uint64_t time = printer->sample->time, *base = &printer->history->base_time;
	if (options->relative_time || options->delta_time) {
		time -= *base ?: time;
		if (!*base || options->delta_time)
			*base = printer->sample->time;
	}
	strbuf_seconds(printer->text, time, 5, options->nanoseconds);
	strbuf_puts(printer->text, ": ");
}

void print_line_start(struct printer *printer, uint32_t type)
{
	uint64_t fields = printer->fields;
	if (fields & FIELD(COMM))
		print_comm(printer);
	if (fields & (FIELD(PID) | FIELD(TID)))
		print_ids(printer);
	if (fields & FIELD(CPU))
		print_cpu(printer);
	if (fields & FIELD(MISC))
		print_misc(printer, type);
	if (fields & FIELD(TOD)) {
		const struct script *script = printer->script;
		strbuf_time_of_day(printer->text,
		                   printer->sample->time - script->clock.time + script->clock.time_of_day,
		                   script->options->nanoseconds);
		strbuf_putc(printer->text, ' ');
	}
	if (fields & FIELD(TIME))
		print_time(printer);
}

static void print_addr(struct printer *printer)
{
	strbuf_hex(printer->text, printer->sample->addr, NUMBER_WIDTH, ' ');
	if (printer->script->events[printer->sample->event].names_addr)
		print_location(printer, map_address(printer, printer->sample->addr),
		               printer->fields & ~FIELD(SRCLINE));
}

static void print_data_source(struct printer *printer)
{
	static const struct {
		const char *label;
		void (*add)(uint64_t source, struct strbuf *text);
	} parts[] = {
	    {" |OP ", data_source_operation}, {"|LVL ", data_source_level},
	    {"|SNP ", data_source_snoop},     {"|TLB ", data_source_tlb},
	    {"|LCK ", data_source_locked},    {"|BLK ", data_source_blocked},
	};
	struct strbuf *text = printer->text;
	size_t start = text->size, *width = &printer->history->data_source_width;
	strbuf_hex(text, printer->sample->data_source, NUMBER_WIDTH, ' ');
	for (size_t i = 0; i < ARRAY_COUNT(parts); i++) {
		strbuf_puts(text, parts[i].label);
		parts[i].add(printer->sample->data_source, text);
	}
	text->size = MIN(text->size, start + DATA_SOURCE_LIMIT);
	*width = MAX(*width, text->size - start);
	pad_after(text, start, *width);
}

static void print_data_fields(struct printer *printer)
{
	const struct sample *sample = printer->sample;
	struct strbuf *text = printer->text;
	uint64_t fields = printer->fields;
	if (fields & FIELD(TRACE))
		tracepoint_print(printer->script->tracepoints, sample->event, sample->raw, text);
	if (fields & FIELD(SYNTH))
		print_synth(printer);
	if (fields & FIELD(ADDR))
		print_addr(printer);
	if (fields & FIELD(DATA_SRC))
		print_data_source(printer);
	if (fields & FIELD(WEIGHT))
		strbuf_decimal(text, sample->weight, NUMBER_WIDTH, ' ');
	if (fields & FIELD(INS_LAT))
		strbuf_decimal(text, sample->weight2, NUMBER_WIDTH, ' ');
	if (fields & FIELD(RETIRE_LAT))
		strbuf_decimal(text, sample->weight3, NUMBER_WIDTH, ' ');
	if (fields & FIELD(CGROUP)) {
		strbuf_putc(text, ' ');
		strbuf_puts_visible(
		    text, timeline_cgroup(printer->script->session->timeline, sample->cgroup) ?: "unknown");
	}
}

/* The stack, or else the sample's own address with the given fields. */
static void print_ip(struct printer *printer, uint64_t fields)
{
	const struct sample *sample = printer->sample;
	if (printer->script->events[sample->event].has_stack) {
		strbuf_putc(printer->text, '\n');
		print_stack(printer,
		            stack_walk(printer->walker, &printer->timeline, &printer->task, sample));
		return;
	}
	strbuf_putc(printer->text, ' ');
	strbuf_hex(printer->text, sample->ip, NUMBER_WIDTH, ' ');
	print_location(printer, sample_address(printer), fields);
}

static void print_registers(struct printer *printer, const struct sample_registers *registers)
{
	struct strbuf *text = printer->text;
	if (!registers->values)
		return;
	strbuf_puts(text, " ABI:");
	strbuf_decimal(text, registers->abi, 0, ' ');
	strbuf_putc(text, ' ');
	const unaligned_u64 *value = registers->values;
	for (uint64_t rest = registers->mask; rest; rest &= rest - 1) {
		size_t start = text->size;
		strbuf_puts(text,
		            register_text(&printer->script->session->recording, __builtin_ctzll(rest)));
		strbuf_align_right(text, start, 5);
		strbuf_puts(text, ":0x");
		strbuf_hex(text, *value++, 0, ' ');
		strbuf_putc(text, ' ');
	}
}

static void print_bpf_output(struct strbuf *text, struct bytes raw)
{
	enum {
		ROW = 8
	};
	strbuf_putc(text, '\n');
	for (size_t at = 0; at < raw.size; at += ROW) {
		strbuf_printf(text, "%17s %04zx:", at ? "" : "BPF output:", at);
		strbuf_hex_row(text, raw.data + at, MIN(ROW, raw.size - at), ROW);
	}
	size_t length = 0, end;
	while (length < raw.size && raw.data[length] >= ' ' && raw.data[length] <= '~')
		length++;
	for (end = length; end < raw.size && !raw.data[end];)
		end++;
	if (length < end && end == raw.size)
		strbuf_printf(text, "%17s \"%s\"\n", "BPF string:", (const char *)raw.data);
}

static void print_code(struct printer *printer)
{
	if (printer->fields & (FIELD(INSN) | FIELD(INSNLEN) | FIELD(DISASM)))
		print_instruction(printer);
	if (printer->fields & (FIELD(BRSTACKINSN) | FIELD(BRSTACKINSNLEN)))
		print_branch_instructions(printer);
}

/* "FROM => TO" */
static void print_taken_branch(struct printer *printer)
{
	if (printer->fields & FIELD(CALLINDENT))
		print_call_indent(printer);
	if (printer->fields & FIELD(IP))
		print_ip(printer, printer->fields & ~FIELD(SRCLINE));
	if (printer->fields & FIELD(ADDR)) {
		strbuf_puts(printer->text, " => ");
		print_addr(printer);
	}
	if (printer->fields & FIELD(IPC))
		print_ipc(printer);
	if (!printer->script->events[printer->sample->event].has_stack)
		print_location(printer, sample_address(printer), printer->fields & FIELD(SRCLINE));
	print_code(printer);
}

static void print_measurement(struct printer *printer)
{
	const struct sample *sample = printer->sample;
	struct strbuf *text = printer->text;
	uint64_t fields = printer->fields;
	print_data_fields(printer);
	if (fields & FIELD(IP))
		print_ip(printer, fields);
	if (fields & FIELD(IREGS))
		print_registers(printer, &sample->interrupt_registers);
	if (fields & FIELD(UREGS))
		print_registers(printer, &sample->user_registers);
	print_branches(printer);
	if (fields & FIELD(BPF_OUTPUT))
		print_bpf_output(text, sample->raw);
	print_code(printer);
	if (fields & FIELD(PHYS_ADDR))
		strbuf_hex(text, sample->physical_address, NUMBER_WIDTH, ' ');
	if (fields & FIELD(DATA_PAGE_SIZE)) {
		strbuf_putc(text, ' ');
		strbuf_page_size(text, sample->data_page_size);
	}
	if (fields & FIELD(CODE_PAGE_SIZE)) {
		strbuf_putc(text, ' ');
		strbuf_page_size(text, sample->code_page_size);
	}
	if (fields & FIELD(IPC))
		print_ipc(printer);
}

void print_sample(struct printer *printer)
{
	const struct script_event *event = &printer->script->events[printer->sample->event];
	struct strbuf *text = printer->text;
	print_line_start(printer, RECORD_SAMPLE);
	if (printer->fields & FIELD(PERIOD)) {
		strbuf_decimal(text, printer->sample->period, 10, ' ');
		strbuf_putc(text, ' ');
	}
	if (printer->fields & FIELD(EVENT))
		strbuf_add(text, event->label.data, event->label.size);
	if (printer->fields & FIELD(FLAGS))
		print_branch_kind(printer);
	if (event->is_branch_trace)
		print_taken_branch(printer);
	else
		print_measurement(printer);
	strbuf_putc(text, '\n');
	if (printer->fields & FIELD(SRCCODE))
		print_source_code(printer, sample_address(printer));
}

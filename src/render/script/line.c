/* One sample's fields, in perf's order and widths. */
#include "base/text.h"
#include "perfdata/data_source.h"
#include "perfdata/names.h"
#include "render/inspect/record_text.h"
#include "render/script/printer.h"

enum {
	COMM_WIDTH = 16,
	NARROW_COMM_WIDTH = 8,
	ID_WIDTH = 7,
	MISC_WIDTH = 6,
	NUMBER_WIDTH = 16,
	DATA_SOURCE_LIMIT = 99,
};

static void pad_after(struct strbuf *text, size_t start, size_t width)
{
	strbuf_repeat(text, ' ', (ptrdiff_t)width - (ptrdiff_t)(text->size - start));
}

static void pad_before(struct strbuf *text, size_t start, size_t width)
{
	size_t size = text->size - start;
	if (size >= width)
		return;
	strbuf_extend(text, width - size);
	memmove(text->data + start + width - size, text->data + start, size);
	memset(text->data + start, ' ', width - size);
}

static void add_signed(struct strbuf *text, int32_t value, int width)
{
	size_t start = text->size;
	if (value < 0)
		strbuf_putc(text, '-');
	strbuf_decimal(text, llabs(value), 0, ' ');
	pad_before(text, start, width);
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
		pad_before(text, start, NARROW_COMM_WIDTH);
	else if (!script->events[printer->sample->event].has_stack)
		pad_before(text, start, COMM_WIDTH);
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
	uint64_t time = printer->sample->time, *base = &printer->history.base_time;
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
		print_place(printer, place_at(printer, printer->sample->addr),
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
	size_t start = text->size, *width = &printer->history.data_source_width;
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

/* The stack, or else the sample's own place with the given fields. */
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
	print_place(printer, place_of_sample(printer), fields);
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
		pad_before(text, start, 5);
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
		print_place(printer, place_of_sample(printer), printer->fields & FIELD(SRCLINE));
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
		print_source_code(printer, place_of_sample(printer));
}

/* What only a decoded hardware trace has: the kind and depth of a branch, values, and gaps. */
#include "base/text.h"
#include "perfdata/names.h"
#include "render/script/printer.h"
#include "trace/pt/synth.h"

#include <inttypes.h>

enum {
	KIND_WIDTH = 21,
	SYNTH_WIDTH = 34,
	ADDRESS_WIDTH = 16,
	CALL_INDENT = 4,
	/* The column after the calls moves in steps, and back only when much room is unused. */
	CALL_WIDTH_STEP = 32,
	CALL_WIDTH_SLACK = 52,
	OUTCOMES = KIND_MISPREDICTED | KIND_NOT_TAKEN,
	STATES = KIND_IN_TX | KIND_INTERRUPTS_OFF | KIND_INTERRUPTS_TOGGLE,
	EDGES = KIND_TRACE_BEGIN | KIND_TRACE_END,
};

/* NULL if the combination has none. */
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

void print_branch_kind(struct printer *printer)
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
	struct image *image = place_image(printer, place_of_sample(printer));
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
	struct mapped_address place =
	    enters ? place_at(printer, sample->addr) : place_of_sample(printer);
	if (!place.address || !(enters || sample->branch_kind & (KIND_RETURN | KIND_TRACE_END)))
		return;
	strbuf_repeat(printer->text, ' ', (ptrdiff_t)sample->call_depth * CALL_INDENT);
	if (locate(printer, place).symbol)
		print_bare_place(printer, place, FIELD(SYM));
	else
		strbuf_hex(printer->text, place.address, ADDRESS_WIDTH, ' ');
}

void print_call_indent(struct printer *printer)
{
	if ((printer->fields & (FIELD(DSO) | FIELD(IP) | FIELD(ADDR))) == FIELD(DSO))
		print_binary_column(printer);
	size_t start = printer->text->size, *width = &printer->history.call_width;
	print_callee(printer);
	size_t size = printer->text->size - start;
	if (size > *width || (size && size + CALL_WIDTH_SLACK < *width))
		*width = align_up(size + CALL_INDENT, CALL_WIDTH_STEP);
	strbuf_repeat(printer->text, ' ', (ptrdiff_t)(*width - size));
}

void print_ipc(struct printer *printer)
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

void print_synth(struct printer *printer)
{
	const struct event *event = session_event(printer->script->session, printer->sample->event);
	if (event->attr.type != EVENT_SYNTH || !event->synthesized)
		return;
	struct strbuf *text = printer->text;
	struct synth_value value;
	memcpy(&value, printer->sample->raw.data, sizeof value);
	size_t start = text->size;
	add_synth(text, event->attr.config, value);
	strbuf_repeat(text, ' ', SYNTH_WIDTH - (ptrdiff_t)(text->size - start));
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

/* What only a decoded hardware trace has: the kind of a branch, and gaps. */
#include "perfdata/names.h"
#include "render/script/printer.h"

#include <inttypes.h>

enum {
	KIND_WIDTH = 21,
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

void print_gap(struct printer *printer, const struct trace_gap *gap)
{
	struct strbuf *text = printer->text;
	if (gap->time && !ranges_allow(&printer->script->filter.times, gap->time))
		return;
	strbuf_puts(text, " instruction trace error type 1 time ");
	if (gap->time)
		strbuf_seconds(text, gap->time, 0, true);
	else
		strbuf_putc(text, '0');
	strbuf_printf(text, " cpu %d pid %d tid %d ip %#" PRIx64 " code %d: %s\n", gap->cpu, gap->pid,
	              gap->tid, gap->ip, gap->code, gap->text);
}

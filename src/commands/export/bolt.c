/* BOLT's .fdata: the samples of each instruction, or how often each edge between blocks was taken.
 */
#include "base/text.h"
#include "commands/export/code_counts.h"
#include "commands/export/export.h"

#include <elf.h>
#include <inttypes.h>

struct writer {
	const struct code_counts *counts;
	const struct symbol *symbols;
	uint32_t *numbers; /* by symbol: which of the local ones with its name it is, from 1 */
	struct strbuf text;
};

static uint32_t count_use(struct interner *names, u32_vec *uses, const char *name)
{
	uint32_t id = interner_add_string(names, name);
	vec_resize(uses, names->entries.count);
	return ++uses->items[id];
}

static void number_local_symbols(struct writer *writer)
{
	struct image *image = writer->counts->binary.image;
	size_t count = image_symbols(image, &writer->symbols);
	AUTO(interner_free) struct interner names = {0};
	AUTO_VEC u32_vec uses = {0};
	writer->numbers = NEW_ARRAY(uint32_t, count);
	for (size_t i = 0; i < count; i++) {
		const struct symbol *symbol = &writer->symbols[i];
		if (symbol->binding == STB_LOCAL)
			writer->numbers[i] = count_use(&names, &uses, symbol->name);
		const char *alias;
		for (size_t index = 0; (alias = image_symbol_alias(image, symbol, index)); index++)
			count_use(&names, &uses, alias);
	}
}

static void add_escaped(struct strbuf *text, const char *name)
{
	AUTO(strbuf_free) struct strbuf visible = {0};
	strbuf_puts_visible(&visible, name);
	for (size_t i = 0; i < visible.size; i++) {
		if (visible.data[i] == ' ' || visible.data[i] == '\\')
			strbuf_putc(text, '\\');
		strbuf_putc(text, visible.data[i]);
	}
}

static bool is_known(const struct symbol *symbol)
{
	return symbol && symbol->origin == SYMBOL_NAMED;
}

/* BOLT calls a local function "name/1", and the next one of that name "name/2". */
static void add_place(struct writer *writer, const struct symbol *symbol, uint64_t address)
{
	struct strbuf *text = &writer->text;
	if (!is_known(symbol)) {
		strbuf_puts(text, "0 [unknown] 0 ");
		return;
	}
	strbuf_puts(text, "1 ");
	add_escaped(text, symbol->name);
	if (symbol->binding == STB_LOCAL)
		strbuf_printf(text, "/%u", writer->numbers[symbol - writer->symbols]);
	strbuf_printf(text, " %" PRIx64 " ", address - symbol->start);
}

static void add_edge(struct writer *writer, const struct counted_branch *edge)
{
	add_place(writer, edge->from_symbol, edge->from);
	add_place(writer, edge->to_symbol, edge->to);
	strbuf_printf(&writer->text, "%" PRIu64 " %" PRIu64 "\n", edge->mispredictions, edge->count);
}

/* To BOLT, a conditional jump and a plain jump behind it are two ways out of one block. */
static bool is_second_exit(const struct instruction *instruction)
{
	return instruction->decoded.flow == FLOW_JUMP && !instruction->decoded.conditional &&
	       !instruction->jump_sources && is_conditional_branch(instruction - 1);
}

static void add_fall_throughs(struct writer *writer, const struct counted_function *function)
{
	const struct instruction *instructions = function->code.instructions.items;
	const struct symbol *symbol = function->code.symbol;
	for (size_t i = 1; i < function->code.instructions.count; i++)
		if (function->counts[i].starts_block && function->counts[i - 1].falls &&
		    !is_second_exit(&instructions[i]))
			add_edge(writer, &(struct counted_branch){instructions[i - 1].address,
			                                          instructions[i].address, symbol, symbol,
			                                          .count = function->counts[i - 1].falls});
}

static void add_edges(struct writer *writer)
{
	vec_each (branch, &writer->counts->branches)
		if (!branch->is_return && (is_known(branch->from_symbol) || is_known(branch->to_symbol)))
			add_edge(writer, branch);
	vec_each (function, &writer->counts->functions)
		add_fall_throughs(writer, function);
}

static void add_samples(struct writer *writer, const struct event *event)
{
	/* BOLT weighs blocks by their size if the event's name has "cycles" or "instructions". */
	AUTO_FREE char *name = xstrndup(event->name, strcspn(event->name, " \t"));
	strbuf_puts(&writer->text, "no_lbr ");
	strbuf_puts_visible(&writer->text, event_is_clock(event) ? "cycles" : name);
	strbuf_putc(&writer->text, '\n');
	vec_each (function, &writer->counts->functions) {
		for (size_t i = 0; i < function->code.instructions.count; i++) {
			if (!function->counts[i].samples)
				continue;
			add_place(writer, function->code.symbol, function->code.instructions.items[i].address);
			strbuf_printf(&writer->text, "%" PRIu64 "\n", function->counts[i].samples);
		}
	}
}

static void writer_free(struct writer *writer)
{
	free(writer->numbers);
	strbuf_free(&writer->text);
}

static struct error *write_bolt(const struct export *export, struct output *output)
{
	AUTO(writer_free) struct writer writer = {.counts = export->code};
	number_local_symbols(&writer);
	if (export->code->source == COUNTS_FROM_SAMPLES)
		add_samples(&writer, session_event(export->session, export->events.items[0]));
	else
		add_edges(&writer);
	return output_write(output, &writer.text);
}

const struct export_format bolt_format = {
    .name = "bolt",
    .endings = {".fdata"},
    .write = write_bolt,
    FORMAT_OF_ONE_BINARY,
};

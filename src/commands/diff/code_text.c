/* Two versions of a function side by side, with sdiff's marks between them. */
#include "base/text.h"
#include "commands/diff/change_words.h"
#include "commands/diff/text.h"
#include "listing/instruction.h"
#include "table/cell.h"

#include <ctype.h>

enum {
	CHANGE_WIDTH = 8,
	COST_WIDTH = 7,
	LEAD_WIDTH = CHANGE_WIDTH + 2 * (2 + COST_WIDTH),
	CODE_WIDTH = 52, /* of the old version; the new one is not cut */
	MNEMONIC_WIDTH = 6,
};

struct printer {
	const struct diff_code *code;
	const struct diff_style *style;
	struct strbuf text, cell;
};

static void printer_free(struct printer *printer)
{
	strbuf_free(&printer->text);
	strbuf_free(&printer->cell);
}

void put_version_instruction(struct strbuf *text, const struct version_instruction *item)
{
	render_compact_instruction(text, &item->listing->function, item->instruction, MNEMONIC_WIDTH,
	                           false);
}

static void put_figure(struct printer *printer, double amount, bool sign, int width)
{
	AUTO(strbuf_free) struct strbuf figure = {0};
	if (amount != 0)
		put_cost(&figure, amount, printer->code->event->cost, sign);
	strbuf_printf(&printer->text, "%*s", width, strbuf_string(&figure));
}

/* The cost and then the cell, which is emptied. */
static void put_half(struct printer *printer, size_t side, double cost, const char *color)
{
	struct strbuf *cell = &printer->cell;
	ptrdiff_t characters = 0;
	for (size_t at = 0; at < cell->size; at++)
		characters += (cell->data[at] & 0xc0) != 0x80;
	if (!side && characters > CODE_WIDTH) {
		for (; characters > CODE_WIDTH - 2; characters--)
			strbuf_drop_character(cell);
		strbuf_puts(cell, "..");
		characters += 2;
	}
	color = printer->style->color && cell->size ? color : NULL;
	put_figure(printer, cost, false, COST_WIDTH);
	strbuf_printf(&printer->text, "  %s%s%s", color ?: "", strbuf_string(cell),
	              color ? "\033[m" : "");
	strbuf_repeat(&printer->text, ' ', CODE_WIDTH - characters);
	cell->size = 0;
}

static void end_line(struct printer *printer)
{
	while (printer->text.data[printer->text.size - 1] == ' ')
		printer->text.size--;
	strbuf_putc(&printer->text, '\n');
}

static void put_mark(struct printer *printer, bool has_old, bool has_new, bool differs)
{
	strbuf_puts(&printer->text, !has_new ? " < " : !has_old ? " > " : differs ? " | " : "   ");
}

static void fill_source(struct strbuf *cell, const struct version_line *line)
{
	if (!line->position.file) {
		strbuf_puts(cell, "(no line)");
		return;
	}
	strbuf_decimal(cell, line->position.line, 0, ' ');
	strbuf_puts(cell, ": ");
	const char *source = line->text ?: "";
	while (isspace((unsigned char)*source))
		source++;
	strbuf_puts_visible(cell, source);
	for (size_t at = 0; at < cell->size; at++)
		if (cell->data[at] == '\t')
			cell->data[at] = ' ';
}

static void put_line(struct printer *printer, const struct code_row *row)
{
	const struct change *change = &row->change;
	bool has_samples = change->before + change->after > 0;
	const char *color = printer->style->color ? look_escape(verdict_look(change)) : NULL;
	strbuf_puts(&printer->text, color ?: "");
	put_figure(printer, change_amount(change), true, CHANGE_WIDTH);
	put_figure(printer, has_samples ? change->margin : 0, false, 2 + COST_WIDTH);
	strbuf_printf(&printer->text, "  %-*s%s  ", COST_WIDTH,
	              has_samples ? verdict_word(change, printer->code->event->cost) : "",
	              color ? "\033[m" : "");
	for (size_t side = 0; side < 2; side++) {
		if (side)
			put_mark(printer, row->lines[0], row->lines[1],
			         row->lines[0] && row->lines[1] && lines_differ(row->lines[0], row->lines[1]));
		if (row->lines[side])
			fill_source(&printer->cell, row->lines[side]);
		put_half(printer, side, side ? change->after : change->before, NULL);
	}
	end_line(printer);
}

/* Copies of the function are numbered as in the heading. */
static void fill_instruction(struct strbuf *cell, const struct code_version *version,
                             const struct version_instruction *item)
{
	AUTO(strbuf_free) struct strbuf label = {0};
	if (item->listing != version->listings.items)
		strbuf_printf(&label, "[%td]", item->listing - version->listings.items + 1);
	render_label(&label, &item->listing->function, item->instruction);
	strbuf_printf(cell, "  %8s  ", strbuf_string(&label));
	put_version_instruction(cell, item);
}

/* Padding of any length is shown alike. */
static bool operations_differ(const struct instruction *a, const struct instruction *b)
{
	return !text_equal(a->text.mnemonic, b->text.mnemonic) &&
	       !(strstr(a->text.mnemonic, "nop") && strstr(b->text.mnemonic, "nop"));
}

static void put_instructions(struct printer *printer, struct aligned_pair pair)
{
	const struct diff_code *code = printer->code;
	const struct version_instruction *items[2];
	for (size_t side = 0; side < 2; side++)
		items[side] =
		    pair.at[side] == NO_ID ? NULL : &code->versions[side].instructions.items[pair.at[side]];
	strbuf_repeat(&printer->text, ' ', LEAD_WIDTH + 2);
	for (size_t side = 0; side < 2; side++) {
		if (side)
			put_mark(printer, items[0], items[1],
			         items[0] && items[1] &&
			             operations_differ(items[0]->instruction, items[1]->instruction));
		double period = 0;
		if (items[side]) {
			fill_instruction(&printer->cell, &code->versions[side], items[side]);
			period = (double)items[side]->counts.period / code->inputs->sides.items[side].count;
		}
		put_half(printer, side, period,
		         period > 0 ? look_escape(LOOK_STRUCTURE) : look_escape(LOOK_FAINT));
	}
	end_line(printer);
}

static void put_files(struct printer *printer, const struct code_row *first)
{
	const struct code_row *end = printer->code->rows.items + printer->code->rows.count;
	const char *paths[2] = {0};
	for (const struct code_row *row = first; row < end && (row == first || !row->opens_file); row++)
		for (size_t side = 0; side < 2; side++)
			if (row->lines[side] && row->lines[side]->position.file)
				paths[side] = row->lines[side]->position.file->path;
	if (!paths[0] && !paths[1])
		return;
	strbuf_puts(&printer->text, "// ");
	strbuf_puts_visible(&printer->text, paths[0] ?: paths[1]);
	if (paths[0] && paths[1] && !text_equal(paths[0], paths[1])) {
		strbuf_puts(&printer->text, " -> ");
		strbuf_puts_visible(&printer->text, paths[1]);
	}
	strbuf_putc(&printer->text, '\n');
}

static void put_version(struct printer *printer, size_t side)
{
	const struct code_version *version = &printer->code->versions[side];
	struct strbuf *text = &printer->text;
	strbuf_puts(text, side ? "# New: " : "# Old: ");
	put_side(text, printer->code->inputs, side);
	strbuf_puts(text, version->image ? ", " : ", without the function");
	strbuf_puts_visible(text, version->image ? image_long_name(version->image) : "");
	vec_each (listing, &version->listings) {
		if (listing == version->listings.items)
			strbuf_puts(text, ": ");
		else
			strbuf_printf(text, ", [%td] ", listing - version->listings.items + 1);
		AUTO_FREE char *name = symbol_full_name(listing->function.symbol);
		strbuf_puts_visible(text, name);
		strbuf_puts(text, listing->function.cold ? " and its cold part" : "");
	}
	strbuf_putc(text, '\n');
}

static void put_heading(struct printer *printer)
{
	const struct diff_code *code = printer->code;
	struct strbuf *text = &printer->text;
	strbuf_puts(text, "# Event '");
	strbuf_puts_visible(text, code->event->name);
	strbuf_puts(text, "'\n#\n");
	put_version(printer, 0);
	put_version(printer, 1);
	strbuf_puts(text, "# ");
	strbuf_puts_visible(text, code->wanted.name);
	strbuf_puts(text, ": ");
	put_change(text, &code->change, code->event->cost);
	strbuf_printf(text, "\n#\n#%*s  %*s  Verdict  %*s  %*s   %*s\n#\n", CHANGE_WIDTH - 1, "Change",
	              COST_WIDTH, "+-95%", COST_WIDTH, "Old", CODE_WIDTH, "", COST_WIDTH, "New");
}

struct error *diff_code_print(const struct diff_code *code, const struct diff_style *style,
                              struct output *output)
{
	AUTO(printer_free) struct printer printer = {code, .style = style};
	if (!style->quiet)
		put_heading(&printer);
	vec_each (row, &code->rows) {
		if (row->opens_file)
			put_files(&printer, row);
		put_line(&printer, row);
		for (uint32_t i = 0; i < row->instructions.count; i++)
			put_instructions(&printer, code->pairs.items[row->instructions.first + i]);
		TRY(output_drain(output, &printer.text));
	}
	return output_write(output, &printer.text);
}

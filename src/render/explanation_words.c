#include "render/explanation_words.h"

#include "base/text.h"
#include "render/instruction.h"

#include <inttypes.h>

const char *bracket_glyph(enum bracket bracket)
{
	static const char *const glyphs[] = {
	    [BRACKET_NONE] = " ",  [BRACKET_OPEN] = "┌",   [BRACKET_INSIDE] = "│",
	    [BRACKET_CLOSE] = "└", [BRACKET_SINGLE] = "[", [BRACKET_GAP] = ":",
	};
	return glyphs[bracket];
}

static void put_label(struct strbuf *text, const struct function *function, uint32_t index)
{
	render_label(text, function, &function->instructions.items[index]);
}

void render_case_labels(struct strbuf *text, const struct function *function,
                        const struct explanation *explanation, uint32_t instruction)
{
	const struct case_labels *labels = &explanation->cases[instruction];
	vec_each (range, &labels->ranges) {
		bool is_first = range == labels->ranges.items;
		bool begins_list = is_first || range[-1].jump != range->jump;
		strbuf_puts(text, is_first ? "" : begins_list ? "; " : ", ");
		if (range->is_default)
			strbuf_puts(text, "default");
		else
			strbuf_printf(text, "%s%" PRId64, begins_list ? "case " : "", range->first);
		if (range->last != range->first)
			strbuf_printf(text, "...%" PRId64, range->last);
		if (range != vec_last(&labels->ranges) && range[1].jump == range->jump)
			continue;
		const struct jump_tables *tables = &explanation->tables;
		if (tables->all.count > 1) {
			strbuf_puts(text, " of the jump at ");
			put_label(text, function, range->jump);
		}
		if (tables->all.items[tables->of_jump[range->jump]].is_guessed)
			strbuf_puts(text, " (table guessed)");
	}
}

void render_destination(struct strbuf *text, const struct function *function,
                        const struct destination *destination)
{
	if (destination->instruction != NO_ID) {
		put_label(text, function, destination->instruction);
	} else if (destination->symbol) {
		strbuf_puts_visible(text, image_symbol_name(destination->image, destination->symbol));
	} else {
		const char *name = destination->image ? image_short_name(destination->image) : "unknown";
		strbuf_puts(text, *name == '[' ? "" : "[");
		strbuf_puts_visible(text, name);
		strbuf_puts(text, *name == '[' ? "" : "]");
	}
}

void render_loop_name(struct strbuf *text, const struct function *function,
                      const struct explanation *explanation, uint32_t id)
{
	static const char *const kinds[] = {[LOOP_NATURAL] = "loop ",
	                                    [LOOP_DISPATCH] = "dispatch loop ",
	                                    [LOOP_IRREDUCIBLE] = "cycle "};
	const struct loop *loop = &explanation->loops.all.items[id];
	struct source_position position = explanation->loop_costs[id].position;
	strbuf_puts(text, kinds[loop->kind]);
	put_label(text, function, loop->first);
	strbuf_putc(text, '-');
	put_label(text, function, loop->last);
	if (position.file && position.line) {
		strbuf_puts(text, " at ");
		strbuf_puts_visible(text, path_base_name(position.file->path));
		strbuf_printf(text, ":%" PRIu32, position.line);
	}
	if (loop->kind == LOOP_IRREDUCIBLE)
		strbuf_puts(text, ", entered at several places");
	if (loop->is_guessed)
		strbuf_puts(text, ", jump targets guessed");
}

void render_loop_trips(struct strbuf *text, const struct loop_cost *cost)
{
	strbuf_printf(text, "%" PRIu64 " %s", cost->entries, cost->entries == 1 ? "entry" : "entries");
	if (cost->trips && cost->entries)
		strbuf_printf(text, ", %.1f trips each", (double)cost->trips / (double)cost->entries);
	else if (cost->trips)
		strbuf_printf(text, ", %" PRIu64 " trips", cost->trips);
}

void render_rate(struct strbuf *text, uint64_t part, uint64_t whole, int width, const char *unit)
{
	if (whole)
		strbuf_printf(text, "%*.1f%s", width - (int)strlen(unit),
		              100.0 * (double)part / (double)whole, unit);
	else
		strbuf_repeat(text, ' ', width);
}

void render_branch_rates(struct strbuf *text, const struct instruction *instruction,
                         const struct branch_cost *cost, int width, const char *unit)
{
	render_rate(text, cost->exits, is_conditional_branch(instruction) ? cost->passes : 0, width,
	            unit);
	render_rate(text, cost->mispredicted, cost->predicted + cost->mispredicted, width, unit);
}

void render_ipc(struct strbuf *text, const struct branch_cost *cost, int width)
{
	if (cost->ipc > 0)
		strbuf_printf(text, "%*.2f%c", width, cost->ipc, cost->is_ipc_impossible ? '?' : ' ');
	else
		strbuf_repeat(text, ' ', width + 1);
}

void render_caveats(struct strbuf *text, const struct caveats *caveats, const char *separator)
{
	if (caveats->has_too_few)
		strbuf_printf(text, "Only %" PRIu64 " sample%s: a share may be off by %.0f points%s",
		              caveats->samples, caveats->samples == 1 ? "" : "s", caveats->margin,
		              separator);
	if (caveats->is_imprecise)
		strbuf_printf(text, "The event is not precise: cost may lie an instruction late%s",
		              separator);
}

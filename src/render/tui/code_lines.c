/* The lines of the annotation browser. */
#include "base/text.h"
#include "render/access_words.h"
#include "render/annotate_page.h"
#include "render/instruction.h"
#include "render/tui/code_view.h"

#include <inttypes.h>

enum {
	LISTED_LOOPS = 3,
	LISTED_DESTINATIONS = 3,
	JUMP_COUNT_WIDTH = 3,
};

void put_position(const struct code_view *self, struct source_position position, enum look look,
                  struct line *line)
{
	if (position.file)
		line_printf(line, look, "%s:%u",
		            self->browser->style.full_paths ? position.file->path
		                                            : path_base_name(position.file->path),
		            position.line);
}

void put_loop_name(const struct code_view *self, uint32_t loop, enum look look, struct line *line)
{
	AUTO(strbuf_free) struct strbuf name = {0};
	render_loop_name(&name, &self->page->annotation.function, &self->page->explanation, loop);
	line_puts(line, look, strbuf_string(&name));
}

static size_t loop_column(const struct code_view *self)
{
	return leading_column(self, self->page->annotation.totals);
}

/* What the shares are of. */
static const char *whole_name(const struct code_view *self)
{
	return self->browser->style.percent_type & PERCENT_GLOBAL_PERIOD ? "all" : "function";
}

static double loop_share(const struct code_view *self, const struct counts *counts)
{
	const struct annotation *annotation = &self->page->annotation;
	size_t column = loop_column(self);
	return annotation->column_count ? annotation_percent(annotation, column, counts[column],
	                                                     self->browser->style.percent_type)
	                                : 0;
}

static const char *column_event(const struct code_view *self, size_t column)
{
	const struct session *session = self->page->samples->scope->session;
	return session_event(session, self->page->annotation.columns[column].event)->name;
}

static void put_totals(const struct code_view *self, struct line *line)
{
	const struct annotation *annotation = &self->page->annotation;
	const struct code_scope *scope = self->page->samples->scope;
	bool is_of_line = scope->selection->data.count;
	for (size_t column = 0; column < annotation->column_count; column++) {
		line_puts(line, LOOK_PLAIN, column ? ", " : "Samples: ");
		if (annotation->column_count > 1)
			line_printf(line, LOOK_STRONG, "[%zu] ", column);
		line_printf(line, LOOK_PLAIN, "%" PRIu64 " of '%s' (%.2f%% of %s)",
		            annotation->totals[column].samples, column_event(self, column),
		            annotation_percent(annotation, column, annotation->totals[column],
		                               PERCENT_GLOBAL_PERIOD),
		            is_of_line ? "this line" : "all");
	}
	line_printf(line, LOOK_PLAIN, ", [percent: %s]",
	            percent_type_name(self->browser->style.percent_type));
	struct ipc_summary ipc = self->page->explanation.ipc;
	if (shows_part(self, EXPLAIN_BRANCHES) && ipc.ipc > 0)
		line_printf(line, LOOK_PLAIN, ", IPC %.2f over %.1f%% of the code", ipc.ipc, ipc.coverage);
}

/* By the figure that ranks them: each loop without those inside it, but with what it calls. */
static void put_hottest_loops(const struct code_view *self, line_vec *lines)
{
	const struct explanation *explanation = &self->page->explanation;
	const struct annotation *annotation = &self->page->annotation;
	bool has_calls = self->page->has_calls;
	size_t column = leading_column(self, has_calls ? explanation->with_calls : annotation->totals);
	for (size_t i = 0; i < MIN(explanation->loops.all.count, LISTED_LOOPS); i++) {
		uint32_t loop = explanation->hottest_loops[i];
		const struct loop_cost *cost = &explanation->loop_costs[loop];
		double share = has_calls ? explanation_call_percent(explanation, annotation, column,
		                                                    cost->own_with_calls[column],
		                                                    self->browser->style.percent_type)
		                         : loop_share(self, cost->cost.self);
		if (share == 0)
			return;
		struct line *line = i ? vec_last(lines) : vec_add(lines);
		line_puts(line, LOOK_PLAIN, i ? ", " : "Hottest loops");
		if (!i && annotation->column_count > 1)
			line_printf(line, LOOK_PLAIN, " in '%s'", column_event(self, column));
		if (!i)
			line_printf(line, LOOK_PLAIN, " (self%s, %% of %s): ", has_calls ? " and calls" : "",
			            whole_name(self));
		line_printf(line, look_of_share(share), "%.1f%% ", share);
		put_loop_name(self, loop, LOOK_PLAIN, line);
	}
}

void put_code_head(struct tui_view *view, line_vec *lines)
{
	const struct code_view *self = code_view_of(view);
	const struct code_page *page = self->page;
	const struct function *function = &page->annotation.function;
	const struct code_scope *scope = page->samples->scope;
	line_printf(vec_add(lines), LOOK_PLAIN, "%s  %s",
	            image_symbol_name(function->image, function->symbol),
	            image_long_name(function->image));
	if (scope->heading)
		line_printf(vec_add(lines), LOOK_STRUCTURE, "Counting %s%s", scope->heading,
		            self->narrow   ? " (w narrows)"
		            : scope->wider ? " (w widens)"
		                           : "");
	if (!page->annotation.column_count)
		return;
	put_totals(self, vec_add(lines));
	AUTO(strbuf_free) struct strbuf caveats = {0};
	render_caveats(&caveats, &page->explanation.caveats, "\n");
	if (shows_part(self, EXPLAIN_BRANCHES) && page->explanation.has_impossible_ipc)
		strbuf_puts(&caveats, IMPOSSIBLE_IPC_NOTE "\n");
	lines_add_text(lines, LOOK_FAINT, strbuf_string(&caveats), screen_whole().width);
	if (shows_calls(self))
		line_printf(vec_add(lines), LOOK_PLAIN,
		            "Calls: of the %" PRIu64 " samples in or under this function",
		            page->explanation.with_calls[0].samples);
	if (shows_part(self, EXPLAIN_LOOPS))
		put_hottest_loops(self, lines);
	put_figure_headers(self, lines_add_headings(lines));
}

/* The inline stack of the cursor's instruction, innermost first. */
void put_code_foot(struct tui_view *view, line_vec *lines)
{
	const struct code_view *self = code_view_of(view);
	const struct function *function = &self->page->annotation.function;
	if (!image_has_debug_info(function->image))
		return;
	struct line *line = vec_add(lines);
	uint64_t address = instruction_at(self, cursor_index(self))->address;
	struct source_position position = image_line_at(function->image, address);
	for (const struct inlined_call *call = image_inlined_at(function->image, address); call;
	     call = call->caller) {
		line_printf(line, LOOK_STRUCTURE, "%s ", image_inlined_name(function->image, call));
		put_position(self, position, LOOK_PLAIN, line);
		line_puts(line, LOOK_FAINT, " in ");
		position = call->call_site;
	}
	line_printf(line, LOOK_STRUCTURE, "%s ", image_symbol_name(function->image, function->symbol));
	put_position(self, position, LOOK_PLAIN, line);
}

/* A bracket opens in the row that names its loop, just above the first instruction. */
static const char *bracket_text(enum bracket bracket, const struct code_row *row, uint32_t level,
                                const struct loops *loops)
{
	bool starts = bracket == BRACKET_OPEN || bracket == BRACKET_SINGLE;
	if (bracket == BRACKET_NONE || bracket == BRACKET_GAP)
		return bracket == BRACKET_GAP ? "·" : " ";
	if (row->kind == CODE_INSTRUCTION)
		return bracket == BRACKET_CLOSE || bracket == BRACKET_SINGLE ? "╰" : "│";
	if (!starts || row->kind == CODE_SOURCE || row->kind == CODE_FILE)
		return "│";
	if (row->kind != CODE_LOOP)
		return " ";
	uint32_t depth = loops->all.items[row->number].depth;
	return level < depth ? "│" : level == depth ? "╭" : " ";
}

static bool shows_addresses(const struct code_view *self)
{
	return !self->browser->style.offsets || self->browser->shows_addresses;
}

static int label_width(const struct code_view *self)
{
	const struct function *function = &self->page->annotation.function;
	if (shows_addresses(self))
		return hex_width(MAX(function->symbol->end, function->cold ? function->cold->end : 0));
	int cold = hex_width(function->cold_bytes.size) + (int)strlen(COLD_LABEL_PREFIX);
	return MAX(hex_width(function->bytes.size), function->cold ? cold : 0);
}

static void put_label(const struct code_view *self, const struct code_row *row, struct line *line)
{
	const struct annotate_style *style = &self->browser->style;
	const struct instruction *instruction = instruction_at(self, row->instruction);
	int width = label_width(self);
	int end = line->width + (style->jump_counts ? JUMP_COUNT_WIDTH + 1 : 0) + width + 1;
	if (row->kind == CODE_INSTRUCTION) {
		if (style->jump_counts && instruction->jump_sources)
			line_printf(line, LOOK_STRONG, "%*u ", JUMP_COUNT_WIDTH, instruction->jump_sources);
		line_pad(line, end - width - 1);
		AUTO(strbuf_free) struct strbuf label = {0};
		if (shows_addresses(self))
			strbuf_hex(&label, instruction->address, 0, ' ');
		else if (instruction->jump_sources || style->offset_level >= OFFSETS_OF_ALL ||
		         (style->offset_level == OFFSETS_OF_CALLS &&
		          flow_is_call(instruction->decoded.flow)))
			render_label(&label, &self->page->annotation.function, instruction);
		if (label.size)
			line_printf(line, LOOK_ADDRESS, "%*s:", width, strbuf_string(&label));
	}
	line_pad(line, end);
}

/* The jump under the cursor is drawn to its target; other rows say only which way they go. */
static void put_arrow(const struct code_view *self, size_t index, struct line *line)
{
	static const char *const arrows[] = {[ARROW_NONE] = " ",
	                                     [ARROW_UP] = "↑",
	                                     [ARROW_DOWN] = "↓",
	                                     [ARROW_OUT] = "→",
	                                     [ARROW_RETURN] = "←"};
	const struct code_page *page = self->page;
	const struct code_row *row = &page->rows.items[index];
	uint32_t target = instruction_at(self, cursor_index(self))->jump_index;
	size_t from = self->view.cursor, to = from;
	if (target != NO_ID && !self->browser->hides_jumps && from == page->row_of[cursor_index(self)])
		to = page->row_of[target];
	if (from != to && (index == from || index == to)) {
		line_puts(line, LOOK_STRONG, index == MIN(from, to) ? "┌─" : "└─");
		line_puts(line, LOOK_STRONG, index == to ? "→" : "─");
		return;
	}
	line_puts(line, LOOK_STRONG, index > MIN(from, to) && index < MAX(from, to) ? "│" : " ");
	line_printf(line, LOOK_PLAIN, "%s ",
	            arrows[row->kind == CODE_INSTRUCTION
	                       ? instruction_arrow(instruction_at(self, row->instruction))
	                       : ARROW_NONE]);
}

void code_row_text(const struct code_view *self, const struct code_row *row, struct strbuf *text)
{
	const struct annotate_style *style = &self->browser->style;
	const struct function *function = &self->page->annotation.function;
	const struct instruction *instruction = instruction_at(self, row->instruction);
	if (row->kind == CODE_INSTRUCTION) {
		spell_instruction_at(self, row->instruction);
		if (style->encodings)
			render_encoding(text, function, instruction);
		render_compact_instruction(text, function, instruction, self->page->mnemonic_width,
		                           !style->offsets);
	} else if (row->kind == CODE_SOURCE) {
		if (style->line_numbers)
			strbuf_printf(text, "%-4u ", row->number);
		strbuf_puts(text, row->text + strspn(row->text, " \t\f\v"));
	} else if (row->kind == CODE_FILE) {
		strbuf_printf(text, "// %s", style->full_paths ? row->text : path_base_name(row->text));
	} else if (row->kind == CODE_CASES) {
		render_case_labels(text, function, &self->page->explanation, row->instruction);
	} else if (row->kind == CODE_COLD) {
		strbuf_printf(text, "%s:", image_symbol_name(function->image, function->cold));
	}
}

static void put_loop(const struct code_view *self, uint32_t loop, struct line *line)
{
	const struct loop_cost *cost = &self->page->explanation.loop_costs[loop];
	double share = loop_share(self, cost->cost.total);
	size_t column = loop_column(self);
	if (self->page->annotation.column_count)
		line_printf(line, share > NOTABLE_PERCENT ? LOOK_STRONG : LOOK_FAINT, "%.2f%% ", share);
	if (self->page->annotation.column_count)
		line_printf(line, LOOK_FAINT, "of %s ", whole_name(self));
	if (self->page->annotation.column_count > 1)
		line_printf(line, LOOK_FAINT, "[%zu] ", column);
	if (self->page->annotation.column_count)
		line_puts(line, LOOK_FAINT, "in ");
	put_loop_name(self, loop, LOOK_STRUCTURE, line);
	if (shows_calls(self))
		line_printf(line, LOOK_STRUCTURE, ", %.2f%% with calls",
		            explanation_call_percent(&self->page->explanation, &self->page->annotation,
		                                     column, cost->with_calls[column],
		                                     self->browser->style.percent_type));
	if (!shows_part(self, EXPLAIN_EXACT))
		return;
	AUTO(strbuf_free) struct strbuf trips = {0};
	render_loop_trips(&trips, cost);
	line_printf(line, LOOK_STRUCTURE, ", %s", strbuf_string(&trips));
}

static void put_remarks(const struct code_view *self, uint32_t index, struct line *line)
{
	const struct instruction *instruction = instruction_at(self, index);
	const destination_vec *all = destinations_of(self, index);
	bool is_named = instruction->decoded.reference == REFERENCE_BRANCH;
	/* A call stack may skip the real callee, so it shows only what ran under the call. */
	const char *opening = !leaves_function(instruction) ? "  interrupted by "
	                      : all && all->items->counts   ? "  under "
	                                                    : "  → ";
	for (size_t i = 0; all && !is_named && i < MIN(all->count, LISTED_DESTINATIONS + 1); i++) {
		line_puts(line, LOOK_STRUCTURE, i ? ", " : opening);
		if (i < LISTED_DESTINATIONS)
			put_destination(self, all, i, line);
		else
			line_printf(line, LOOK_STRUCTURE, "%zu more", all->count - i);
	}
	if (self->browser->shows_locations) {
		line_puts(line, LOOK_PLAIN, "  ");
		put_position(self,
		             image_line_at(self->page->annotation.function.image, instruction->address),
		             LOOK_FAINT, line);
	}
}

static enum look row_look(const struct code_view *self, const struct code_row *row)
{
	const struct code_page *page = self->page;
	const uint32_t *source_row_of = page->explanation.source_row_of;
	if (row->kind != CODE_INSTRUCTION)
		return row->kind == CODE_SOURCE || row->kind == CODE_FILE ? LOOK_FAINT : LOOK_STRUCTURE;
	if (shows_part(self, EXPLAIN_LINES) &&
	    source_row_of[row->instruction] == source_row_of[cursor_index(self)])
		return LOOK_STRONG;
	if (shows_part(self, EXPLAIN_EXACT) && !page->explanation.exact[row->instruction].executions)
		return LOOK_FAINT;
	return look_of_share(annotation_peak(&page->annotation,
	                                     annotation_counts(&page->annotation, row->instruction),
	                                     self->browser->style.percent_type));
}

static void put_accesses(const struct code_view *self, uint32_t index, struct line *line)
{
	const struct annotate_style *style = &self->browser->style;
	AUTO(strbuf_free) struct strbuf text = {0};
	const struct code_samples *samples = self->page->samples;
	render_accesses(samples->shows_accesses ? &samples->accesses : samples->scope->accesses ?: style->accesses, style->operand_types,
	                &self->page->annotation.function, instruction_at(self, index)->address, "  // ",
	                &text);
	line_puts(line, LOOK_STRUCTURE, strbuf_string(&text));
}

void put_code_row(struct tui_view *view, size_t index, struct line *line)
{
	const struct code_view *self = code_view_of(view);
	const struct code_row *row = &self->page->rows.items[index];
	const struct loops *loops = &self->page->explanation.loops;
	put_figures(self, row->kind == CODE_INSTRUCTION ? row->instruction : NO_ID, line);
	for (uint32_t level = 0; shows_part(self, EXPLAIN_LOOPS) && level < loops->levels; level++)
		line_puts(line, LOOK_STRUCTURE,
		          bracket_text(loop_bracket(loops, row->instruction, level), row, level, loops));
	line_puts(line, LOOK_PLAIN, " ");
	put_label(self, row, line);
	put_arrow(self, index, line);
	AUTO(strbuf_free) struct strbuf text = {0};
	code_row_text(self, row, &text);
	line_puts(line, row_look(self, row), strbuf_string(&text));
	if (row->kind == CODE_LOOP)
		put_loop(self, row->number, line);
	else if (row->kind == CODE_INSTRUCTION)
		put_remarks(self, row->instruction, line);
	if (row->kind == CODE_INSTRUCTION)
		put_accesses(self, row->instruction, line);
}

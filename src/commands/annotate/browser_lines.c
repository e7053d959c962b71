/* The lines of the annotation browser. */
#include "base/text.h"
#include "commands/annotate/browser.h"
#include "tui/table_lines.h"

enum {
	LISTED_LOOPS = 3,
	LISTED_DESTINATIONS = 3,
	JUMP_COUNT_WIDTH = 3,
	FIGURE_WIDTH = 7,
	LONG_FIGURE_WIDTH = 12,
	WIDTH_FOR_CALLS_BESIDE_SOURCE = 120,
};

static int figure_width(const struct code_view *self)
{
	return self->browser->style.measure == SHOW_PERIOD ? LONG_FIGURE_WIDTH : FIGURE_WIDTH;
}

void put_counts(const struct code_view *self, const struct counts *counts, bool includes_calls,
                struct line *line)
{
	const struct listing *listing = self->listing;
	bool has_samples = listing_has_samples(listing, counts);
	for (size_t event = 0; event < listing->event_count; event++) {
		struct cell cell =
		    has_samples ? listing_figure(listing, counts, event, includes_calls) : (struct cell){0};
		line_put_cell(line, cell, figure_width(self));
		line_puts(line, cell.look, " ");
	}
}

void put_counts_header(const struct code_view *self, const char *title, struct line *line)
{
	size_t count = self->listing->event_count;
	for (size_t column = 0; column < count; column++) {
		if (count == 1)
			line_printf(line, LOOK_STRONG, "%*s ", figure_width(self), title);
		else
			line_printf(line, LOOK_STRONG, "%*s %zu ", figure_width(self) - 2, title, column);
	}
}

static bool shows_calls(const struct code_view *self)
{
	const struct listing *listing = self->listing;
	bool has_room = !listing_shows(listing, ANALYZE_LINES) ||
	                screen_whole().width >= WIDTH_FOR_CALLS_BESIDE_SOURCE;
	return listing_shows(listing, ANALYZE_CALLS) && listing->analysis.has_calls && has_room;
}

/* Writes the figures that stand before a row's text, or their titles if `row` is NULL. */
static void put_columns(const struct code_view *self, const struct listing_row *row,
                        struct line *line)
{
	const struct listing *listing = self->listing;
	AUTO(strbuf_free) struct strbuf scratch = {0};
	AUTO_VEC listing_column_vec columns = {0};
	listing_columns(listing, self->browser->shows_cycle_range ? IN_RANGE_BROWSER : IN_PLAIN_BROWSER,
	                shows_calls(self) ? 0 : ANALYZE_CALLS, &columns);
	/* Beside an event's number there is room for five letters. */
	if (listing->event_count > 1 && listing->style->measure != SHOW_PERIOD)
		columns.items->title = listing->style->measure == SHOW_PERCENT ? "Share" : "Count";
	bool has_figures = row && row->kind == ROW_INSTRUCTION;
	vec_each (column, &columns) {
		const struct column_provider *provider = column->provider;
		if (provider->counts && !row) {
			put_counts_header(self, column->title, line);
		} else if (provider->counts) {
			put_counts(self, has_figures ? provider->counts(listing, row->instruction) : NULL,
			           provider->includes_calls, line);
		} else {
			struct cell cell = has_figures
			                       ? listing_cell(listing, column, row->instruction, &scratch)
			                   : row ? (struct cell){0}
			                         : cell_with_look(cell_text(column->title), LOOK_STRONG);
			line_put_cell(line, cell, column->width);
			line_puts(line, cell.look, column->fills_gap ? "" : " ");
		}
	}
}

void put_destination(const struct code_view *self, const destination_vec *all, size_t index,
                     struct line *line)
{
	AUTO(strbuf_free) struct strbuf text = {0};
	listing_put_destination(&text, self->listing, &all->items[index]);
	if (all->count > 1)
		strbuf_printf(&text, " %.0f%%", listing_destination_share(self->listing, all, index));
	if (!all->items[index].counts)
		strbuf_printf(&text, " ×%" PRIu64, all->items[index].count);
	line_puts(line, LOOK_STRUCTURE, strbuf_string(&text));
}

void put_position(const struct code_view *self, struct source_position position, enum look look,
                  struct line *line)
{
	if (position.file)
		line_printf(line, look, "%s:%u", listing_path(self->listing, position.file->path),
		            position.line);
}

void put_loop_name(const struct code_view *self, uint32_t loop, enum look look, struct line *line)
{
	AUTO(strbuf_free) struct strbuf name = {0};
	listing_put_loop_name(&name, self->listing, loop);
	line_puts(line, look, strbuf_string(&name));
}

/* What the shares are of. */
static const char *whole_name(const struct code_view *self)
{
	return self->browser->style.percent_type & PERCENT_GLOBAL_PERIOD ? "all" : "function";
}

static const char *column_event(const struct code_view *self, size_t column)
{
	const struct session *session = self->samples->scope->session;
	return session_event(session, self->listing->events[column].event)->name;
}

static void put_totals(const struct code_view *self, struct line *line)
{
	const struct listing *listing = self->listing;
	const struct code_scope *scope = self->samples->scope;
	bool is_of_line = scope->selection->data.count;
	for (size_t column = 0; column < listing->event_count; column++) {
		line_puts(line, LOOK_PLAIN, column ? ", " : "Samples: ");
		if (listing->event_count > 1)
			line_printf(line, LOOK_STRONG, "[%zu] ", column);
		line_printf(line, LOOK_PLAIN, "%" PRIu64 " of '%s' (%.2f%% of %s)",
		            listing->totals[column].samples, column_event(self, column),
		            listing_global_share(listing, listing->totals, column),
		            is_of_line ? "this line" : "all");
	}
	line_printf(line, LOOK_PLAIN, ", [percent: %s]",
	            percent_type_name(self->browser->style.percent_type));
	struct ipc_summary ipc = self->listing->analysis.ipc;
	if (listing_shows(self->listing, ANALYZE_BRANCHES) && ipc.ipc > 0)
		line_printf(line, LOOK_PLAIN, ", IPC %.2f over %.1f%% of the code", ipc.ipc, ipc.coverage);
}

/* Each loop has the figure that ranks it: without the loops inside, but with what it calls. */
static void put_hottest_loops(const struct code_view *self, line_vec *lines)
{
	const struct analysis *analysis = &self->listing->analysis;
	const struct listing *listing = self->listing;
	bool has_calls = analysis->has_calls;
	size_t column =
	    listing_leading_event(listing, has_calls ? analysis->with_calls : listing->totals);
	for (size_t i = 0; i < MIN(analysis->loops.all.count, LISTED_LOOPS); i++) {
		uint32_t loop = analysis->hottest_loops[i];
		const struct loop_cost *cost = &analysis->loop_costs[loop];
		double share = listing_share(listing, has_calls ? cost->own_with_calls : cost->cost.self,
		                             column, has_calls);
		if (share == 0)
			return;
		struct line *line = i ? vec_last(lines) : vec_add(lines);
		line_puts(line, LOOK_PLAIN, i ? ", " : "Hottest loops");
		if (!i && listing->event_count > 1)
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
	const struct listing *listing = self->listing;
	const struct function *function = &listing->function;
	const struct code_scope *scope = self->samples->scope;
	line_printf(
	    vec_add(lines), LOOK_PLAIN, "%s  %s",
	    name_in_view(self, &self->names, image_symbol_name(function->image, function->symbol)),
	    image_long_name(function->image));
	if (self->version_count > 1)
		line_printf(vec_add(lines), LOOK_STRUCTURE,
		            "One of %zu compiled versions with samples; < and > lead to the others",
		            self->version_count);
	if (scope->heading)
		line_printf(vec_add(lines), LOOK_STRUCTURE, "Counting %s%s", scope->heading,
		            self->narrow   ? " (w narrows)"
		            : scope->wider ? " (w widens)"
		                           : "");
	if (!listing->event_count)
		return;
	put_totals(self, vec_add(lines));
	AUTO(strbuf_free) struct strbuf caveats = {0};
	listing_put_caveats(&caveats, listing);
	strbuf_puts(&caveats, listing_ipc_note(listing));
	lines_add_text(lines, LOOK_FAINT, strbuf_string(&caveats), screen_whole().width);
	if (shows_calls(self))
		line_printf(vec_add(lines), LOOK_PLAIN,
		            "Calls: of the %" PRIu64 " samples in or under this function",
		            listing->analysis.with_calls[0].samples);
	if (listing_shows(self->listing, ANALYZE_LOOPS))
		put_hottest_loops(self, lines);
	put_columns(self, NULL, lines_add_headings(lines));
}

/* The inline stack of the cursor's instruction, innermost first. */
void put_code_foot(struct tui_view *view, line_vec *lines)
{
	const struct code_view *self = code_view_of(view);
	const struct function *function = &self->listing->function;
	if (!image_has_debug_info(function->image))
		return;
	struct line *line = vec_add(lines);
	uint64_t address = listing_instruction(self->listing, cursor_index(self))->address;
	struct source_position position = image_line_at(function->image, address);
	const struct inlined_call *innermost = image_inlined_at(function->image, address);
	const char *real = image_symbol_name(function->image, function->symbol);
	AUTO(short_names_free) struct short_names names = {0};
	short_names_add(&names, real);
	for (const struct inlined_call *call = innermost; call; call = call->caller)
		short_names_add(&names, image_inlined_name(function->image, call));
	short_names_settle(&names);
	for (const struct inlined_call *call = innermost; call; call = call->caller) {
		line_printf(line, LOOK_STRUCTURE, "%s ",
		            name_in_view(self, &names, image_inlined_name(function->image, call)));
		put_position(self, position, LOOK_PLAIN, line);
		line_puts(line, LOOK_FAINT, " in ");
		position = call->call_site;
	}
	line_printf(line, LOOK_STRUCTURE, "%s ", name_in_view(self, &names, real));
	put_position(self, position, LOOK_PLAIN, line);
}

/* A bracket opens in the row that names its loop, just above the first instruction. */
static const char *bracket_text(enum bracket bracket, const struct listing_row *row, uint32_t level,
                                const struct loops *loops)
{
	bool starts = bracket == BRACKET_OPEN || bracket == BRACKET_SINGLE;
	if (bracket == BRACKET_NONE || bracket == BRACKET_GAP)
		return bracket == BRACKET_GAP ? "·" : " ";
	if (row->kind == ROW_INSTRUCTION)
		return bracket == BRACKET_CLOSE || bracket == BRACKET_SINGLE ? "╰" : "│";
	if (!starts || row->kind == ROW_SOURCE || row->kind == ROW_FILE)
		return "│";
	if (row->kind != ROW_LOOP)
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
	const struct function *function = &self->listing->function;
	if (shows_addresses(self))
		return hex_width(MAX(function->symbol->end, function->cold ? function->cold->end : 0));
	int cold = hex_width(function->cold_bytes.size) + (int)strlen(COLD_LABEL_PREFIX);
	return MAX(hex_width(function->bytes.size), function->cold ? cold : 0);
}

static void put_label(const struct code_view *self, const struct listing_row *row,
                      struct line *line)
{
	const struct annotate_style *style = &self->browser->style;
	const struct instruction *instruction = listing_instruction(self->listing, row->instruction);
	int width = label_width(self);
	int end = line->width + (style->jump_counts ? JUMP_COUNT_WIDTH + 1 : 0) + width + 1;
	if (row->kind == ROW_INSTRUCTION) {
		if (style->jump_counts && instruction->jump_sources)
			line_printf(line, LOOK_STRONG, "%*u ", JUMP_COUNT_WIDTH, instruction->jump_sources);
		line_pad(line, end - width - 1);
		AUTO(strbuf_free) struct strbuf label = {0};
		if (shows_addresses(self))
			strbuf_hex(&label, instruction->address, 0, ' ');
		else if (listing_has_label(self->listing, row->instruction))
			render_label(&label, &self->listing->function, instruction);
		if (label.size)
			line_printf(line, LOOK_ADDRESS, "%*s:", width, strbuf_string(&label));
	}
	line_pad(line, end);
}

/* The jump under the cursor is drawn to its target; other rows say only which way they go. */
static void put_arrow(const struct code_view *self, size_t index, struct line *line)
{
	const struct listing *listing = self->listing;
	const struct listing_row *row = &listing->rows.items[index];
	uint32_t target = listing_instruction(self->listing, cursor_index(self))->jump_index;
	size_t from = self->view.cursor, to = from;
	if (target != NO_ID && !self->browser->hides_jumps &&
	    from == listing->row_of[cursor_index(self)])
		to = listing->row_of[target];
	if (from != to && (index == from || index == to)) {
		line_puts(line, LOOK_STRONG, index == MIN(from, to) ? "┌─" : "└─");
		line_puts(line, LOOK_STRONG, index == to ? "→" : "─");
		return;
	}
	line_puts(line, LOOK_STRONG, index > MIN(from, to) && index < MAX(from, to) ? "│" : " ");
	line_printf(line, LOOK_PLAIN, "%s ",
	            arrow_glyph(row->kind == ROW_INSTRUCTION
	                            ? instruction_arrow(listing_instruction(listing, row->instruction))
	                            : ARROW_NONE));
}

void code_row_text(const struct code_view *self, const struct listing_row *row, struct strbuf *text)
{
	const struct annotate_style *style = &self->browser->style;
	const struct function *function = &self->listing->function;
	if (row->kind == ROW_INSTRUCTION) {
		spell_instruction_at(self, row->instruction);
		struct instruction shown = *listing_instruction(self->listing, row->instruction);
		shown.target.name = name_in_view(self, &self->names, shown.target.name);
		if (style->encodings)
			render_encoding(text, function, &shown);
		render_compact_instruction(text, function, &shown, self->mnemonic_width, !style->offsets);
	} else if (row->kind == ROW_SOURCE) {
		if (style->line_numbers)
			strbuf_printf(text, "%-4u ", row->number);
		strbuf_puts(text, row->text);
	} else {
		listing_put_heading(text, self->listing, row);
	}
}

static void put_loop(const struct code_view *self, uint32_t loop, struct line *line)
{
	const struct listing *listing = self->listing;
	const struct loop_cost *cost = &listing->analysis.loop_costs[loop];
	size_t event = listing_leading_event(listing, listing->totals);
	if (listing->event_count) {
		double share = listing_share(listing, cost->cost.total, event, false);
		line_printf(line, share > NOTABLE_PERCENT ? LOOK_STRONG : LOOK_FAINT, "%.2f%% ", share);
		line_printf(line, LOOK_FAINT, "of %s ", whole_name(self));
		if (listing->event_count > 1)
			line_printf(line, LOOK_FAINT, "[%zu] ", event);
		line_puts(line, LOOK_FAINT, "in ");
	}
	AUTO(strbuf_free) struct strbuf text = {0};
	listing_put_loop_name(&text, listing, loop);
	if (shows_calls(self))
		strbuf_printf(&text, ", %.2f%% with calls",
		              listing_share(listing, cost->with_calls, event, true));
	listing_put_loop_findings(&text, listing, loop, ", ");
	line_puts(line, LOOK_STRUCTURE, strbuf_string(&text));
}

/* Lists the first of the destinations that Enter offers, unless the instruction names its own. */
static void put_destinations(const struct code_view *self, uint32_t index, struct line *line)
{
	const struct decoded *decoded = &listing_instruction(self->listing, index)->decoded;
	const destination_vec *all = listing_destinations(self->listing, index);
	if (!all || decoded->reference == REFERENCE_BRANCH ||
	    (all->items->counts && !flow_is_call(decoded->flow)))
		return;
	for (size_t i = 0; i < MIN(all->count, LISTED_DESTINATIONS + 1); i++) {
		/* A call stack may skip the real callee, so it shows only what ran under the call. */
		line_puts(line, LOOK_STRUCTURE, i ? ", " : all->items->counts ? "  under " : "  → ");
		if (i < LISTED_DESTINATIONS)
			put_destination(self, all, i, line);
		else
			line_printf(line, LOOK_STRUCTURE, "%zu more", all->count - i);
	}
}

static void put_remarks(const struct code_view *self, uint32_t index, struct line *line)
{
	const struct instruction *instruction = listing_instruction(self->listing, index);
	put_destinations(self, index, line);
	if (self->browser->shows_locations) {
		line_puts(line, LOOK_PLAIN, "  ");
		put_position(self, image_line_at(self->listing->function.image, instruction->address),
		             LOOK_FAINT, line);
	}
	/* Loops have their own rows, the last line has the inlined calls, and destinations are above.
	 */
	uint32_t said = ANALYZE_LOOPS | ANALYZE_INLINES | ANALYZE_BRANCHES | ANALYZE_EXACT |
	                (flow_is_call(instruction->decoded.flow) ? ANALYZE_CALLS : 0);
	AUTO(strbuf_free) struct strbuf text = {0};
	listing_put_remarks(&text, self->listing, index, ~said, "  // ");
	line_puts(line, LOOK_STRUCTURE, strbuf_string(&text));
}

static enum look row_look(const struct code_view *self, const struct listing_row *row)
{
	const struct listing *listing = self->listing;
	const uint32_t *source_row_of = listing->analysis.source_row_of;
	if (row->kind != ROW_INSTRUCTION)
		return row->kind == ROW_SOURCE || row->kind == ROW_FILE ? LOOK_FAINT : LOOK_STRUCTURE;
	if (listing_shows(self->listing, ANALYZE_LINES) &&
	    source_row_of[row->instruction] == source_row_of[cursor_index(self)])
		return LOOK_STRONG;
	if (listing_never_ran(listing, row->instruction))
		return LOOK_FAINT;
	return look_of_share(listing_peak(listing, listing_counts(listing, row->instruction)));
}

void put_code_row(struct tui_view *view, size_t index, struct line *line)
{
	const struct code_view *self = code_view_of(view);
	const struct listing_row *row = &self->listing->rows.items[index];
	const struct loops *loops = &self->listing->analysis.loops;
	put_columns(self, row, line);
	for (uint32_t level = 0; listing_shows(self->listing, ANALYZE_LOOPS) && level < loops->levels;
	     level++)
		line_puts(line, LOOK_STRUCTURE,
		          bracket_text(loop_bracket(loops, row->instruction, level), row, level, loops));
	line_puts(line, LOOK_PLAIN, " ");
	put_label(self, row, line);
	put_arrow(self, index, line);
	AUTO(strbuf_free) struct strbuf text = {0};
	code_row_text(self, row, &text);
	line_puts(line, row_look(self, row), strbuf_string(&text));
	if (row->kind == ROW_LOOP)
		put_loop(self, row->number, line);
	else if (row->kind == ROW_INSTRUCTION)
		put_remarks(self, row->instruction, line);
}

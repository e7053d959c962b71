/* The annotation browser's other ways to see a function: by loop, by inlined call and by line. */
#include "commands/annotate/browser.h"

enum {
	INDENT = 2,
	SOURCE_TAB_WIDTH = 4,
};

/* A list of a function's parts. The cursor of the code follows its own. */
struct part_list {
	struct tui_view view;
	struct code_view *code;
	size_t start;             /* the code's cursor, to go back to */
	struct short_names names; /* of the inlined calls */
};

static struct code_view *code_of(const struct tui_view *view)
{
	return ((const struct part_list *)view)->code;
}

static const struct analysis *analysis_of(const struct tui_view *view)
{
	return &code_of(view)->listing->analysis;
}

static void put_cost_headers(struct tui_view *view, const char *title, line_vec *lines)
{
	line_puts(vec_add(lines), LOOK_PLAIN, title);
	put_counts_header(code_of(view), "Total", lines_add_headings(lines));
	put_counts_header(code_of(view), "Self", vec_last(lines));
}

static void put_cost(struct tui_view *view, const struct cost *cost, uint32_t depth,
                     struct line *line)
{
	put_counts(code_of(view), cost->total, false, line);
	put_counts(code_of(view), cost->self, false, line);
	line_pad(line, line->width + 1 + (int)depth * INDENT);
}

static struct error *stay(struct tui_view *view)
{
	view->is_done = true;
	return NULL;
}

static struct error *go_back(struct tui_view *view)
{
	tui_go_to(&code_of(view)->view, ((struct part_list *)view)->start);
	return stay(view);
}

static const struct tui_action list_actions[] = {
    {"Enter", "stay at its hottest instruction", .run = stay, .hint = "Enter go there"},
    {"q Esc", "go back to where the cursor was", .run = go_back},
    {0},
};

static struct error *run_list(struct code_view *code, const struct tui_operations *operations,
                              size_t count, size_t first)
{
	struct part_list list = {
	    {operations, count, .top = SIZE_MAX / 2}, code, .start = code->view.cursor};
	vec_each (node, &code->listing->analysis.inlines)
		short_names_add(&list.names, node->name);
	short_names_settle(&list.names);
	tui_go_to(&list.view, first);
	operations->moved(&list.view);
	struct error *error = tui_run(code->view.tui, &list.view);
	short_names_free(&list.names);
	return error;
}

/* Moves to the hottest of the part's own instructions, if any of those has samples. */
static void go_to_part(struct code_view *code, const uint32_t *part_of, uint32_t part,
                       const struct cost *cost)
{
	AUTO_VEC u32_vec ranked = {0};
	listing_rank_instructions(code->listing, &ranked);
	size_t at = 0;
	while (at < ranked.count && part_of[ranked.items[at]] != part)
		at++;
	go_to_instruction(code, at < ranked.count ? ranked.items[at] : cost->hottest);
}

static void put_loops_head(struct tui_view *view, line_vec *lines)
{
	put_cost_headers(view, "Loops, by their own cost; Total is with the loops inside", lines);
}

static void put_loop_row(struct tui_view *view, size_t index, struct line *line)
{
	const struct analysis *analysis = analysis_of(view);
	uint32_t id = analysis->hottest_loops[index];
	const struct loop *loop = &analysis->loops.all.items[id];
	put_cost(view, &analysis->loop_costs[id].cost, 0, line);
	put_loop_name(code_of(view), id, LOOK_PLAIN, line);
	line_printf(line, LOOK_FAINT, ", %u instruction%s", loop->size, loop->size == 1 ? "" : "s");
	if (loop->parent != NO_ID) {
		line_puts(line, LOOK_FAINT, ", inside ");
		put_loop_name(code_of(view), loop->parent, LOOK_FAINT, line);
	}
}

static void follow_loop(struct tui_view *view)
{
	const struct analysis *analysis = analysis_of(view);
	uint32_t loop = analysis->hottest_loops[view->cursor];
	go_to_part(code_of(view), analysis->loops.innermost, loop, &analysis->loop_costs[loop].cost);
}

struct error *choose_loop(struct tui_view *view)
{
	static const struct tui_operations operations = {list_actions, PLACEMENT_LOWER,
	                                                 .row = put_loop_row, .head = put_loops_head,
	                                                 .moved = follow_loop};
	struct code_view *code = code_view_of(view);
	TRY(analyze_code(code, ANALYZE_LOOPS));
	size_t count = code->listing->analysis.loops.all.count;
	return count ? run_list(code, &operations, count, 0) : error_new("This function has no loop");
}

static void put_inlines_head(struct tui_view *view, line_vec *lines)
{
	put_cost_headers(view, "Inlined calls", lines);
}

static void put_inline_row(struct tui_view *view, size_t index, struct line *line)
{
	const struct inline_node *node = &analysis_of(view)->inlines.items[index];
	put_cost(view, &node->cost, node->depth, line);
	line_printf(line, LOOK_PLAIN, "%s  ",
	            name_in_view(code_of(view), &((struct part_list *)view)->names, node->name));
	if (node->call)
		put_position(code_of(view), node->call->call_site, LOOK_FAINT, line);
}

static void follow_inline(struct tui_view *view)
{
	const struct analysis *analysis = analysis_of(view);
	go_to_part(code_of(view), analysis->inline_of, view->cursor,
	           &analysis->inlines.items[view->cursor].cost);
}

static struct error *need_debug_info(struct code_view *code, uint32_t part)
{
	struct image *image = code->listing->function.image;
	if (!image_has_debug_info(image))
		return error_new("%s has no debug information; build it with -g", image_short_name(image));
	return analyze_code(code, part);
}

struct error *choose_inline(struct tui_view *view)
{
	static const struct tui_operations operations = {
	    list_actions, PLACEMENT_LOWER, .row = put_inline_row, .head = put_inlines_head,
	    .moved = follow_inline};
	struct code_view *code = code_view_of(view);
	const struct analysis *analysis = &code->listing->analysis;
	TRY(need_debug_info(code, ANALYZE_INLINES));
	if (analysis->inlines.count < 2)
		return error_new("Nothing is inlined into this function");
	return run_list(code, &operations, analysis->inlines.count,
	                analysis->inline_of[cursor_index(code)]);
}

static void put_source_row(const struct code_view *code, size_t index, struct line *line)
{
	const struct source_row *row = &code->listing->analysis.source.items[index];
	put_counts(code, row->counts, false, line);
	if (row->kind == SOURCE_GAP) {
		line_puts(line, LOOK_FAINT, " ...");
	} else if (row->kind == SOURCE_FILE) {
		line_puts(line, LOOK_STRUCTURE,
		          row->file ? listing_path(code->listing, row->file->path) : "(no known line)");
	} else {
		line_printf(line, LOOK_ADDRESS, "%4u ", row->line);
		const char *text = row->text ? row->text : "";
		size_t tabs = strspn(text, "\t");
		line_pad(line, line->width + (int)tabs * SOURCE_TAB_WIDTH);
		line_puts(line, row->counts ? LOOK_PLAIN : LOOK_FAINT, text + tabs);
	}
}

/* The first of `height` rows that have `row` in their middle. */
static size_t top_around(size_t row, size_t count, size_t height)
{
	return MIN(row - MIN(row, height / 2), count - MIN(count, height));
}

void put_source_pane(struct tui_view *view, int height, line_vec *lines)
{
	const struct code_view *code = code_view_of(view);
	const struct analysis *analysis = &code->listing->analysis;
	if (!listing_shows(code->listing, ANALYZE_LINES))
		return;
	size_t linked = analysis->source_row_of[cursor_index(code)], count = analysis->source.count;
	for (size_t i = top_around(linked, count, height); i < count && (int)lines->count < height;
	     i++) {
		struct line *line = vec_add(lines);
		line_puts(line, LOOK_STRONG, i == linked ? "▸" : " ");
		put_source_row(code, i, line);
		if (i == linked)
			line_restyle(line, 0, LOOK_STRONG);
	}
}

static void put_focused_source_row(struct tui_view *view, size_t index, struct line *line)
{
	line_puts(line, LOOK_PLAIN, " ");
	put_source_row(code_of(view), index, line);
}

static void put_source_head(struct tui_view *view, line_vec *lines)
{
	put_code_head(&code_of(view)->view, lines);
}

static void put_source_foot(struct tui_view *view, line_vec *lines)
{
	put_code_foot(&code_of(view)->view, lines);
}

static void put_code_pane(struct tui_view *view, int height, line_vec *lines)
{
	struct tui_view *code = &code_of(view)->view;
	if (code->cursor < code->top || code->cursor >= code->top + height)
		code->top = top_around(code->cursor, code->row_count, height);
	for (size_t i = code->top; i < code->row_count && (int)lines->count < height; i++) {
		put_code_row(code, i, vec_add(lines));
		if (i == code->cursor)
			vec_last(lines)->glyphs.items[0] = (struct glyph){'>', 1, LOOK_STRONG, false};
	}
}

static void follow_line(struct tui_view *view)
{
	const struct analysis *analysis = analysis_of(view);
	struct code_view *code = code_of(view);
	uint32_t hottest = analysis->source.items[view->cursor].hottest;
	if (hottest != NO_ID && analysis->source_row_of[cursor_index(code)] != view->cursor)
		go_to_instruction(code, hottest);
}

struct error *toggle_source_pane(struct tui_view *view)
{
	struct code_view *code = code_view_of(view);
	if (listing_shows(code->listing, ANALYZE_LINES)) {
		code->browser->style.parts &= ~ANALYZE_LINES;
		return NULL;
	}
	TRY(need_debug_info(code, ANALYZE_LINES));
	code->browser->style.parts |= ANALYZE_LINES;
	tui_say(view->tui, "v moves the cursor to the source and back");
	return NULL;
}

struct error *browse_source(struct tui_view *view)
{
	static const struct tui_action actions[] = {{"v Enter",
	                                             "move the cursor back to the instructions",
	                                             .run = stay, .hint = "v back to the instructions"},
	                                            {0}};
	static const struct tui_operations operations = {actions,

	                                                 .has_side_on_left = true,
	                                                 .row = put_focused_source_row,
	                                                 .head = put_source_head,
	                                                 .foot = put_source_foot,
	                                                 .side = put_code_pane,
	                                                 .moved = follow_line};
	struct code_view *code = code_view_of(view);
	const struct analysis *analysis = &code->listing->analysis;
	TRY(need_debug_info(code, ANALYZE_LINES));
	code->browser->style.parts |= ANALYZE_LINES;
	return run_list(code, &operations, analysis->source.count,
	                analysis->source_row_of[cursor_index(code)]);
}

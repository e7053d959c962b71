/* The keys of the report browser. */
#include "commands/report/browser.h"
#include "base/text.h"
#include "commands/inspect/inspect.h"

#include <unistd.h>

enum {
	STAGE_TICK_MS = 40
};

static const struct report *report_of(const struct tui_view *view)
{
	return report_view_of(view)->report;
}

static bool has_frames(const struct tui_view *view)
{
	return report_of(view)->profile.dimensions &
	       (BIT(DIM_LOCATION) | BIT(DIM_BRANCH_FROM) | BIT(DIM_BRANCH_TO));
}

static bool has_paths(const struct tui_view *view)
{
	return report_view_of(view)->stages || report_of(view)->plan.paths;
}

/* The columns of --branch-history have no meaning for another source. */
static bool can_switch_stacks(const struct tui_view *view)
{
	return has_paths(view) && !report_of(view)->options.graph.branch_counts;
}

static bool can_fold(const struct tui_view *view)
{
	const struct report_stages *stages = report_view_of(view)->stages;
	if (stages && stages->stages[STAGE_STACKS].options.graph.layout != GRAPH_NONE)
		return true;
	return report_has_graphs(report_of(view)) || report_of(view)->levels.count > 1;
}

static bool has_several_tables(const struct tui_view *view)
{
	return report_of(view)->tables.count > 1;
}

static bool has_group(const struct tui_view *view)
{
	const struct report_table *table = shown_table(report_view_of(view));
	return table && table->events.count > 1;
}

static struct error *annotate(struct tui_view *view)
{
	struct report_view *self = report_view_of(view);
	TRY(reach_stage(self, STAGE_ADDRESSES));
	uint32_t frame_id = cursor_function(self, DIM_LOCATION);
	if (frame_id == NO_ID)
		frame_id = cursor_function(self, DIM_BRANCH_FROM);
	return annotate_frame(self, frame_id == NO_ID ? cursor_function(self, DIM_BRANCH_TO) : frame_id,
	                      NULL);
}

static struct error *show_neighbours(struct tui_view *view)
{
	TRY(reach_stage(report_view_of(view), STAGE_STACKS));
	uint32_t frame_id = cursor_function(report_view_of(view), DIM_LOCATION);
	return frame_id == NO_ID ? error_new("There is no function here")
	                         : browse_neighbours(report_view_of(view), frame_id);
}

static struct error *toggle_zoom(struct report_view *self, struct zoom zoom, const char *lack)
{
	if (find_zoom(self, zoom.kind))
		return set_zoom(self, (struct zoom){.kind = zoom.kind});
	return zoom.name ? set_zoom(self, zoom) : error_new("%s", lack);
}

static struct error *zoom_image(struct tui_view *view)
{
	struct report_view *self = report_view_of(view);
	return toggle_zoom(self, image_zoom(self), "There is no binary to zoom into here");
}

static struct error *zoom_kernel(struct tui_view *view)
{
	struct report_view *self = report_view_of(view);
	return toggle_zoom(self, kernel_zoom(self), "No sample is in the kernel");
}

static struct error *zoom_task(struct tui_view *view)
{
	struct report_view *self = report_view_of(view);
	struct zoom zoom = task_zoom(self);
	return zoom.name || find_zoom(self, zoom.kind) ? toggle_zoom(self, zoom, "")
	                                               : choose_thread(view);
}

static bool is_zoomed(const struct tui_view *view)
{
	return report_view_of(view)->zooms.count;
}

static struct error *zoom_out(struct tui_view *view)
{
	struct report_view *self = report_view_of(view);
	return set_zoom(self, (struct zoom){.kind = vec_last(&self->zooms)->kind});
}

static struct error *confirm_leaving(struct tui_view *view)
{
	AUTO(lines_free) line_vec choices = {0};
	lines_add_text(&choices, LOOK_PLAIN, "Yes\nNo", 0);
	view->is_done = tui_choose(view->tui, "Leave the report?", &choices, 0) == 0;
	return NULL;
}

static struct error *filter_symbols(struct tui_view *view)
{
	AUTO(strbuf_free) struct strbuf text = {0};
	if (!tui_ask(view->tui, "Show symbols with (nothing for all):", &text))
		return NULL;
	if (!text.size)
		report_view_of(view)->given.symbol_text = NULL;
	return set_zoom(report_view_of(view),
	                (struct zoom){ZOOM_SYMBOL, .name = text.size ? strbuf_string(&text) : NULL});
}

static struct error *fold_item(struct report_view *self, bool deep)
{
	TRY(reach_stage(self, STAGE_STACKS));
	const struct outline_item *item = cursor_item(self);
	if (!item || item->sign == FOLD_NONE)
		return NULL;
	outline_fold(&self->outline, item, item->sign == FOLD_CLOSED, deep);
	relist(self);
	return NULL;
}

static struct error *fold_level(struct tui_view *view)
{
	return fold_item(report_view_of(view), false);
}

static struct error *fold_deep(struct tui_view *view)
{
	return fold_item(report_view_of(view), true);
}

static struct error *fold_all(struct tui_view *view)
{
	outline_fold(&report_view_of(view)->outline, NULL, tui_pressed(view, "E"), true);

	relist(report_view_of(view));
	return NULL;
}

static struct error *switch_event(struct tui_view *view)
{
	struct report_view *self = report_view_of(view);
	size_t count = self->report->tables.count, at = shown_table(self) - self->report->tables.items;
	at += tui_pressed(view, "Tab") ? 1 : count - 1;
	self->leader = self->report->tables.items[at % count].leader;
	view->cursor = view->top = SIZE_MAX;
	relist(self);
	return NULL;
}

static struct error *sort_by_member(struct tui_view *view)
{
	struct report_view *self = report_view_of(view);
	struct report_options options = self->report->options;
	options.group_sort_index = view->tui->key.name[0] - '0';
	if (options.group_sort_index >= shown_table(self)->events.count)
		return error_new("The group's events are 0 to %zu", shown_table(self)->events.count - 1);
	return regroup(self, options, false);
}

static bool has_wall_time(const struct tui_view *view)
{
	return report_of(view)->session->wall;
}

static struct error *toggle_relative(struct tui_view *view)
{
	struct report_options options = report_of(view)->options;
	options.relative = !options.relative;
	return regroup(report_view_of(view), options, false);
}

static struct error *set_limit(struct tui_view *view)
{
	struct report_view *self = report_view_of(view);
	AUTO(strbuf_free) struct strbuf text = {0};
	double limit;
	if (!tui_ask(view->tui, "Hide what is under this percentage:", &text))
		return NULL;
	if (!text_to_double(strbuf_string(&text), &limit) || limit < 0 || limit > 100)
		return error_new("'%s' is not a percentage from 0 to 100", strbuf_string(&text));
	self->report->options.percent_limit = self->report->options.graph.threshold = limit;
	vec_each (tree, &self->outline.trees)
		call_tree_free(tree);
	relist(self);
	return NULL;
}

static struct error *switch_stacks(struct tui_view *view)
{
	TRY(reach_stage(report_view_of(view), STAGE_STACKS));
	struct report_options options = report_of(view)->options;
	uint32_t present = stack_sources_present(&report_of(view)->session->recording);
	if (!(present & (present - 1)))
		return error_new("The recording has only %s stacks",
		                 stack_source_word(__builtin_ctz(present)));
	enum stack_source source = options.stacks.source;
	if (options.own_code || options.inline_self)
		present &= STACK_CALL_SOURCES;
	if (source == STACK_BEST)
		source = 31 - __builtin_clz(present & STACK_CALL_SOURCES);
	do
		source = (source + 1) % (STACK_BRANCH + 1);
	while (!(present & BIT(source)));
	options.stacks.source = source;
	return regroup(report_view_of(view), options, true);
}

bool can_fold_runtime(const struct tui_view *view)
{
	const struct report_options *options = &report_of(view)->options;
	return has_frames(view) && options->unit != UNIT_BRANCH &&
	       options->stacks.source != STACK_BRANCH;
}

static bool has_start_up(const struct tui_view *view)
{
	return report_view_of(view)->outline.start_up.count;
}

static struct error *toggle_start_up(struct tui_view *view)
{
	report_view_of(view)->outline.shows_start_up ^= true;
	relist(report_view_of(view));
	return NULL;
}

struct error *toggle_short_names(struct tui_view *view)
{
	struct report_view *self = report_view_of(view);
	report_shorten_names(self->report, !self->report->options.short_names);
	measure_columns(self);
	return NULL;
}

static struct error *toggle_headers(struct tui_view *view)
{
	report_view_of(view)->hides_headers ^= true;
	return NULL;
}

static struct error *toggle_binaries(struct tui_view *view)
{
	report_view_of(view)->names_binaries ^= true;
	return NULL;
}

static struct error *show_header(struct tui_view *view)
{
	AUTO(strbuf_free) struct strbuf text = {0};
	AUTO(lines_free) line_vec lines = {0};
	TRY(inspect_header(report_of(view)->session, true, &(struct output){.capture = &text}));
	lines_add_text(&lines, LOOK_PLAIN, strbuf_string(&text), 0);
	tui_show_text(view->tui, "The recording", &lines);
	return NULL;
}

static void grow_trees(struct report_view *self, size_t reach)
{
	struct tui_view *view = &self->view;
	size_t before = view->cursor;
	outline_grow(&self->outline, shown_table(self), &view->cursor, reach);
	view->row_count = self->outline.items.count;
	if (view->top <= before)
		view->top += view->cursor - before;
}

static void grow_near_cursor(struct tui_view *view)
{
	/* Twice the screen, so that a page up or down lands on rows that are complete. */
	grow_trees(report_view_of(view), 2 * (size_t)screen_whole().height);
}

static struct error *save(struct tui_view *view)
{
	TRY(reach_stage(report_view_of(view), STAGE_STACKS));
	grow_trees(report_view_of(view), SIZE_MAX);
	return tui_save(view, "perf.hist", true);
}

struct menu {
	line_vec lines;
	VEC(struct menu_entry {
		struct error *(*run)(struct tui_view *view); /* NULL to annotate the frame */
		uint32_t frame_id;
	}) entries;
};

static void menu_free(struct menu *menu)
{
	lines_free(&menu->lines);
	vec_free(&menu->entries);
}

static void offer(struct menu *menu, struct menu_entry entry, const char *verb, const char *object)
{
	vec_push(&menu->entries, entry);
	line_printf(vec_add(&menu->lines), LOOK_PLAIN, "%s%s", verb, object);
}

static void offer_zoom(struct menu *menu, struct report_view *self, struct zoom zoom,
                       struct error *(*run)(struct tui_view *view))
{
	const struct zoom *present = find_zoom(self, zoom.kind);
	if (!present && !zoom.name)
		return;
	AUTO(strbuf_free) struct strbuf text = {0};
	describe_zoom(present ? present : &zoom, &text);
	offer(menu, (struct menu_entry){.run = run}, present ? "Zoom out of " : "Zoom into ",
	      strbuf_string(&text));
}

static struct error *show_menu(struct tui_view *view)
{
	static const enum dimension ends[] = {DIM_LOCATION, DIM_BRANCH_FROM, DIM_BRANCH_TO};
	struct report_view *self = report_view_of(view);
	TRY(reach_stage(self, STAGE_ADDRESSES));
	const struct logical_frames *logical_frames = &self->report->logical_frames;
	AUTO(menu_free) struct menu menu = {0};
	const struct symbol *offered[ARRAY_COUNT(ends)] = {0};
	for (size_t i = 0; i < ARRAY_COUNT(ends); i++) {
		uint32_t frame_id = cursor_function(self, ends[i]);
		const struct location *location =
		    frame_id == NO_ID ? NULL : frame_location(logical_frames, frame_id);
		offered[i] = location ? location->symbol : NULL;
		bool is_new = offered[i];
		for (size_t earlier = 0; earlier < i; earlier++)
			is_new &= offered[earlier] != offered[i];
		if (is_new)
			offer(&menu, (struct menu_entry){.frame_id = frame_id}, "Annotate ",
			      key_shown_name(&self->report->keys,
			                     image_symbol_name(location->image, location->symbol)));
	}
	offer_zoom(&menu, self, task_zoom(self), zoom_task);
	offer_zoom(&menu, self, image_zoom(self), zoom_image);
	offer(&menu, (struct menu_entry){.run = choose_thread}, "Zoom into a thread...", "");
	if (cursor_item(self) && cursor_item(self)->sign != FOLD_NONE)
		offer(&menu, (struct menu_entry){.run = fold_deep},
		      cursor_item(self)->sign == FOLD_OPEN ? "Fold" : "Unfold", " all under this row");
	if (has_paths(view) && cursor_function(self, DIM_LOCATION) != NO_ID)
		offer(&menu, (struct menu_entry){.run = show_neighbours}, "Callers and callees", "");
	uint32_t chosen = tui_choose(view->tui, "For this row", &menu.lines, 0);
	if (chosen == NO_ID)
		return NULL;
	struct menu_entry entry = menu.entries.items[chosen];
	return entry.run ? entry.run(view) : annotate_frame(self, entry.frame_id, NULL);
}

static struct error *enter(struct tui_view *view)
{
	if (can_fold(view))
		TRY(reach_stage(report_view_of(view), STAGE_STACKS));
	const struct outline_item *item = cursor_item(report_view_of(view));
	return item && item->sign != FOLD_NONE ? fold_level(view) : show_menu(view);
}

static const struct tui_action actions[] = {
    {"a", "annotate: which instructions and loops are hot", annotate, has_frames, "a annotate"},
    {"Enter", "unfold or fold the row; if it has no fold, the menu", enter, can_fold,
     "Enter unfold"},
    {"c", "callers and callees of this function", show_neighbours, has_paths, "c callers"},
    {"G", "the flame graph", browse_flame, can_switch_stacks, "G flame"},
    {"O", "fold the standard library and the runtime into your own code, or unfold them",
     toggle_own_code, can_fold_runtime, "O own code"},
    {"m Enter", "the menu for this row", .run = show_menu, .hint = "m menu"},
    {"d", "zoom into this binary, or out of it", zoom_image, has_frames, .hint = "d binary"},
    {"k", "zoom into the kernel, or out of it", zoom_kernel, .applies = has_frames},
    {"t", "zoom into this row's command or thread, or out of it", .run = zoom_task,
     .hint = "t thread"},
    {"w", "wall time: on the CPU, waiting, or both", switch_wall_side, has_wall_time, "w waits"},
    {"T", "choose a thread to zoom into", .run = choose_thread},
    {"/", "show only the symbols that hold a text", filter_symbols, has_frames, .hint = "/ filter"},
    {"Esc", "zoom out", zoom_out, is_zoomed, "Esc zoom out"},
    {"Esc", "leave the report", .run = confirm_leaving},
    {"+", "unfold or fold one level", fold_level, .applies = can_fold},
    {"e", "unfold or fold all under this row", fold_deep, .applies = can_fold},
    {"E C", "unfold or fold everything", fold_all, .applies = can_fold},
    {"g", "the next source of stacks: fp, dwarf, lbr, branch", switch_stacks,
     .applies = can_switch_stacks},
    {"W", "whole names, or short ones", toggle_short_names, has_frames, "W whole names"},
    {"U", "show or hide the frames that start up or only pass time on", toggle_start_up,
     .applies = has_start_up},
    {"V", "name the binaries in call graphs", toggle_binaries, .applies = has_paths},
    {"Tab Shift-Tab", "the next or previous event", switch_event, has_several_tables,
     .hint = "Tab event"},
    {"0-9", "order by that event of the group", sort_by_member, .applies = has_group},
    {"F", "shares of all samples, or of those shown", .run = toggle_relative},
    {"L", "hide what is under a percentage", .run = set_limit},
    {"H", "show or hide the column headings", .run = toggle_headers},
    {"i", "describe the recording and its machine", .run = show_header},
    {"P", "write the rows to perf.hist.N", .run = save},
    {0},
};

static struct error *take_next_stage(struct report_view *self)
{
	enum report_stage stage = self->stage;
	while (stage < STAGE_STACKS && report_stage_is_built(self->stages, stage + 1))
		stage++;
	/* A cursor that has not been moved stays at the top, whichever row comes there. */
	bool stays_first = !self->view.cursor && !self->samples.scope.profile;
	TRY(reach_stage(self, stage));
	self->view.cursor = stays_first ? 0 : self->view.cursor;
	return NULL;
}

static struct error *refresh(struct tui_view *view)
{
	struct report_view *self = report_view_of(view);
	if (self->live)
		return regroup(self, self->report->options, true);
	view->tick_ms = self->stages ? STAGE_TICK_MS : 0;
	return self->stages ? take_next_stage(self) : NULL;
}

static const struct tui_operations operations = {
    actions,

    .row = put_report_item,
    .head = put_report_head,
    .prepare = grow_near_cursor,
    .tick = refresh,
};

static void report_view_init(struct report_view *self, struct code_browser *browser,
                             struct report *report)
{
	*self = (struct report_view){.view.operations = &operations,
	                             .browser = browser,
	                             .report = report,
	                             .own_pattern = report->options.own_code ?: "",
	                             .given = *report->options.selection,
	                             .selection = *report->options.selection,
	                             .has_grouped_zooms = report->options.selection->symbol_text};
	outline_init(&self->outline, report);
	vec_each (table, &report->tables) {
		self->leader = table->leader;
		if (table->rows.count)
			break;
	}
	relist(self);
}

static void report_view_free(struct report_view *self)
{
	shown_samples_free(&self->samples);
	outline_free(&self->outline);
	report_twin_drop(&self->twin);
	report_free(&self->twin.room);
	table_free(&self->table);
	vec_free(&self->partings);
	vec_free(&self->zooms);
	selection_free(&self->zoomed);
	arena_free(&self->arena);
}

static struct error *run_view(struct report_view *self)
{
	/* So that it has loaded by the time a key asks for code. */
	if (has_frames(&self->view))
		browser_disassembler(self->browser);
	image_set_say_problems(self->report->session->images);
	TRY(tui_run(self->browser->tui, &self->view));
	return self->failure;
}

struct error *browse_report(struct code_browser *browser, struct report *report,
                            const struct live_report *live)
{
	AUTO(report_view_free) struct report_view self;
	report_view_init(&self, browser, report);
	self.live = live;
	if (live) {
		self.view.tick_ms = live->interval_ms;
		self.view.more_actions = live->actions;
		self.view.context = live->context;
	}
	return run_view(&self);
}

struct error *browse_report_folded(struct code_browser *browser, struct report *report,
                                   const char *pattern)
{
	AUTO(report_view_free) struct report_view self;
	report_view_init(&self, browser, report);
	self.own_pattern = pattern;
	self.view.tui = browser->tui;
	prepare_twin(&self);
	runtime_say_error(report->session->runtime, SEVERITY_WARNING, toggle_own_code(&self.view));
	return run_view(&self);
}

struct error *browse_report_stages(struct code_browser *browser, struct report_stages *stages)
{
	AUTO(report_view_free) struct report_view self;
	report_view_init(&self, browser, &stages->stages[STAGE_FUNCTIONS].report);
	self.stages = stages;
	self.view.tick_ms = STAGE_TICK_MS;
	/* The first screen comes before any other thread competes with it. */
	tui_busy(browser->tui, &self.view, "Reading call stacks");
	report_stages_start(stages);
	return run_view(&self);
}

/* The loop that takes keys to actions, and the actions that every view has. */
#include "tui/tui.h"

#include "base/output_file.h"
#include "base/text.h"

#include <ctype.h>
#include <time.h>

enum {
	LEAST_ROWS = 3,
	BOX_MARGIN = 2
};

static void keep_cursor_in_sight(struct tui_view *view)
{
	size_t height = MAX(view->rows_area.height, 1);
	size_t last_top = view->row_count > height ? view->row_count - height : 0;
	view->cursor = MIN(view->cursor, MAX(view->row_count, 1) - 1);
	if (view->operations->has_no_cursor)
		view->top = view->cursor = MIN(view->cursor, last_top);
	bool in_sight = view->cursor >= view->top && view->cursor < view->top + height;
	if (!in_sight && view->wants_centering)
		view->top = view->cursor - MIN(view->cursor, height / 2);
	else if (!in_sight)
		view->top = view->cursor < view->top ? view->cursor : view->cursor - height + 1;
	view->top = MIN(view->top, last_top);
	view->wants_centering = false;
}

/* Titles and sentences scroll sideways only as far as it takes to read them. */
static void draw_line(struct tui_view *view, struct screen_area area, int row,
                      const struct line *line, bool is_in_columns)
{
	int excess = MAX(line->width - area.width, 0);
	view->shift_limit = MAX(view->shift_limit, excess);
	screen_draw(view->tui->screen, area, row, line,
	            is_in_columns ? view->shift : MIN(view->shift, excess));
}

static void draw_rule(struct tui *tui, struct screen_area area, int row, const char *const parts[3])
{
	AUTO(line_free) struct line line = {0};
	line_puts(&line, LOOK_PLAIN, parts[0]);
	while (line.width < area.width - 1)
		line_puts(&line, LOOK_PLAIN, parts[1]);
	line_puts(&line, LOOK_PLAIN, parts[2]);
	screen_draw(tui->screen, area, row, &line, 0);
}

/* Returns the area inside the box. */
static struct screen_area draw_box(struct tui_view *view, struct screen_area outer,
                                   const line_vec *head)
{
	int width = 0;
	vec_each (line, head)
		width = MAX(width, line->width);
	for (size_t i = 0; i < view->row_count; i++) {
		AUTO(line_free) struct line line = {0};
		view->operations->row(view, i, &line);
		width = MAX(width, line.width);
	}
	struct screen_area box = {.height =
	                              MIN(view->row_count + head->count + 2, (size_t)outer.height),
	                          .width = MIN(width + 2 * BOX_MARGIN, outer.width)};
	box.top = (outer.height - box.height) / 2;
	box.left = (outer.width - box.width) / 2;
	for (int row = 0; row < box.height; row++)
		draw_rule(view->tui, box, row,
		          !row                    ? (const char *[]){"┌", "─", "┐"}
		          : row == box.height - 1 ? (const char *[]){"└", "─", "┘"}
		                                  : (const char *[]){"│", " ", "│"});
	return (struct screen_area){box.top + 1, box.left + BOX_MARGIN, box.height - 2,
	                            box.width - 2 * BOX_MARGIN};
}

/* Returns what is left for the rows. */
static struct screen_area draw_side(struct tui_view *view, struct screen_area area)
{
	AUTO(lines_free) line_vec lines = {0};
	if (view->operations->side && area.height > 0)
		view->operations->side(view, area.height, &lines);
	if (!lines.count)
		return area;
	struct screen_area left = {area.top, area.left, area.height, area.width / 2},
	                   rule = {area.top, area.left + left.width, area.height, 1},
	                   right = {area.top, rule.left + 1, area.height, area.width - left.width - 1};
	bool on_left = view->operations->has_side_on_left;
	for (int row = 0; row < area.height; row++) {
		draw_rule(view->tui, rule, row, (const char *[]){"│", "", ""});
		draw_line(view, on_left ? left : right, row,
		          (size_t)row < lines.count ? &lines.items[row] : &(struct line){0}, true);
	}
	return on_left ? right : left;
}

static void draw_rows(struct tui_view *view, struct screen_area area)
{
	view->rows_area = area;
	keep_cursor_in_sight(view);
	area = draw_side(view, area);
	for (int row = 0; row < area.height; row++) {
		AUTO(line_free) struct line line = {0};
		size_t index = view->top + row;
		if (index < view->row_count) {
			view->operations->row(view, index, &line);
			line.is_highlighted = index == view->cursor && !view->operations->has_no_cursor;
		}
		draw_line(view, area, row, &line, true);
	}
}

static void draw_view(struct tui_view *view, struct screen_area area)
{
	const struct tui_operations *operations = view->operations;
	AUTO(lines_free) line_vec head = {0}, foot = {0};
	view->shift_limit = 0;
	if (operations->prepare)
		operations->prepare(view);
	if (operations->head)
		operations->head(view, &head);
	if (operations->foot && view->cursor < view->row_count)
		operations->foot(view, &foot);
	if (operations->placement == PLACEMENT_LOWER) {
		int above =
		    area.height - (int)MIN(view->row_count + head.count, (size_t)area.height * 3 / 5);
		draw_view(view->parent, (struct screen_area){area.top, area.left, above, area.width});
		area.top += above;
		area.height -= above;
	} else if (operations->placement == PLACEMENT_BOX) {
		if (view->parent)
			draw_view(view->parent, area);
		area = draw_box(view, area, &head);
	}
	if (head.count && operations->placement != PLACEMENT_BOX)
		head.items[0].is_highlighted = true;
	int spare = MAX(area.height - (int)MIN(view->row_count, LEAST_ROWS), 0);
	int above = MIN((int)head.count, spare), below = MIN((int)foot.count, spare - above);
	for (int row = 0; row < above; row++)
		draw_line(view, area, row, &head.items[row], head.items[row].heads_columns);
	for (int row = 0; row < below; row++)
		draw_line(view, area, area.height - below + row, &foot.items[row], false);
	draw_rows(view, (struct screen_area){area.top + above, area.left, area.height - above - below,
	                                     area.width});
}

/* Draws the current view, with `last_line` under it. */
static void tui_draw(struct tui *tui, const struct line *last_line)
{
	struct screen_area whole = screen_whole();
	if (tui->view)
		draw_view(tui->view, (struct screen_area){0, 0, whole.height - 1, whole.width});
	screen_draw(tui->screen, whole, whole.height - 1, last_line, 0);
	screen_show();
}

enum {
	WHEEL_ROWS = 3,
	SHIFT_COLUMNS = 16,
	HELP_KEYS_WIDTH = 16,
	BOX_FRAME_WIDTH = 4,
	STATUS_PREFIX_WIDTH = 16,
	ACTION_TABLES = 3,
};

struct error *tui_open(struct tui *tui, struct runtime *runtime, enum severity least_severity)
{
	*tui = (struct tui){.runtime = runtime, .least_severity = least_severity};
	return screen_open(&tui->screen);
}

void tui_close(struct tui *tui)
{
	if (tui->screen)
		screen_close(tui->screen);
	vec_each (message, &tui->messages)
		runtime_say(tui->runtime, message->severity, "%s", message->text);
	messages_free(&tui->messages);
	strbuf_free(&tui->status);
	*tui = (struct tui){0};
}

void tui_go_to(struct tui_view *view, size_t row)
{
	view->cursor = row;
	view->wants_centering = true;
}

void tui_say(struct tui *tui, const char *format, ...)
{
	tui->status.size = 0;
	STRBUF_PRINT_ARGUMENTS(&tui->status, format);
}

void tui_busy(struct tui *tui, struct tui_view *view, const char *work)
{
	AUTO(line_free) struct line line = {0};
	struct tui_view *current = tui->view;
	if (view) {
		tui->view = view;
		view->tui = tui;
	}
	line_printf(&line, LOOK_STRONG, "%s...", work);
	tui_draw(tui, &line);
	tui->view = current;
	screen_allow_interrupt();
}

static char *free_name(const char *stem, bool is_numbered)
{
	for (unsigned number = 0;; number++) {
		char *path = number || is_numbered ? xasprintf("%s.%u", stem, number) : xstrdup(stem);
		struct stat status;
		if (lstat(path, &status) != 0)
			return path;
		free(path);
	}
}

struct error *tui_save(struct tui_view *view, const char *stem, bool is_numbered)
{
	AUTO(strbuf_free) struct strbuf text = {0};
	AUTO(lines_free) line_vec head = {0};
	view->operations->head(view, &head);
	for (size_t i = 0; i < head.count + view->row_count; i++) {
		AUTO(line_free) struct line row = {0};
		if (i >= head.count)
			view->operations->row(view, i - head.count, &row);
		line_to_text(i < head.count ? &head.items[i] : &row, &text);
		strbuf_putc(&text, '\n');
	}
	AUTO_FREE char *path = free_name(stem, is_numbered);
	AUTO(output_file_close) struct output_file file = {0};
	TRY(output_file_open(&file, &view->tui->runtime->inputs, path, NULL));
	TRY(output_write(file.output, &text));
	TRY(output_file_commit(&file));
	tui_say(view->tui, "Wrote %s", path);
	return NULL;
}

bool tui_pressed(const struct tui_view *view, const char *key)
{
	return text_equal(view->tui->key.name, key);
}

static size_t moved(const struct tui_view *view, size_t row, bool back, size_t distance)
{
	return back ? row - MIN(row, distance) : MIN(row + distance, MAX(view->row_count, 1) - 1);
}

static struct error *step(struct tui_view *view)
{
	view->cursor = moved(view, view->cursor, tui_pressed(view, "Up"), 1);
	return NULL;
}

static struct error *scroll(struct tui_view *view)
{
	bool back = text_ends_with(view->tui->key.name, "Up");
	size_t distance = text_starts_with(view->tui->key.name, "Wheel")
	                      ? WHEEL_ROWS
	                      : MAX(view->rows_area.height, 1);
	view->top = moved(view, view->top, back, distance);
	view->cursor = moved(view, view->cursor, back, distance);
	return NULL;
}

static struct error *go_to_end(struct tui_view *view)
{
	view->cursor = moved(view, view->cursor, tui_pressed(view, "Home"), view->row_count);
	return NULL;
}

static struct error *shift(struct tui_view *view)
{
	int distance = text_ends_with(view->tui->key.name, "Left") ? -SHIFT_COLUMNS : SHIFT_COLUMNS;
	if (distance < 0 || view->shift < view->shift_limit)
		view->shift = MAX(view->shift + distance, 0);
	return NULL;
}

static struct error *click(struct tui_view *view)
{
	int row = view->tui->key.row - view->rows_area.top;
	if (row >= 0 && row < view->rows_area.height && !view->operations->has_no_cursor)
		view->cursor = moved(view, view->top, false, row);
	return NULL;
}

static struct error *leave(struct tui_view *view)
{
	view->is_done = true;
	return NULL;
}

static struct error *quit(struct tui_view *view)
{
	view->tui->is_quitting = true;
	return NULL;
}

static int text_width(void)
{
	return screen_whole().width - BOX_FRAME_WIDTH;
}

static struct error *show_messages(struct tui_view *view)
{
	struct tui *tui = view->tui;
	AUTO(lines_free) line_vec lines = {0};
	vec_each (message, &tui->messages) {
		if (message->severity < tui->least_severity)
			continue;
		vec_add(&lines);
		lines_add_text(&lines, LOOK_PLAIN, message->text, text_width());
	}
	tui_show_text(tui, lines.count ? "Warnings and notes" : "No warnings or notes", &lines);
	return NULL;
}

static struct error *show_help(struct tui_view *view);

static const struct tui_action common_actions[] = {
    {"Up Down", "move by a row", .run = step},
    {"PgUp PgDn Space", "move by a screen", .run = scroll},
    {"Wheel-Up Wheel-Down", "scroll", .run = scroll},
    {"Click", "move to that row", .run = click},
    {"Home End", "move to the first or last row", .run = go_to_end},
    {"Left Right Shift-Left Shift-Right", "scroll sideways", .run = shift},
    {"!", "read the warnings and notes", .run = show_messages},
    {"h ? F1", "this help", .run = show_help},
    {"q Esc", "leave this view", .run = leave},
    {"Ctrl-C", "quit", .run = quit},
    {0},
};

static const struct tui_action *action_table(const struct tui_view *view, size_t index)
{
	return index == 0   ? view->more_actions
	       : index == 1 ? view->operations->actions
	                    : common_actions;
}

static bool lists_key(const char *keys, const char *name)
{
	if (isdigit((unsigned char)*name))
		name = "0-9";
	for (size_t size; *keys; keys += size + (keys[size] != 0)) {
		size = strcspn(keys, " ");
		if (size == strlen(name) && !strncmp(keys, name, size))
			return true;
	}
	return false;
}

static const struct tui_action *find_action(const struct tui_view *view, const char *key)
{
	for (size_t table = 0; table < ACTION_TABLES; table++)
		for (const struct tui_action *at = action_table(view, table); at && at->keys; at++)
			if (lists_key(at->keys, key) && (!at->applies || at->applies(view)))
				return at;
	return NULL;
}

/* Leaves out the keys that an earlier action takes. */
static void add_help(const struct tui_view *view, const struct tui_action *action, line_vec *lines)
{
	AUTO(arena_free) struct arena arena = {0};
	AUTO_VEC string_vec keys = {0};
	text_split(action->keys, " ", &arena, &keys);
	struct line line = {0};
	vec_each (key, &keys)
		if (find_action(view, *key) == action)
			line_printf(&line, LOOK_STRONG, "%s ", *key);
	if (!line.width)
		return;
	line_pad(&line, HELP_KEYS_WIDTH);
	line_puts(&line, LOOK_PLAIN, action->help);
	vec_push(lines, line);
}

static struct error *show_help(struct tui_view *view)
{
	AUTO(lines_free) line_vec lines = {0};
	for (size_t table = 0; table < ACTION_TABLES; table++)
		for (const struct tui_action *at = action_table(view, table); at && at->keys; at++)
			add_help(view, at, &lines);
	tui_show_text(view->tui, "Keys", &lines);
	return NULL;
}

static bool has_message(const struct tui *tui, const char *text)
{
	vec_each (message, &tui->messages)
		if (text_equal(message->text, text))
			return true;
	return false;
}

/* They come in rising severity, so the gravest new warning stays in the last line. */
static void take_messages(struct tui *tui)
{
	AUTO(messages_free) message_vec taken = runtime_take_messages(tui->runtime);
	vec_each (message, &taken) {
		if (has_message(tui, message->text))
			continue;
		vec_push(&tui->messages,
		         (struct message){message->severity, .text = xstrdup(message->text)});
		if (message->severity >= SEVERITY_WARNING)
			tui_say(tui, "%.*s", (int)strcspn(message->text, "\n"), message->text);
	}
}

/* As many as fit before the hint for leaving, which every view has. */
static void put_hints(const struct tui_view *view, struct line *line)
{
	const char *last = view->parent ? "q back" : "q quit";
	int room = screen_whole().width - (int)strlen(last);
	for (size_t table = 0; table < ACTION_TABLES; table++)
		for (const struct tui_action *at = action_table(view, table); at && at->keys; at++)
			if (at->hint && (!at->applies || at->applies(view)) &&
			    line->width + (int)strlen(at->hint) + 2 <= room)
				line_printf(line, LOOK_PLAIN, "%s  ", at->hint);
	if (line->width <= room)
		line_puts(line, LOOK_PLAIN, last);
}

static void draw(struct tui *tui)
{
	AUTO(line_free) struct line line = {.is_highlighted = true};
	const struct tui_operations *operations = tui->view->operations;
	size_t count = 0;
	vec_each (message, &tui->messages)
		count += message->severity >= tui->least_severity;
	if (operations->placement != PLACEMENT_BOX)
		line_puts(&line, LOOK_PLAIN, "h help  ");
	if (count && operations->placement != PLACEMENT_BOX)
		line_printf(&line, LOOK_PLAIN, "! %zu note%s  ", count, count == 1 ? "" : "s");
	if (tui->status.size)
		line_printf(&line, LOOK_STRONG, "%s   ", strbuf_string(&tui->status));
	put_hints(tui->view, &line);
	tui_draw(tui, &line);
}

static void act(struct tui *tui)
{
	tui->status.size = 0;
	const struct tui_action *action = find_action(tui->view, tui->key.name);
	if (!action) {
		tui_say(tui, "'%s' does nothing here", tui->key.name);
		return;
	}
	struct error *error = action->run(tui->view);
	if (!error)
		return;
	if ((int)strlen(error->message) + STATUS_PREFIX_WIDTH < text_width() &&
	    !strchr(error->message, '\n')) {
		tui_say(tui, "%s", error->message);
	} else {
		AUTO(lines_free) line_vec lines = {0};
		lines_add_text(&lines, LOOK_PLAIN, error->message, text_width());
		tui_show_text(tui, "That did not work", &lines);
	}
	error_free(error);
}

static int64_t now_ms(void)
{
	struct timespec now;
	clock_gettime(CLOCK_MONOTONIC, &now);
	return (int64_t)now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

struct error *tui_run(struct tui *tui, struct tui_view *view)
{
	view->tui = tui;
	view->parent = tui->view;
	view->is_done = false;
	tui->view = view;
	struct error *error = NULL;
	for (int64_t ticked = now_ms(); !error && !view->is_done && !tui->is_quitting;) {
		take_messages(tui);
		draw(tui);
		int64_t wait = ticked + view->tick_ms - now_ms();
		tui->key = screen_read_key(tui->screen, view->tick_ms ? (int)MAX(wait, 0) : -1);
		if (*tui->key.name) {
			size_t before = view->cursor;
			act(tui);
			if (view->cursor != before && view->operations->moved)
				view->operations->moved(view);
		} else if (view->tick_ms && now_ms() >= ticked + view->tick_ms) {
			error = view->operations->tick(view);
			ticked = now_ms();
		}
	}
	tui->view = view->parent;
	return error;
}

struct dialogue {
	struct tui_view view;
	const char *title;
	const line_vec *lines;
	uint32_t chosen;
};

static void put_title(struct tui_view *view, line_vec *lines)
{
	line_puts(vec_add(lines), LOOK_STRONG, ((struct dialogue *)view)->title);
}

static void put_row(struct tui_view *view, size_t index, struct line *line)
{
	const struct line *source = &((struct dialogue *)view)->lines->items[index];
	vec_each (glyph, &source->glyphs)
		vec_push(&line->glyphs, *glyph);
	line->width = source->width;
}

static struct error *accept(struct tui_view *view)
{
	((struct dialogue *)view)->chosen = view->row_count ? view->cursor : NO_ID;
	view->is_done = true;
	return NULL;
}

static uint32_t converse(struct tui *tui, const struct tui_operations *operations,
                         const char *title, const line_vec *lines, size_t first)
{
	struct dialogue dialogue = {{operations, lines->count, .cursor = first}, title, lines, NO_ID};
	error_free(tui_run(tui, &dialogue.view));
	return dialogue.chosen;
}

uint32_t tui_choose(struct tui *tui, const char *title, const line_vec *choices, size_t first)
{
	static const struct tui_action actions[] = {
	    {"Enter", "choose", .run = accept, .hint = "Enter choose"}, {0}};
	static const struct tui_operations menu = {actions, PLACEMENT_BOX, .row = put_row,
	                                           .head = put_title};
	return converse(tui, &menu, title, choices, first);
}

void tui_show_text(struct tui *tui, const char *title, const line_vec *lines)
{
	static const struct tui_action actions[] = {
	    {"Enter h ? F1", "close", .run = accept, .hint = "Up Down Space scroll"}, {0}};
	static const struct tui_operations text = {actions, PLACEMENT_BOX, .has_no_cursor = true,
	                                           .row = put_row, .head = put_title};
	converse(tui, &text, title, lines, 0);
}

bool tui_ask(struct tui *tui, const char *question, struct strbuf *answer)
{
	for (;;) {
		AUTO(line_free) struct line line = {0};
		line_printf(&line, LOOK_STRONG, "%s ", question);
		line_printf(&line, LOOK_PLAIN, "%s_", strbuf_string(answer));
		tui_draw(tui, &line);
		struct key key = screen_read_key(tui->screen, -1);
		if (text_equal(key.name, "Enter"))
			return true;
		if (text_equal(key.name, "Esc") || text_equal(key.name, "Ctrl-C"))
			return false;
		if (text_equal(key.name, "Backspace"))
			strbuf_drop_character(answer);
		else if (text_equal(key.name, "Ctrl-U"))
			answer->size = 0;
		else if (text_equal(key.name, "Space"))
			strbuf_putc(answer, ' ');
		else if (!key.name[1])
			strbuf_puts(answer, key.name);
	}
}

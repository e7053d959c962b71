/* Where the parts of a view go on the screen. */
#include "render/tui/tui.h"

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

/* Returns what is inside. */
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
	if (operations->placement == PLACE_LOWER) {
		int above =
		    area.height - (int)MIN(view->row_count + head.count, (size_t)area.height * 3 / 5);
		draw_view(view->parent, (struct screen_area){area.top, area.left, above, area.width});
		area.top += above;
		area.height -= above;
	} else if (operations->placement == PLACE_BOX) {
		if (view->parent)
			draw_view(view->parent, area);
		area = draw_box(view, area, &head);
	}
	if (head.count && operations->placement != PLACE_BOX)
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

void tui_draw(struct tui *tui, const struct line *last_line)
{
	struct screen_area whole = screen_whole();
	if (tui->view)
		draw_view(tui->view, (struct screen_area){0, 0, whole.height - 1, whole.width});
	screen_draw(tui->screen, whole, whole.height - 1, last_line, 0);
	screen_show();
}

/* The flame graph in the terminal. Callers are above their callees, so that it scrolls as text. */
#include "commands/report/browser.h"
#include "commands/report/flame.h"
#include "query/name_parts.h"

enum {
	FEWEST_SCOPE_COLUMNS = 4
};

struct box {
	uint32_t node;
	int left, right; /* columns */
	uint64_t before; /* the period to its left, in the zoomed node */
};

struct flame_view {
	struct tui_view view;
	struct report_view *owner;
	struct flame flame;
	uint32_t chosen;
	u32_vec zooms;         /* the last fills the width */
	VEC(struct box) boxes; /* those that have a column, by depth and then from the left */
	u32_vec row_starts;    /* in `boxes`, with one more for the end */
	bool follows_chosen;

	struct strbuf search;
	bool *is_found; /* by node */
	u32_vec found;
	size_t found_index;
	uint64_t found_period;
};

static struct flame_view *flame_view_of(const struct tui_view *view)
{
	return (struct flame_view *)view;
}

static const struct flame_node *node_at(const struct flame_view *self, uint32_t id)
{
	return &self->flame.nodes.items[id];
}

static uint32_t zoomed_node(const struct flame_view *self)
{
	return self->zooms.count ? *vec_last(&self->zooms) : 0;
}

static void add_callees(struct flame_view *self, struct box caller, double scale)
{
	struct id_range children = node_at(self, caller.node)->children;
	uint64_t before = caller.before;
	for (uint32_t i = children.first; i < children.first + children.count; i++) {
		uint32_t id = self->flame.order.items[i];
		uint64_t after = before + node_at(self, id)->total;
		struct box box = {id, (int)((double)before * scale + 0.5),
		                  (int)((double)after * scale + 0.5), before};
		if (box.right > box.left)
			vec_push(&self->boxes, box);
		before = after;
	}
}

static void lay_out(struct flame_view *self)
{
	int width = screen_whole().width;
	const struct flame_node *zoomed = node_at(self, zoomed_node(self));
	vec_resize(&self->boxes, zoomed->depth + 1);
	for (uint32_t id = zoomed_node(self); id != NO_ID; id = node_at(self, id)->parent)
		self->boxes.items[node_at(self, id)->depth] = (struct box){id, 0, width, 0};
	for (size_t i = zoomed->depth; i < self->boxes.count; i++)
		add_callees(self, self->boxes.items[i], width / (double)MAX(zoomed->total, 1));
	self->row_starts.count = 0;
	for (uint32_t i = 0; i < self->boxes.count; i++)
		if (node_at(self, self->boxes.items[i].node)->depth == self->row_starts.count)
			vec_push(&self->row_starts, i);
	self->view.row_count = self->row_starts.count;
	vec_push(&self->row_starts, self->boxes.count);
}

static uint32_t chosen_box(const struct flame_view *self)
{
	vec_each (box, &self->boxes)
		if (box->node == self->chosen)
			return box - self->boxes.items;
	return NO_ID;
}

/* A chosen node that has no box is zoomed towards until it has one. */
static void prepare(struct tui_view *view)
{
	struct flame_view *self = flame_view_of(view);
	lay_out(self);
	for (uint32_t id = node_at(self, self->chosen)->parent; chosen_box(self) == NO_ID;
	     id = self->chosen) {
		vec_push(&self->zooms, id);
		lay_out(self);
	}
	size_t depth = node_at(self, self->chosen)->depth;
	size_t height = MAX(view->rows_area.height, 1);
	if (self->follows_chosen && (depth < view->cursor || depth >= view->cursor + height))
		view->cursor = depth - MIN(depth, height / 2);
	self->follows_chosen = false;
}

static struct error *choose(struct flame_view *self, uint32_t node)
{
	self->chosen = node;
	self->follows_chosen = true;
	return NULL;
}

static const char *name_of(const struct flame_view *self, uint32_t node, bool is_whole,
                           struct strbuf *name)
{
	struct key_context keys = self->owner->report->keys;
	keys.short_names = is_whole ? NULL : keys.short_names;
	if (node)
		call_frame_label(&keys, NODE_FUNCTION, node_at(self, node)->frame_id, name);
	return node ? strbuf_string(name) : "all";
}

/* A name that is too long for its box gives up the end of its scopes before its own last part. */
static void put_box_name(const char *name, int right, struct line *line)
{
	int left = line->width;
	line_puts(line, LOOK_PLAIN, name);
	if (line->width <= right)
		return;
	AUTO_VEC name_part_vec parts = {0};
	name_parts_find(&parts, name);
	size_t first = 0, end = parts.count;
	while (end && parts.items[end - 1].is_remark)
		end--;
	while (first < end && parts.items[first].scope)
		first++;
	if (!first || first == end)
		return;
	line_cut(line, left);
	line_printf(line, LOOK_PLAIN, "%.*s", (int)(end - first), name + first);
	int scopes_end = right - (line->width - left) - (end < parts.count);
	line_cut(line, left);
	if (scopes_end - left >= FEWEST_SCOPE_COLUMNS)
		line_printf(line, LOOK_PLAIN, "%.*s", (int)first, name);
	if (line->width > MAX(scopes_end, left)) {
		line_cut(line, scopes_end - 1);
		line_puts(line, LOOK_PLAIN, ELLIPSIS);
	}
	line_puts(line, LOOK_PLAIN, name + first);
}

static enum look look_of_box(const struct flame_view *self, uint32_t id)
{
	if (id == self->chosen)
		return LOOK_STRONG;
	if (self->search.size)
		return self->is_found[id] ? LOOK_HOT : LOOK_FAINT;
	return look_of_share(percent_of(node_at(self, id)->self, self->flame.whole));
}

static void put_box(const struct flame_view *self, const struct box *box, struct line *line)
{
	line_pad(line, box->left);
	line_puts(line, LOOK_PLAIN,
	          box->node == self->chosen   ? "▸"
	          : self->is_found[box->node] ? "*"
	                                      : "│");
	AUTO(strbuf_free) struct strbuf name = {0};
	put_box_name(name_of(self, box->node, false, &name), box->right, line);
	bool is_cut = line->width > box->right && box->right - box->left > 2;
	line_cut(line, box->right - is_cut);
	line_puts(line, LOOK_PLAIN, is_cut ? ELLIPSIS : "");
	line_pad(line, box->right);
	line_restyle(line, box->left, look_of_box(self, box->node));
	if (box->node != self->chosen)
		line_reverse(line, box->left);
}

static void put_row(struct tui_view *view, size_t index, struct line *line)
{
	const struct flame_view *self = flame_view_of(view);
	for (uint32_t i = self->row_starts.items[index]; i < self->row_starts.items[index + 1]; i++)
		put_box(self, &self->boxes.items[i], line);
}

static void put_head(struct tui_view *view, line_vec *lines)
{
	const struct flame_view *self = flame_view_of(view);
	const struct flame_node *node = node_at(self, self->chosen);
	const struct report *report = self->owner->report;
	uint32_t event = shown_table(self->owner)->events.items[0];
	line_printf(vec_add(lines), LOOK_PLAIN, "Flame graph of '%s'",
	            session_event(report->session, event)->name);
	if (self->search.size)
		line_printf(vec_last(lines), LOOK_PLAIN, "; '%.*s' is in %.2f%%", (int)self->search.size,
		            self->search.data, percent_of(self->found_period, self->flame.whole));
	put_report_state(self->owner, lines);
	line_printf(vec_add(lines), LOOK_STRONG, "%.2f%%, itself %.2f%%  ",
	            percent_of(node->total, self->flame.whole),
	            percent_of(node->self, self->flame.whole));
	AUTO(strbuf_free) struct strbuf name = {0};
	line_puts(vec_last(lines), LOOK_PLAIN, name_of(self, self->chosen, true, &name));
	struct image *image =
	    self->chosen ? frame_location(&report->logical_frames, node->frame_id)->image : NULL;
	line_printf(vec_last(lines), LOOK_FAINT, "  %s", image ? image_short_name(image) : "");
}

static struct error *move_vertically(struct tui_view *view)
{
	struct flame_view *self = flame_view_of(view);
	const struct flame_node *node = node_at(self, self->chosen);
	if (tui_pressed(view, "Up"))
		return choose(self, self->chosen ? node->parent : 0);
	if (node->depth < node_at(self, zoomed_node(self))->depth)
		return choose(self, self->boxes.items[node->depth + 1].node);
	return choose(self, node->children.count ? self->flame.order.items[node->children.first]
	                                         : self->chosen);
}

static struct error *move_sideways(struct tui_view *view)
{
	struct flame_view *self = flame_view_of(view);
	const uint32_t *row = &self->row_starts.items[node_at(self, self->chosen)->depth];
	uint32_t next = chosen_box(self) + (tui_pressed(view, "Left") ? -1 : 1);
	return choose(self,
	              next >= row[0] && next < row[1] ? self->boxes.items[next].node : self->chosen);
}

static struct error *zoom_in(struct tui_view *view)
{
	struct flame_view *self = flame_view_of(view);
	if (self->chosen != zoomed_node(self))
		vec_push(&self->zooms, self->chosen);
	return NULL;
}

static bool is_zoomed(const struct tui_view *view)
{
	return flame_view_of(view)->zooms.count;
}

/* The choice moves to a caller that is still drawn, or it would zoom in again. */
static struct error *zoom_out(struct tui_view *view)
{
	struct flame_view *self = flame_view_of(view);
	self->zooms.count--;
	lay_out(self);
	while (chosen_box(self) == NO_ID)
		self->chosen = node_at(self, self->chosen)->parent;
	return choose(self, self->chosen);
}

static bool has_found(const struct tui_view *view)
{
	return flame_view_of(view)->found.count;
}

static struct error *go_to_found(struct flame_view *self, size_t index)
{
	self->found_index = index % self->found.count;
	self->zooms.count = 0;
	return choose(self, self->found.items[self->found_index]);
}

static struct error *next_found(struct tui_view *view)
{
	struct flame_view *self = flame_view_of(view);
	return go_to_found(self,
	                   self->found_index + (tui_pressed(view, "n") ? 1 : self->found.count - 1));
}

static struct error *find(struct flame_view *self)
{
	self->found.count = 0;
	self->found_period = flame_search(&self->flame, self->owner->report,
	                                  strbuf_string(&self->search), self->is_found, &self->found);
	return self->found.count ? go_to_found(self, 0) : NULL;
}

static struct error *search(struct tui_view *view)
{
	struct flame_view *self = flame_view_of(view);
	AUTO(strbuf_free) struct strbuf text = {0};
	if (!tui_ask(view->tui, "Mark the names with (nothing for none):", &text))
		return NULL;
	self->search.size = 0;
	strbuf_add(&self->search, text.data, text.size);
	return find(self);
}

static struct error *open_function(struct tui_view *view)
{
	struct flame_view *self = flame_view_of(view);
	uint32_t frame_id = node_at(self, self->chosen)->frame_id;
	if (frame_id == NO_ID)
		return error_new("Move down to a function");
	return tui_pressed(view, "a") ? annotate_frame(self->owner, frame_id, NULL)
	                              : browse_neighbours(self->owner, frame_id);
}

static struct error *toggle_names(struct tui_view *view)
{
	return toggle_short_names(&flame_view_of(view)->owner->view);
}

static void plant(struct flame_view *self)
{
	flame_free(&self->flame);
	free(self->is_found);
	flame_build(&self->flame, self->owner->report, shown_table(self->owner));
	self->is_found = NEW_ARRAY(bool, self->flame.nodes.count);
	self->zooms.count = 0;
}

static bool can_fold(const struct tui_view *view)
{
	const struct report_view *owner = flame_view_of(view)->owner;
	return !owner->live && can_fold_runtime(&owner->view);
}

static struct error *fold(struct tui_view *view)
{
	struct flame_view *self = flame_view_of(view);
	TRY(toggle_own_code(&self->owner->view));
	plant(self);
	TRY(choose(self, 0));
	return self->search.size ? find(self) : NULL;
}

struct error *browse_flame(struct tui_view *report_view)
{
	static const struct tui_action actions[] = {
	    {"Up Down", "move to the caller, or to the heaviest callee", .run = move_vertically},
	    {"Left Right", "move to the next box of the row", .run = move_sideways},
	    {"Enter", "zoom into this box", .run = zoom_in, .hint = "Enter zoom"},
	    {"Esc", "zoom out", zoom_out, is_zoomed, "Esc zoom out"},
	    {"/", "mark the names that hold a text", .run = search, .hint = "/ search"},
	    {"n N", "the next or previous marked box", next_found, has_found, "n next"},
	    {"a", "annotate this function", .run = open_function, .hint = "a annotate"},
	    {"c", "callers and callees of this function", .run = open_function, .hint = "c callers"},
	    {"O", "fold the standard library and the runtime into your own code, or unfold them", fold,
	     can_fold, "O own code"},
	    {"W", "whole names, or short ones", .run = toggle_names},
	    {0},
	};
	static const struct tui_operations operations = {actions, .has_no_cursor = true, .row = put_row,
	                                                 .head = put_head, .prepare = prepare};
	struct report_view *owner = report_view_of(report_view);
	TRY(reach_stage(owner, STAGE_STACKS));
	if (!shown_table(owner))
		return error_new("There are no samples");
	struct flame_view self = {.view.operations = &operations, .owner = owner};
	plant(&self);
	struct error *error = tui_run(report_view->tui, &self.view);
	flame_free(&self.flame);
	vec_free(&self.zooms);
	vec_free(&self.boxes);
	vec_free(&self.row_starts);
	vec_free(&self.found);
	strbuf_free(&self.search);
	free(self.is_found);
	return error;
}

/* The pane of a function's callers and callees. */
#include "commands/report/browser.h"
#include "commands/report/neighbours.h"

struct pane {
	struct tui_view view;
	struct report_view *owner;
	u32_vec trail; /* the frames gone through; the last is the subject */
	struct neighbours neighbours;
};

static struct pane *pane_of(const struct tui_view *view)
{
	return (struct pane *)view;
}

/* Callers stand above the function and callees under it, with the heaviest of each nearest to it.
 */
static struct neighbour neighbour_at(const struct pane *pane, size_t index)
{
	const struct neighbours *all = &pane->neighbours;
	if (index < all->callers.count)
		return all->callers.items[all->callers.count - 1 - index];
	if (index > all->callers.count)
		return all->callees.items[index - all->callers.count - 1];
	return all->subject;
}

static void centre(struct pane *pane)
{
	neighbours_free(&pane->neighbours);
	neighbours_find(&pane->neighbours, pane->owner->report, *vec_last(&pane->trail),
	                shown_table(pane->owner)->events.items[0]);
	pane->view.row_count = pane->neighbours.callers.count + 1 + pane->neighbours.callees.count;
	pane->view.top = SIZE_MAX / 2;
	tui_go_to(&pane->view, pane->neighbours.callers.count);
}

static void put_name(const struct pane *pane, uint32_t frame_id, enum look look, struct line *line)
{
	const struct report *report = pane->owner->report;
	AUTO(strbuf_free) struct strbuf name = {0};
	call_frame_label(&report->keys, NODE_FUNCTION, frame_id, &name);
	line_puts(line, look, strbuf_string(&name));
}

static void put_head(struct tui_view *view, line_vec *lines)
{
	const struct pane *pane = pane_of(view);
	line_puts(vec_add(lines), LOOK_PLAIN, "Callers and callees of ");
	put_name(pane, *vec_last(&pane->trail), LOOK_PLAIN, vec_last(lines));
	line_puts(lines_add_headings(lines), LOOK_STRONG, "         Of all    Of it");
}

static void put_row(struct tui_view *view, size_t index, struct line *line)
{
	const struct pane *pane = pane_of(view);
	const struct neighbours *all = &pane->neighbours;
	struct neighbour neighbour = neighbour_at(pane, index);
	struct image *image =
	    frame_location(&pane->owner->report->logical_frames, neighbour.frame_id)->image;
	bool is_subject = index == all->callers.count;
	line_printf(line, LOOK_FAINT, "%-8s",
	            is_subject                   ? ""
	            : index < all->callers.count ? "caller"
	                                         : "callee");
	line_printf(line, look_of_share(neighbour.percent), "%6.2f%%  ", neighbour.percent);
	line_printf(line, LOOK_PLAIN, "%6.2f%%  %s", neighbour.percent_of_subject,
	            is_subject ? "" : "  ");
	put_name(pane, neighbour.frame_id, is_subject ? LOOK_STRONG : LOOK_PLAIN, line);
	if (is_subject)
		line_printf(line, LOOK_PLAIN, ", itself %.2f%%", all->own_percent);
	line_printf(line, LOOK_FAINT, "  %s", image ? image_short_name(image) : "");
}

static struct error *move_on(struct tui_view *view)
{
	struct pane *pane = pane_of(view);
	uint32_t frame_id = neighbour_at(pane, view->cursor).frame_id;
	if (frame_id != *vec_last(&pane->trail))
		vec_push(&pane->trail, frame_id);
	centre(pane);
	return NULL;
}

static struct error *move_back(struct tui_view *view)
{
	struct pane *pane = pane_of(view);
	view->is_done = !--pane->trail.count;
	if (!view->is_done)
		centre(pane);
	return NULL;
}

static struct error *annotate(struct tui_view *view)
{
	struct pane *pane = pane_of(view);
	return annotate_frame(pane->owner, neighbour_at(pane, view->cursor).frame_id, NULL);
}

static struct error *annotate_call(struct tui_view *view)
{
	struct pane *pane = pane_of(view);
	const struct logical_frames *logical_frames = &pane->owner->report->logical_frames;
	size_t middle = pane->neighbours.callers.count;
	const struct location *caller =
	    frame_location(logical_frames, neighbour_at(pane, MIN(view->cursor, middle)).frame_id);
	if (view->cursor == middle || !caller->symbol)
		return error_new("Move to a caller or callee that has a name");
	return annotate_frame(pane->owner, neighbour_at(pane, MAX(view->cursor, middle)).frame_id,
	                      image_symbol_name(caller->image, caller->symbol));
}

struct error *browse_neighbours(struct report_view *self, uint32_t frame_id)
{
	static const struct tui_action actions[] = {
	    {"Enter", "the callers and callees of this one", .run = move_on, .hint = "Enter go there"},
	    {"Esc", "back to the function before", .run = move_back},
	    {"a", "annotate this function", .run = annotate, .hint = "a annotate"},
	    {"A", "annotate the called function, only under that caller", .run = annotate_call,
	     .hint = "A annotate this call"},
	    {0},
	};
	static const struct tui_operations operations = {actions, PLACEMENT_LOWER, .row = put_row,
	                                                 .head = put_head};
	struct pane pane = {.view.operations = &operations, .owner = self};
	vec_push(&pane.trail, frame_id);
	centre(&pane);
	struct error *error = tui_run(self->view.tui, &pane.view);
	neighbours_free(&pane.neighbours);
	vec_free(&pane.trail);
	return error;
}

/* What the files of the report browser share. */
#pragma once

#include "commands/annotate/code_browser.h"
#include "commands/report/outline.h"
#include "commands/report/twin.h"
#include "table/table.h"

enum zoom_kind {
	ZOOM_IMAGE,
	ZOOM_COMMAND,
	ZOOM_PROCESS,
	ZOOM_THREAD,
	ZOOM_SYMBOL,
	ZOOM_SIDE, /* its id is an enum wall_side */
};

struct zoom {
	enum zoom_kind kind;
	const char *name;
	uint32_t id; /* of a process or thread */
};

/* The samples that a report shows, as annotations count them. A zeroed one has not been made. */
struct shown_samples {
	struct code_scope scope;
	struct code_visit visit;
	struct selection selection;
	struct strbuf heading;
	struct profile profile; /* where the report's own will not do */
};

void shown_samples_free(struct shown_samples *shown);

struct report_view {
	struct tui_view view;
	struct code_browser *browser;
	struct report *report;
	const struct live_report *live;
	struct report_stages *stages; /* NULL once the report is the last */
	enum report_stage stage;
	struct shown_samples samples; /* kept from one annotation to the next */
	struct outline outline;
	uint32_t leader;    /* the event whose table is shown */
	struct table table; /* of that event */
	u32_vec partings;   /* for its first rows: how many bytes a name shares with another */
	bool hides_headers, names_binaries;

	const char *own_pattern; /* of --own-code, for when the key folds again */
	struct report_twin twin;
	bool twin_has_grouped_zooms;

	VEC(struct zoom) zooms;     /* in the order in which they were made */
	bool has_grouped_zooms;     /* rows are missing from the report itself, and not only hidden */
	struct selection given;     /* the caller's, borrowed */
	struct selection zoomed;    /* only the zooms */
	struct selection selection; /* the first, narrowed by the second */
	struct arena arena;
	struct error *failure; /* to build the report again, which ends the view */
};

static inline struct report_view *report_view_of(const struct tui_view *view)
{
	return (struct report_view *)view;
}

/* NULL if there is none. */
const struct report_table *shown_table(const struct report_view *self);
const struct outline_item *cursor_item(const struct report_view *self);

/* Changes to that stage of the report unless it has a later one. The cursor keeps its row. */
struct error *reach_stage(struct report_view *self, enum report_stage stage) MUST_CHECK;

/* Lists the items again; the cursor stays on its item if that is still there. */
void relist(struct report_view *self);

/* Gives the report the zooms and these options; with `rescan` it reads the samples again. */
struct error *regroup(struct report_view *self, struct report_options options, bool rescan)
    MUST_CHECK;

/* Has the report's twin built meanwhile, unless that is done. */
void prepare_twin(struct report_view *self);

bool can_fold_runtime(const struct tui_view *view);
struct error *toggle_own_code(struct tui_view *view) MUST_CHECK;

/* Shows a report that is not folded, but opens on its twin. */
struct error *browse_report_folded(struct code_browser *browser, struct report *report,
                                   const char *pattern) MUST_CHECK;

/* The zoom of that kind, or NULL; any zoom on tasks stands for all three kinds. */
const struct zoom *find_zoom(const struct report_view *self, enum zoom_kind kind);

/* These give a NULL name if the cursor's item has no such zoom. */
struct zoom image_zoom(struct report_view *self);
struct zoom task_zoom(struct report_view *self);
struct zoom kernel_zoom(struct report_view *self);

/* Replaces any zoom of its kind; one with no name only takes that away. */
struct error *set_zoom(struct report_view *self, struct zoom zoom) MUST_CHECK;
struct error *switch_wall_side(struct tui_view *view) MUST_CHECK;
struct error *choose_thread(struct tui_view *view) MUST_CHECK;

/* "thread 12 (make)" */
void describe_zoom(const struct zoom *zoom, struct strbuf *text);

void find_partings(struct report_view *self, struct id_range rows);

/* Cuts out the middle of a row's name if the screen would end before it differs from another. */
void show_parting(const struct report_view *self, uint32_t row, int indent, struct line *line);

void measure_columns(struct report_view *self);
void put_report_state(const struct report_view *self, line_vec *lines);
void put_report_head(struct tui_view *view, line_vec *lines);
void put_report_item(struct tui_view *view, size_t index, struct line *line);

/* With `caller`, it counts only the samples under the function of that name. */
struct error *annotate_frame(struct report_view *self, uint32_t frame_id, const char *caller)
    MUST_CHECK;
struct error *browse_neighbours(struct report_view *self, uint32_t frame_id) MUST_CHECK;

struct error *browse_flame(struct tui_view *report_view) MUST_CHECK;
struct error *toggle_short_names(struct tui_view *view) MUST_CHECK;

/* The function that the cursor is on, or NO_ID. `end` tells the ends of a branch apart. */
uint32_t cursor_function(const struct report_view *self, enum dimension end);

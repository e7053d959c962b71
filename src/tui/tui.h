/*
 * The core of the terminal browser. A view is a list of rows with a cursor, described by a table of
 * operations; its table of actions gives both its keys and its help. Views nest as calls do: an
 * action opens another view with tui_run, which returns when the user leaves it.
 */
#pragma once

#include "base/runtime.h"
#include "tui/screen.h"

struct tui_view;

struct tui_action {
	const char *keys; /* names as in struct key, between spaces; "0-9" is any digit */
	const char *help;
	/* An error is shown to the user, and the view goes on. The key is in tui->key. */
	struct error *(*run)(struct tui_view *view);
	bool (*applies)(const struct tui_view *view); /* NULL for always */
	const char *hint; /* "a annotate", for the last line; the first that fit are shown */
};

enum tui_placement {
	PLACEMENT_WHOLE,
	PLACEMENT_LOWER, /* a pane over the lower part of the view that opened it */
	PLACEMENT_BOX,   /* in the middle of that view, as large as its rows need */
};

/* Only `row` is required. */
struct tui_operations {
	const struct tui_action *actions; /* ended by NULL keys; they come before the common ones */
	enum tui_placement placement;
	bool has_side_on_left;
	bool has_no_cursor; /* the keys only scroll */
	void (*row)(struct tui_view *view, size_t index, struct line *line);
	/* Lines above the rows, of which the first is the title; and lines below them. */
	void (*head)(struct tui_view *view, line_vec *lines);
	void (*foot)(struct tui_view *view, line_vec *lines);
	/* Up to `height` lines beside the rows; none for no such pane. */
	void (*side)(struct tui_view *view, int height, line_vec *lines);
	/* Before each drawing, to work out rows that have come near the cursor. */
	void (*prepare)(struct tui_view *view);
	/* After a key has moved the cursor. */
	void (*moved)(struct tui_view *view);
	/* Called every view->tick_ms while the view has the keys. An error ends tui_run. */
	struct error *(*tick)(struct tui_view *view);
};

/* The first member of a view's own structure. */
struct tui_view {
	const struct tui_operations *operations;
	size_t row_count, cursor;
	unsigned tick_ms;                      /* 0 for no ticks */
	const struct tui_action *more_actions; /* of whoever opened the view; or NULL */
	void *context;                         /* for those */
	bool is_done;                          /* set it to leave */

	/* The core's. */
	struct tui *tui;
	struct tui_view *parent;
	size_t top;
	int shift, shift_limit; /* in columns; the limit is for the lines that were last drawn */
	bool wants_centering;
	struct screen_area rows_area;
};

/* A zeroed one may be closed. */
struct tui {
	struct tui_screen *screen;
	struct runtime *runtime;
	enum severity least_severity;
	struct tui_view *view;
	struct key key;
	struct strbuf status;
	message_vec messages;
	bool is_quitting;
};

/* The runtime's messages from `least_severity` up are shown, and all are given back on closing. */
struct error *tui_open(struct tui *tui, struct runtime *runtime, enum severity least_severity)
    MUST_CHECK;
void tui_close(struct tui *tui);

/* Shows the view until the user leaves it. Fails only if a tick does. */
struct error *tui_run(struct tui *tui, struct tui_view *view) MUST_CHECK;

/* Whether the action in hand was started by that key. */
bool tui_pressed(const struct tui_view *view, const char *key);

/* Moves the cursor, to the middle of the screen if the row is not in sight. */
void tui_go_to(struct tui_view *view, size_t row);

/* Text for the last line, until the next key. */
void tui_say(struct tui *tui, const char *format, ...) PRINTF_LIKE(2);

/* Before work that may take long: draws the view, says what goes on and lets Ctrl-C through. */
void tui_busy(struct tui *tui, struct tui_view *view, const char *work);

/* Writes the rows to the first free name of STEM (STEM.0 if `is_numbered`), STEM.1 and so on. */
struct error *tui_save(struct tui_view *view, const char *stem, bool is_numbered) MUST_CHECK;

/* Dialogues. */

/* The index of the line that the user chose, or NO_ID. */
uint32_t tui_choose(struct tui *tui, const char *title, const line_vec *choices, size_t first);

void tui_show_text(struct tui *tui, const char *title, const line_vec *lines);

/* Appends what the user types; false if they give up. */
bool tui_ask(struct tui *tui, const char *question, struct strbuf *answer);

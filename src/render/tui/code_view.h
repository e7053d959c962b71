/* What the files of the annotation browser share. */
#pragma once

#include "render/explanation_words.h"
#include "render/tui/browser.h"
#include "view/access_profile.h"

/* A scope's samples, gathered once for all the functions that are visited. */
struct code_samples {
	const struct code_scope *scope;
	struct sampled_functions functions;
	event_column_vec columns;
	struct evidence evidence;
	struct access_profile accesses; /* read when a key asks, unless the scope has them */
	bool shows_accesses;
	uint32_t parts_read;         /* those that need no more reading of the recording */
	VEC(struct code_place) tour; /* what < and > go through; empty until needed */
};

enum code_row_kind {
	CODE_INSTRUCTION,
	CODE_SOURCE,
	CODE_FILE,
	CODE_LOOP,
	CODE_CASES,
	CODE_COLD,
};

struct code_row {
	enum code_row_kind kind;
	uint32_t instruction; /* its own, or the next one */
	uint32_t number;      /* of the line, or the place of the loop */
	const char *text;     /* the source line or the file's path */
};

/* One function under one scope. */
struct code_page {
	struct code_samples *samples;
	struct annotation annotation;
	struct explanation explanation;
	VEC(struct code_row) rows;
	uint32_t *row_of; /* by instruction */
	size_t spelled;   /* the instructions after so many get their text when idle, or when shown */
	int mnemonic_width;
	bool has_calls; /* some instruction has time under it */
};

struct code_view {
	struct tui_view view;
	struct code_visit *visit;
	struct code_browser *browser;
	struct code_page *page;
	const struct code_scope *narrow; /* where w leads back to; NULL unless widened */
	u32_vec jumps;                   /* the instructions that Esc returns to */
	size_t stop;                     /* in the tour */
};

static inline struct code_view *code_view_of(const struct tui_view *view)
{
	return (struct code_view *)view;
}

static inline uint32_t cursor_index(const struct code_view *self)
{
	return self->page->rows.items[MIN(self->view.cursor, self->page->rows.count - 1)].instruction;
}

static inline const struct instruction *instruction_at(const struct code_view *self, uint32_t index)
{
	return &self->page->annotation.function.instructions.items[index];
}

static inline bool shows_part(const struct code_view *self, enum explanation_part part)
{
	return self->browser->parts & self->page->explanation.parts & part;
}

enum {
	WIDTH_FOR_CALLS_BESIDE_SOURCE = 120
};

static inline bool shows_calls(const struct code_view *self)
{
	bool has_room =
	    !shows_part(self, EXPLAIN_LINES) || screen_whole().width >= WIDTH_FOR_CALLS_BESIDE_SOURCE;
	return shows_part(self, EXPLAIN_CALLS) && self->page->has_calls && has_room;
}

extern const struct tui_action code_actions[];

/* Opens another function over the present view. */
struct error *visit_function(struct code_visit *visit, const struct code_scope *scope,
                             const struct code_scope *narrow, struct code_place place) MUST_CHECK;

/* Puts another function or scope into the view, which is unchanged after a failure. */
struct error *turn_page(struct code_view *self, const struct code_scope *scope,
                        struct code_place place) MUST_CHECK;
struct error *take_tour(struct code_view *self, bool forward) MUST_CHECK;

struct error *read_accesses(struct tui *tui, struct code_samples *samples) MUST_CHECK;

/* Gives the instruction its text, if it has none yet. */
void spell_instruction_at(const struct code_view *self, uint32_t index);

/* Works out more of the page. */
struct error *explain_page(struct code_view *self, uint32_t parts) MUST_CHECK;

/* After a change of what is shown; the cursor stays on its instruction. */
void list_code(struct code_view *self);
void go_to_instruction(struct code_view *self, uint32_t index);

/* Appends the instructions that have samples, hottest first. */
void rank_instructions(const struct code_view *self, u32_vec *ranked);

void put_code_head(struct tui_view *view, line_vec *lines);
void put_code_foot(struct tui_view *view, line_vec *lines);
void put_code_row(struct tui_view *view, size_t index, struct line *line);

/* The text of an instruction or of a source line alone. */
void code_row_text(const struct code_view *self, const struct code_row *row, struct strbuf *text);

/* A figure for each event; blanks if `counts` is NULL or has no samples. */
void put_counts(const struct code_view *self, const struct counts *counts, struct line *line);
void put_counts_header(const struct code_view *self, const char *title, struct line *line);

/* The figures that stand before a row's text, and their headings. `index` may be NO_ID. */
void put_figures(const struct code_view *self, uint32_t index, struct line *line);
void put_figure_headers(const struct code_view *self, struct line *line);

/* Single shares are all of one event: the first with samples in `totals`, which also ranks them. */
size_t leading_column(const struct code_view *self, const struct counts *totals);

bool leaves_function(const struct instruction *instruction);

/* With EXPLAIN_CALLS. Every hot instruction is interrupted at times, so a little does not count. */
bool has_time_under(const struct code_page *page, uint32_t index);

/* Where an instruction was seen to lead, from the best evidence that is shown; or NULL. */
const destination_vec *destinations_of(const struct code_view *self, uint32_t index);
void put_destination(const struct code_view *self, const destination_vec *all, size_t index,
                     struct line *line);

void put_position(const struct code_view *self, struct source_position position, enum look look,
                  struct line *line);
void put_loop_name(const struct code_view *self, uint32_t loop, enum look look, struct line *line);

struct error *choose_loop(struct tui_view *view) MUST_CHECK;
struct error *choose_inline(struct tui_view *view) MUST_CHECK;
struct error *browse_source(struct tui_view *view) MUST_CHECK;
void put_source_pane(struct tui_view *view, int height, line_vec *lines);
struct error *toggle_source_pane(struct tui_view *view) MUST_CHECK;

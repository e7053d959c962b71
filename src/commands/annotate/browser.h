/* What the files of the annotation browser share. */
#pragma once

#include "commands/annotate/code_browser.h"
#include "listing/columns.h"
#include "listing/words.h"

/* A scope's samples, gathered once for all the functions that are visited. */
struct code_samples {
	const struct code_scope *scope;
	struct analysis_inputs inputs;
	bool shows_accesses;
	code_target_vec order; /* what < and > go through; empty until needed */
};

struct code_view {
	struct tui_view view;
	struct code_visit *visit;
	struct code_browser *browser;
	struct code_samples *samples;
	struct listing *listing;
	struct short_names names; /* of the function, its other instances and its callees */
	size_t spelled; /* the instructions after so many get their text when idle, or when shown */
	size_t version_count; /* of the function, if a JIT compiled it */
	int mnemonic_width;
	bool lacks_causes;               /* they are worked out when idle */
	const struct code_scope *narrow; /* where w leads back to; NULL unless widened */
	u32_vec jumps;                   /* the instructions that Esc returns to */
	size_t rank;                     /* of the function, in the samples' order */
};

static inline struct code_view *code_view_of(const struct tui_view *view)
{
	return (struct code_view *)view;
}

static inline uint32_t cursor_index(const struct code_view *self)
{
	return self->listing->rows.items[MIN(self->view.cursor, self->listing->rows.count - 1)]
	    .instruction;
}

/* A name as the view shows it. */
static inline const char *name_in_view(const struct code_view *self,
                                       const struct short_names *names, const char *name)
{
	return self->browser->shows_whole_names ? name : short_name(names, name);
}

extern const struct tui_action code_actions[];

/* Opens another function over the present view. */
struct error *visit_function(struct code_visit *visit, const struct code_scope *scope,
                             const struct code_scope *narrow, struct code_target target) MUST_CHECK;

/* Puts another function or scope into the view, which is unchanged after a failure. */
struct error *show_function(struct code_view *self, const struct code_scope *scope,
                            struct code_target target) MUST_CHECK;
struct error *show_next_function(struct code_view *self, bool forward) MUST_CHECK;

/* Has the model read what the parts need, and tells the user if that takes a while. */
struct error *read_parts(struct tui *tui, struct code_samples *samples, uint32_t parts) MUST_CHECK;

/* Gives the instruction its text, if it has none yet. */
void spell_instruction_at(const struct code_view *self, uint32_t index);

/* Works out more of the listing. */
struct error *analyze_code(struct code_view *self, uint32_t parts) MUST_CHECK;

/* After a change of what is shown; the cursor stays on its instruction. */
void list_code(struct code_view *self);
void go_to_instruction(struct code_view *self, uint32_t index);

void put_code_head(struct tui_view *view, line_vec *lines);
void put_code_foot(struct tui_view *view, line_vec *lines);
void put_code_row(struct tui_view *view, size_t index, struct line *line);

/* The text of an instruction or of a source line alone. */
void code_row_text(const struct code_view *self, const struct listing_row *row,
                   struct strbuf *text);

/* A figure for each event; blanks if `counts` is NULL or has no samples. */
void put_counts(const struct code_view *self, const struct counts *counts, bool includes_calls,
                struct line *line);
void put_counts_header(const struct code_view *self, const char *title, struct line *line);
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

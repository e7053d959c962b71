/* The words and signs for an explanation that the text and the browser share. */
#pragma once

#include "view/explanation.h"

/* One column wide, in UTF-8. */
const char *bracket_glyph(enum bracket bracket);

/* "case 1, 4...6, default"; with several tables, each list ends in "of the jump at 43". */
void render_case_labels(struct strbuf *text, const struct function *function,
                        const struct explanation *explanation, uint32_t instruction);

/* "memcpy", "[libc.so.6]", or a label of the function. */
void render_destination(struct strbuf *text, const struct function *function,
                        const struct destination *destination);

/* "loop 30-4c at a.c:12", and what is odd about it. */
void render_loop_name(struct strbuf *text, const struct function *function,
                      const struct explanation *explanation, uint32_t loop);

/* "2 entries, 31.5 trips each"; needs EXPLAIN_EXACT. */
void render_loop_trips(struct strbuf *text, const struct loop_cost *cost);

/* "12.5" and the unit, right-aligned; blanks if `whole` is 0. */
void render_rate(struct strbuf *text, uint64_t part, uint64_t whole, int width, const char *unit);

/* The taken and the missed rate of a branch, each in that form. */
void render_branch_rates(struct strbuf *text, const struct instruction *instruction,
                         const struct branch_cost *cost, int width, const char *unit);

#define IMPOSSIBLE_IPC_NOTE \
	"An IPC with ? is impossible: the recording lacks a branch or cycles there"

/* "1.25" in `width` columns and then a space, or ? if it is impossible; blanks if it is unknown. */
void render_ipc(struct strbuf *text, const struct branch_cost *cost, int width);

/* Each caveat, and then the separator. */
void render_caveats(struct strbuf *text, const struct caveats *caveats, const char *separator);

/* The words for the parts of a listing, which all front ends share. A terminal can show them. */
#pragma once

#include "listing/instruction.h"
#include "listing/listing.h"

/* "local period" */
const char *percent_type_name(enum percent_type type);

/* "Percent", "Samples" or "Period". */
const char *measure_title(enum annotate_measure measure);

/* One column wide, in UTF-8. */
const char *arrow_glyph(enum arrow arrow);

/* The whole path or its last part, as the style says. */
const char *listing_path(const struct listing *listing, const char *path);

/* "file.c:12"; nothing if the line is unknown. */
void listing_put_position(struct strbuf *text, const struct listing *listing,
                          struct source_position position);

/* Whether the style gives the instruction a label: jumps and cases that lead to it always do. */
bool listing_has_label(const struct listing *listing, uint32_t index);

/*
 * For text with --short-names; call it last. The instructions' targets and the inlined calls are
 * renamed, and listing_function_name shortens the rest.
 */
void listing_shorten_names(struct listing *listing);
const char *listing_function_name(const struct listing *listing, struct image *image,
                                  const struct symbol *symbol);

/* "case 1, 4...6, default"; with several tables, each list ends in "of the jump at 43". */
void listing_put_cases(struct strbuf *text, const struct listing *listing, uint32_t index);

/* The text of a ROW_FILE, ROW_CASES or ROW_COLD; nothing for other rows. */
void listing_put_heading(struct strbuf *text, const struct listing *listing,
                         const struct listing_row *row);

/* "memcpy", "[libc.so.6]", or a label of the function. */
void listing_put_destination(struct strbuf *text, const struct listing *listing,
                             const struct destination *destination);

/* "loop 30-4c at a.c:12", and what is odd about it. */
void listing_put_loop_name(struct strbuf *text, const struct listing *listing, uint32_t loop);

/* Appends `lead` and what the shown parts know of a loop, as "2 entries, 31.5 trips each". */
void listing_put_loop_findings(struct strbuf *text, const struct listing *listing, uint32_t loop,
                               const char *lead);

/* A line for each reason why the samples may mislead. */
void listing_put_caveats(struct strbuf *text, const struct listing *listing);

/* The line that explains an IPC with a question mark, or "" if none is shown. */
const char *listing_ipc_note(const struct listing *listing);

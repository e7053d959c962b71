/* Helpers for C strings, among them the one way in which untrusted text reaches a terminal. */
#pragma once

#include "base/arena.h"
#include "base/strbuf.h"
#include "base/vec.h"

static inline bool text_equal(const char *a, const char *b)
{
	return strcmp(a, b) == 0;
}

static inline bool text_starts_with(const char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) == 0;
}

bool text_ends_with(const char *text, const char *suffix);

/* Returns what follows the last slash. */
const char *path_base_name(const char *path);

/* Returns a path of the folder that holds the file, for the caller to free. */
char *path_folder(const char *path);

/* Appends the non-empty pieces between any of the `separators`. */
void text_split(const char *text, const char *separators, struct arena *arena, string_vec *pieces);

/* The whole text as a number in C's notation if `base` is 0. No sign or space is allowed. */
bool text_to_u64(const char *text, int base, uint64_t *value);
bool text_to_double(const char *text, double *value);

/*
 * Appends untrusted bytes so that a terminal shows them and never obeys them: control characters
 * and bytes that are not UTF-8 become \xNN. Tabs pass.
 */
void strbuf_add_visible(struct strbuf *buffer, const char *data, size_t size);

static inline void strbuf_puts_visible(struct strbuf *buffer, const char *text)
{
	strbuf_add_visible(buffer, text, strlen(text));
}

/*
 * A field must not hold its separator, or a reader could not split the line. From `start` on, dots
 * replace the separator's first character. NULL changes nothing.
 */
void strbuf_hide_separator(struct strbuf *buffer, size_t start, const char *separator);

/* Takes the last UTF-8 character off, if there is one. */
void strbuf_drop_character(struct strbuf *buffer);

/* Returns the length of the well-formed UTF-8 character at `data`, or 0. */
unsigned utf8_character_size(const char *data, size_t size);

/* Counts the characters that must be added, dropped, replaced or swapped, for "did you mean". */
size_t edit_distance(const char *a, const char *b);

/* What the writers of man pages and completions share. */
#pragma once

#include "base/text.h"
#include "cli/command.h"

/* What a shell offers for a value or an argument. The shells' templates know these names. */
struct offer {
	const char
	    *kind; /* nothing, files, folders, processes, users, events, program, words or list */
	const char *words; /* for the last two, with spaces between; otherwise "" */
};

struct subcommand {
	const char *word, *summary;
};

/* A place on a command line: after "hotlens", after "hotlens mem", after "hotlens mem report". */
struct level {
	const char *name; /* "", "mem", "mem report" */
	option_vec options;
	VEC(struct subcommand) subcommands;
	struct offer arguments;
};

typedef VEC(struct level) level_vec;

/* Without refused options, and with the negations that the help mentions. */
level_vec levels_list(struct arena *arena);
void levels_free(level_vec *levels);

struct offer option_offer(const struct option_spec *option, struct arena *arena);

/* "-i" and "--input", either of which it may lack. */
string_vec option_spellings(const struct option_spec *option, struct arena *arena);

/* Appends the text with a backslash before each of the `special` characters. */
void put_escaped(struct strbuf *out, const char *text, const char *special);

/* Appends those of the options that need a value, each after a space. */
void put_valued_options(const struct level *level, struct arena *arena, struct strbuf *out);

/* Each appends what takes the place of the mark in its template. */
typedef void table_writer(const level_vec *levels, struct arena *arena, struct strbuf *out);
table_writer write_bash_tables, write_zsh_tables, write_fish_tables, write_man_overview;

/* "hotlens-mem-report" */
const char *man_page_name(const struct command *command, struct arena *arena);
void write_man_title(const char *page, struct strbuf *out);
void write_man_page(const struct command *command, struct arena *arena, struct strbuf *out);

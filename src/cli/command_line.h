/* What a command line asks for: the program's own options, then a command and its words. */
#pragma once

#include "cli/command.h"

struct command_line {
	enum choice paging;
	const char *build_id_dir;
	bool wants_version, wants_help;
	const struct command *command; /* NULL if the line names none */
	string_vec early_words;        /* options before a subcommand; ended by NULL if there are any */
	const char *const *words;      /* after the command's name; ended by NULL */
	bool is_lacking;               /* it asks for a command or program option that hotlens lacks */
	bool is_misuse;                /* the error is in an option or argument */
	string_vec all_words;
};

/* Those before the command. */
extern const struct option_spec program_options[];

/* `words` follow the program's name. Free the line even after an error. */
struct error *command_line_read(struct command_line *line, char *const *words) MUST_CHECK;

/* Puts the options into the command's settings, and lists the other words. */
struct error *command_line_apply(struct command_line *line, void *settings, string_vec *arguments)
    MUST_CHECK;

void command_line_free(struct command_line *line);

/* The first argument that is a recording or a bundle, if the command takes those only by -i. */
const char *command_stray_recording(const struct command *command, const string_vec *arguments);

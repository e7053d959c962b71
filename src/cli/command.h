/* What main needs to know of a command, and what it gives one. */
#pragma once

#include "base/arena.h"
#include "base/output.h"
#include "base/runtime.h"
#include "cli/options.h"

#define VERSION_LINE "hotlens version " HOTLENS_VERSION "\n"

struct invocation {
	struct runtime *runtime;
	struct output *output; /* standard output, through a pager on a terminal */
	string_vec arguments;  /* the words that are not options */
	char *const *argv;     /* the whole command line */
	const struct config *config;
	unsigned verbosity;
	bool quiet;
	bool reads_stdin; /* a recording comes from there, and so cannot be read again */
	int exit_status;  /* for a command that passes on a child's */
};

/* A key of ~/.perfconfig that gives the default of an option. */
struct config_binding {
	const char *key, *option;
};

struct command {
	const char *name; /* may be two words, as "mem report" */
	const char *summary, *arguments, *examples;
	const struct option_spec *options;
	const struct config_binding *bindings; /* ended by a NULL key; may be NULL */
	void (*configured)(void *settings);    /* between those and the typed options; may be NULL */
	size_t settings_size;
	const void *defaults; /* the settings before any option; NULL for zeros */
	size_t max_arguments;
	bool takes_command; /* options end at the first argument */
	struct error *(*run)(struct invocation *invocation, void *settings);
	/* Frees what options put into the settings, whether the command ran or not; may be NULL. */
	void (*release)(void *settings);
	const char *const *lacked_subcommands; /* perf's, which `run` refuses; NULL or ended by it */
};

/* Ended by NULL. */
extern const struct command *const commands[];

/* The settings before any option. */
void *command_settings_new(const struct command *command);
void command_settings_free(const struct command *command, void *settings);

/* The lines of the examples, without indentation. */
string_vec command_examples(const struct command *command, struct arena *arena);

/* A term, and its meaning wrapped from the column `indent` on. */
void help_add_entry(struct strbuf *text, const char *term, const char *meaning, int indent);
void help_for_program(struct strbuf *text);
void help_for_command(const struct command *command, struct strbuf *text);

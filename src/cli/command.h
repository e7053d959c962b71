/* What main needs to know of a command, and what it gives one. */
#pragma once

#include "base/output.h"
#include "base/runtime.h"
#include "cli/options.h"

struct invocation {
	struct runtime *runtime;
	struct output *output; /* standard output, through a pager on a terminal */
	string_vec arguments;  /* the words that are not options */
	char *const *argv;     /* the whole command line */
	const struct config *config;
	unsigned verbosity;
	bool quiet;
	int exit_status; /* for a command that passes on a child's */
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
};

/* Ended by NULL. */
extern const struct command *const commands[];

void help_for_program(struct strbuf *text);
void help_for_command(const struct command *command, struct strbuf *text);

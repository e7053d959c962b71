/* The options that commands share, and the way from them to an open session. */
#pragma once

#include "cli/command.h"
#include "query/selection.h"

/* -i, -f, -v and --jobs; a command that has -q points it at `quiet`. */
struct input_settings {
	struct session_options session;
	unsigned verbosity;
	bool quiet;
	uint64_t jobs;
};

#define INPUT_DEFAULTS                                         \
	{                                                          \
		.session.images = {.demangle = true, .modules = true } \
	}

/* The callback of an option that adds a path to a struct session_options. */
struct error *parse_inputs(void *field, const char *value, bool negated) MUST_CHECK;

/* With the first, the last -i counts; with the other, session_open merges the recordings. */
extern const struct option_spec input_options[], merged_input_options[];

/*
 * --symfs, -k, --kallsyms, --ignore-vmlinux, --demangle and --demangle-kernel, for the same
 * settings.
 */
extern const struct option_spec symbol_options[];

/* --itrace and --wall, for the same settings. */
extern const struct option_spec trace_options[], wall_options[];

/* Every filter, for a struct selection_options. */
extern const struct option_spec filter_options[];

/* An option callback for a regular expression. */
struct error *parse_pattern(void *field, const char *value, bool negated) MUST_CHECK;

/* For --stdio-color, on an enum choice. */
struct error *parse_color(void *field, const char *value, bool negated) MUST_CHECK;

/* Applies verbosity, threads and configuration, and settles the default input. */
struct error *input_prepare(struct invocation *invocation, struct input_settings *settings)
    MUST_CHECK;

/* input_prepare, then session_open. */
struct error *input_open(struct invocation *invocation, struct input_settings *settings,
                         struct session *session) MUST_CHECK;

/* Makes the error a refusal. A recording from standard input is put back there for another perf. */
struct error *input_refuse(struct invocation *invocation, const struct session *session,
                           struct error *error) MUST_CHECK;

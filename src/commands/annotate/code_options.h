/* How annotations look, in text and in the browser; and whether a command opens the browser. */
#pragma once

#include "cli/command.h"
#include "commands/annotate/code_browser.h"
#include "commands/annotate/text.h"

struct code_settings {
	struct annotate_style style;
	const char *prefix;
	uint64_t prefix_strip;
	enum syntax syntax;
	enum choice source, line_numbers;
	bool hide_source;
};

#define CODE_DEFAULTS \
	{.style = {.offsets = true, .offset_level = OFFSETS_OF_TARGETS}, .hide_source = true}

/* -M, --asm-raw, --source, --prefix, --prefix-strip and --percent-type. */
extern const struct option_spec code_options[];

/* -n, --show-total-period and the labels of the compact form, for the same settings. */
extern const struct option_spec listing_options[];

/* The keys of the configuration for those. */
#define LISTING_BINDINGS                                                                     \
	{"annotate.hide_src_code", "hide-source"}, {"annotate.offset_level", "offset-level"},    \
	    {"annotate.show_linenr", "line-numbers"}, {"annotate.show_nr_jumps", "jump-counts"}, \
	    {"annotate.show_nr_samples", "show-nr-samples"},                                     \
	    {"annotate.show_total_period", "show-total-period"}, {"annotate.use_offset", "offsets"}

/* For -M, on an enum syntax. */
struct error *parse_syntax(void *field, const char *value, bool negated) MUST_CHECK;

/* For a command that lacks those options. */
struct error *listing_configure(struct code_settings *settings, const struct config *config)
    MUST_CHECK;

/* Checks the settings, and completes their style. */
struct error *code_settings_settle(struct code_settings *settings) MUST_CHECK;

/*
 * From --tui, whether text was asked for, the key tui.COMMAND of the configuration, and whether a
 * person is at a terminal.
 */
struct error *browser_wanted(const struct invocation *invocation, const char *command,
                             enum choice tui, bool wants_text, bool *wanted) MUST_CHECK;

/* A zeroed one may be closed. It must not move. */
struct browser {
	struct tui tui;
	struct code_browser code;
};

/* Takes the terminal. The settings must be settled. */
struct error *browser_open(struct browser *browser, const struct invocation *invocation,
                           const struct code_settings *settings) MUST_CHECK;
void browser_close(struct browser *browser);

/*
 * Opens the browser on the first function of the printer's plan, with its disassembler. The scope
 * needs no heading, events or targets.
 */
struct error *browse_plan(const struct invocation *invocation, const struct code_settings *settings,
                          struct annotate_printer *printer, struct code_scope scope) MUST_CHECK;

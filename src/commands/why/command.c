/* hotlens why */
#include "base/text.h"
#include "cli/input.h"
#include "commands/why/why.h"

struct why_settings {
	struct input_settings input;
	struct selection_options selection;
	struct why_options why;
	const char *format;
	bool json;
};

#define S struct why_settings

static const struct option_spec options[] = {
    INCLUDE(merged_input_options, S, input),
    FLAG('q', "quiet", S, input.quiet, "print no notes"),
    INTEGER('n', "findings", "N", S, why.limit, "show at most so many findings (default 4)",
            .ours = true),
    STRING(0, "format", "FORMAT", S, format,
           "text, or gcc for lines of file:line:column: note: ...", .ours = true,
           .words = "text gcc"),
    STRING(0, "remarks", "DIR", S, why.remarks, "where the compiler saved its optimization records",
           .ours = true),
    FLAG(0, "json", S, json, "print JSON", .ours = true),
    EXTEND(filter_options, S, selection, ""),
    INCLUDE(symbol_options, S, input),
    OPTIONS_END,
};

static const struct why_settings defaults = {.input = INPUT_DEFAULTS, .why.limit = 4};

static struct error *run(struct invocation *invocation, void *opaque_settings)
{
	struct why_settings *settings = opaque_settings;
	bool as_notes = settings->format && text_equal(settings->format, "gcc");
	if (settings->format && !as_notes && !text_equal(settings->format, "text"))
		return error_new("--format: '%s' is neither text nor gcc", settings->format);
	if (settings->format && settings->json)
		return error_new("--json cannot be used with --format, which lays out text");
	if (!settings->why.limit)
		return error_new("-n (--findings) must be 1 or more");
	struct stat status;
	if (settings->why.remarks && (stat(settings->why.remarks, &status) || !S_ISDIR(status.st_mode)))
		return error_new("--remarks: %s is not a folder", settings->why.remarks);
	settings->why.function = invocation->arguments.count ? invocation->arguments.items[0] : NULL;
	settings->why.is_filtered = selection_options_filter(&settings->selection);

	AUTO(session_close) struct session session = {0};
	AUTO(selection_free) struct selection selection = {0};
	AUTO(why_free) struct why why = {&session, &selection, .options = &settings->why};
	TRY(input_open(invocation, &settings->input, &session));
	TRY(selection_parse(&selection, &settings->selection, &session));
	TRY(why_build(&why));
	if (settings->json)
		return why_print_json(&why, invocation->output);
	AUTO(strbuf_free) struct strbuf text = {0};
	(as_notes ? why_put_notes : why_put_text)(&text, &why);
	return output_write(invocation->output, &text);
}

const struct command why_command = {
    .name = "why",
    .summary = "name the causes of the time, and what to change",
    .arguments = "[FUNCTION]",
    .examples = "  hotlens why\n"
                "  hotlens why parse_line\n"
                "  hotlens why --format gcc\n",
    .options = options,
    .settings_size = sizeof(struct why_settings),
    .defaults = &defaults,
    .max_arguments = 1,
    .run = run,
};

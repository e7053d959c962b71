/* Prints the last section of docs/compatibility.md from the commands' tables of options. */
#include "base/interner.h"
#include "base/text.h"
#include "cli/command.h"

#include <stdio.h>

void out_of_memory(void)
{
	abort();
}

static void put_name(const struct option_spec *option, struct strbuf *text)
{
	if (option->letter)
		strbuf_printf(text, "`-%c`%s", option->letter, option->name ? " " : "");
	if (option->name)
		strbuf_printf(text, "`--%s`", option->name);
}

static void put_working(const option_vec *options, bool ours, bool is_ignored, const char *lead,
                        struct strbuf *text)
{
	const char *joint = lead;
	vec_each (option, options) {
		if (option->kind != OPTION_REFUSED && option->ours == ours &&
		    (option->kind == OPTION_IGNORED) == is_ignored) {
			strbuf_puts(text, joint);
			put_name(option, text);
			joint = ", ";
		}
	}
	strbuf_puts(text, joint == lead ? "" : ".\n");
}

/* Options with one reason share a row. */
static void put_refused(const option_vec *options, struct strbuf *text)
{
	AUTO(interner_free) struct interner reasons = {0};
	vec_each (option, options)
		if (option->kind == OPTION_REFUSED)
			interner_add_string(&reasons, option->help);
	strbuf_puts(text, reasons.entries.count ? "\n| Refused | Why |\n|---|---|\n" : "");
	for (uint32_t id = 0; id < reasons.entries.count; id++) {
		const char *joint = "| ";
		vec_each (option, options) {
			if (option->kind == OPTION_REFUSED &&
			    text_equal(option->help, interner_string(&reasons, id))) {
				strbuf_puts(text, joint);
				put_name(option, text);
				joint = ", ";
			}
		}
		strbuf_printf(text, " | %s |\n", interner_string(&reasons, id));
	}
}

int main(void)
{
	AUTO(strbuf_free) struct strbuf text = {0};
	strbuf_puts(
	    &text,
	    "## Options\n\n`make docs` writes this section from the tables that parse the options. "
	    "`hotlens COMMAND --help` says what each does.\n");
	for (const struct command *const *command = commands; *command; command++) {
		AUTO_VEC option_vec options = {0};
		options_flatten((*command)->options, 0, &options);
		if (!options.count)
			continue;
		strbuf_printf(&text, "\n### %s\n", (*command)->name);
		put_working(&options, false, false, "\nThese work: ", &text);
		put_working(&options, false, true, "\nAccepted without effect: ", &text);
		put_working(&options, true, false, "\nOnly in hotlens: ", &text);
		put_refused(&options, &text);
	}
	return fputs(strbuf_string(&text), stdout) < 0;
}

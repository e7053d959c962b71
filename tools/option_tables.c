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

static bool is_ignored(const struct option_spec *option)
{
	return option->kind == OPTION_IGNORED;
}

static bool is_added(const struct option_spec *option)
{
	return option->ours;
}

static void put_list(const option_vec *options, bool (*is_listed)(const struct option_spec *),
                     const char *lead, struct strbuf *text)
{
	const char *joint = lead;
	vec_each (option, options) {
		if (is_listed(option)) {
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
	    &text, "## Options\n\nEvery option of perf 7.2 works, except those that are refused below. "
	           "An option that only picks how perf\nworks inside is accepted and has no effect; "
	           "`hotlens COMMAND --help` says why. `make docs` writes this section.\n");
	AUTO(interner_free) struct interner sections = {0};
	AUTO_VEC VEC(const char *) first_users = {0};
	for (const struct command *const *command = commands; *command; command++) {
		AUTO_VEC option_vec options = {0};
		options_flatten((*command)->options, 0, &options);
		AUTO(strbuf_free) struct strbuf section = {0};
		put_list(&options, is_added, "\nOnly in hotlens: ", &section);
		put_list(&options, is_ignored, "\nAccepted without effect: ", &section);
		put_refused(&options, &section);
		if (!*strbuf_string(&section))
			continue;
		strbuf_printf(&text, "\n### %s\n", (*command)->name);
		uint32_t id = interner_add_string(&sections, strbuf_string(&section));
		if (id < first_users.count) {
			strbuf_printf(&text, "\nAs for `%s`.\n", first_users.items[id]);
			continue;
		}
		vec_push(&first_users, (*command)->name);
		strbuf_puts(&text, strbuf_string(&section));
	}
	return fputs(strbuf_string(&text), stdout) < 0;
}

/* The text of --help, made from the tables of commands and options. */
#include "cli/command.h"

enum {
	LINE_WIDTH = 80,
	HELP_COLUMN = 30
};

/* Continues the line that starts at `line_start`, and indents the lines after it. */
static void add_wrapped(struct strbuf *text, size_t line_start, const char *words, int indent)
{
	for (bool first = true; *words; first = false) {
		size_t length = strcspn(words, " ");
		size_t column = text->size - line_start;
		if (first ? column + 2 > (size_t)indent && column : column + 1 + length > LINE_WIDTH) {
			strbuf_putc(text, '\n');
			line_start = text->size;
			column = 0;
		}
		strbuf_repeat(text, ' ', column < (size_t)indent ? indent - (ptrdiff_t)column : !!column);
		strbuf_add(text, words, length);
		words += length + strspn(words + length, " ");
	}
	strbuf_putc(text, '\n');
}

void help_add_entry(struct strbuf *text, const char *term, const char *meaning, int indent)
{
	size_t line_start = text->size;
	strbuf_printf(text, "  %s", term);
	add_wrapped(text, line_start, meaning, indent);
}

void help_for_program(struct strbuf *text)
{
	strbuf_puts(text, "hotlens shows where a Linux program spends its time, from perf.data.\n\n"
	                  "Usage: hotlens [--no-pager] [--buildid-dir DIR] COMMAND [OPTIONS]\n\n"
	                  "Commands:\n");
	for (const struct command *const *command = commands; *command; command++)
		help_add_entry(text, (*command)->name, (*command)->summary, 16);
	strbuf_puts(text, "\n'hotlens COMMAND --help' gives a command's options, with examples.\n");
}

void help_for_command(const struct command *command, struct strbuf *text)
{
	strbuf_printf(text, "Usage: hotlens %s [OPTIONS]%s%s\n\n", command->name,
	              command->arguments ? " " : "", command->arguments ? command->arguments : "");
	add_wrapped(text, text->size, command->summary, 0);
	strbuf_puts(text, "\nExamples:\n");
	AUTO(arena_free) struct arena arena = {0};
	AUTO_VEC string_vec examples = command_examples(command, &arena);
	vec_each (example, &examples)
		strbuf_printf(text, "  %s\n", *example);
	AUTO_VEC option_vec options = {0};
	AUTO(strbuf_free) struct strbuf synopsis = {0}, refused = {0};
	options_flatten(command->options, 0, &options);
	strbuf_puts(text, options.count ? "\nOptions:\n" : "");
	vec_each (option, &options) {
		if (option->kind == OPTION_REFUSED) {
			if (option->name)
				strbuf_printf(&refused, "--%s ", option->name);
			else
				strbuf_printf(&refused, "-%c ", option->letter);
			continue;
		}
		synopsis.size = 0;
		strbuf_puts(&synopsis, option->letter ? "" : "    ");
		option_synopsis(option, &synopsis);
		help_add_entry(text, strbuf_string(&synopsis), option->help, HELP_COLUMN);
	}
	if (refused.size) {
		strbuf_puts(text, "\nOptions of perf that are refused, each with its reason when used:\n");
		add_wrapped(text, text->size, strbuf_string(&refused), 2);
	}
}

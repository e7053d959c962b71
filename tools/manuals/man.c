/* Man pages: one for each command, and the lists in hotlens(1). */
#include "manuals.h"

#include "cli/command_line.h"

#include <ctype.h>
#include <time.h>

/* Formatters turn these into typographic signs, which no shell would take if they were pasted. */
static void put_line(struct strbuf *out, const char *text)
{
	static const char *const escapes[128] = {['\\'] = "\\e",  ['-'] = "\\-",   ['\''] = "\\(aq",
	                                         ['`'] = "\\(ga", ['~'] = "\\(ti", ['^'] = "\\(ha"};
	strbuf_puts(out, *text == '.' ? "\\&" : "");
	for (; *text; text++) {
		unsigned char byte = *text;
		if (byte < ARRAY_COUNT(escapes) && escapes[byte])
			strbuf_puts(out, escapes[byte]);
		else
			strbuf_putc(out, *text);
	}
	strbuf_putc(out, '\n');
}

static void put_entry(struct strbuf *out, const char *term, const char *meaning)
{
	strbuf_puts(out, ".TP\n.B\n");
	put_line(out, term);
	put_line(out, meaning);
}

static void put_options(const struct option_spec *table, bool refused, const char *heading,
                        struct strbuf *out)
{
	AUTO_VEC option_vec options = {0};
	options_flatten(table, 0, &options);
	vec_each (option, &options) {
		if ((option->kind == OPTION_REFUSED) != refused)
			continue;
		AUTO(strbuf_free) struct strbuf synopsis = {0};
		option_synopsis(option, &synopsis);
		strbuf_puts(out, heading);
		heading = "";
		put_entry(out, strbuf_string(&synopsis), option->help);
	}
}

const char *man_page_name(const struct command *command, struct arena *arena)
{
	char *name = arena_printf(arena, "hotlens-%s", command->name);
	for (char *space = name; (space = strchr(space, ' '));)
		*space = '-';
	return name;
}

void write_man_title(const char *page, struct strbuf *out)
{
	/* So that a build can be reproduced. */
	const char *epoch = getenv("SOURCE_DATE_EPOCH");
	time_t when = epoch ? strtoll(epoch, NULL, 10) : time(NULL);
	struct tm day = {0};
	gmtime_r(&when, &day);
	strbuf_puts(out, ".TH ");
	for (; *page; page++)
		strbuf_putc(out, toupper((unsigned char)*page));
	strbuf_printf(out, " 1 %d-%02d-%02d \"hotlens " HOTLENS_VERSION "\"\n.nh\n.ad l\n",
	              1900 + day.tm_year, 1 + day.tm_mon, day.tm_mday);
}

void write_man_overview(const level_vec *levels, struct arena *arena, struct strbuf *out)
{
	(void)levels;
	strbuf_puts(out, ".SH COMMANDS\n");
	for (const struct command *const *command = commands; *command; command++)
		put_entry(out, arena_printf(arena, "%s(1)", man_page_name(*command, arena)),
		          (*command)->summary);
	put_options(program_options, false, ".SH OPTIONS\n", out);
}

void write_man_page(const struct command *command, struct arena *arena, struct strbuf *out)
{
	const char *name = man_page_name(command, arena);
	write_man_title(name, out);
	strbuf_puts(out, ".SH NAME\n");
	put_line(out, arena_printf(arena, "%s - %s", name, command->summary));
	strbuf_puts(out, ".SH SYNOPSIS\n.B\n");
	put_line(out, arena_printf(arena, "hotlens %s", command->name));
	put_line(out, arena_printf(arena, "[OPTIONS]%s%s", command->arguments ? " " : "",
	                           command->arguments ?: ""));
	strbuf_puts(out, ".SH EXAMPLES\n.nf\n");
	AUTO_VEC string_vec examples = command_examples(command, arena);
	vec_each (example, &examples)
		put_line(out, *example);
	strbuf_puts(out, ".fi\n");
	put_options(command->options, false, ".SH OPTIONS\n", out);
	put_options(command->options, true,
	            ".SH REFUSED OPTIONS\nperf has these, and hotlens ends with an error.\n", out);
	if (command->bindings)
		strbuf_puts(out, ".SH CONFIGURATION\nThese keys of\n.I \\(ti/.perfconfig\n"
		                 "give the defaults of options.\n");
	for (const struct config_binding *at = command->bindings; at && at->key; at++)
		put_entry(out, at->key, arena_printf(arena, "--%s", at->option));
	strbuf_puts(out, ".SH SEE ALSO\n.BR hotlens (1)\n");
}

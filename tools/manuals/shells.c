/* The tables that the completions of bash, zsh and fish look things up in. */
#include "manuals.h"

static void write_bash_level(const struct level *level, struct arena *arena, struct strbuf *out)
{
	strbuf_printf(out, "\t'%s')\n\t\targuments='%s %s' subcommands='", level->name,
	              level->arguments.kind, level->arguments.words);
	vec_each (subcommand, &level->subcommands)
		strbuf_printf(out, " %s", subcommand->word);
	strbuf_puts(out, "'\n\t\tvalued='");
	put_valued_options(level, arena, out);
	strbuf_puts(out, "'\n\t\toptions=(\n");
	vec_each (option, &level->options) {
		struct offer offer = option->value ? option_offer(option, arena) : (struct offer){0};
		AUTO_VEC string_vec spellings = option_spellings(option, arena);
		vec_each (spelling, &spellings) {
			strbuf_printf(out, "\t\t\t[%s]='", *spelling);
			if (offer.kind)
				strbuf_printf(out, "%s%s %s", option->attached_only ? "=" : "", offer.kind,
				              offer.words);
			strbuf_puts(out, "'\n");
		}
	}
	strbuf_puts(out, "\t\t)\n\t\t;;\n");
}

void write_bash_tables(const level_vec *levels, struct arena *arena, struct strbuf *out)
{
	vec_each (level, levels)
		write_bash_level(level, arena, out);
}

/* Inside double quotes, for a function that gives the `special` characters a meaning. */
static void put_zsh_text(struct strbuf *out, const char *text, const char *special)
{
	AUTO(strbuf_free) struct strbuf once = {0};
	put_escaped(&once, text, special);
	put_escaped(out, strbuf_string(&once), "\\\"$`");
}

static void write_zsh_option(const struct option_spec *option, const char *spelling,
                             struct arena *arena, struct strbuf *out)
{
	const char *joint = spelling[1] == '-' ? (option->attached_only ? "=-" : "=")
	                                       : (option->attached_only ? "-" : "+");
	strbuf_printf(out, "\t\t\t\"*%s%s[", spelling, option->value ? joint : "");
	put_zsh_text(out, option->help, "\\[]:");
	strbuf_putc(out, ']');
	if (option->value) {
		struct offer offer = option_offer(option, arena);
		strbuf_puts(out, option->implied ? "::" : ":");
		put_zsh_text(out, option->value, "\\:");
		strbuf_printf(out, ": _hotlens_offer %s %s", offer.kind, offer.words);
	}
	strbuf_puts(out, "\"\n");
}

void write_zsh_tables(const level_vec *levels, struct arena *arena, struct strbuf *out)
{
	vec_each (level, levels) {
		strbuf_printf(out, "\t'%s')\n\t\targuments='%s %s'\n\t\tsubcommands=(\n", level->name,
		              level->arguments.kind, level->arguments.words);
		vec_each (subcommand, &level->subcommands) {
			strbuf_printf(out, "\t\t\t\"%s:", subcommand->word);
			put_zsh_text(out, subcommand->summary, "\\");
			strbuf_puts(out, "\"\n");
		}
		strbuf_puts(out, "\t\t)\n\t\tspecs=(\n");
		vec_each (option, &level->options) {
			AUTO_VEC string_vec spellings = option_spellings(option, arena);
			vec_each (spelling, &spellings)
				write_zsh_option(option, *spelling, arena, out);
		}
		strbuf_puts(out, "\t\t)\n\t\t;;\n");
	}
}

static void begin_fish_line(const struct level *level, struct strbuf *out)
{
	strbuf_printf(out, "complete -c hotlens -n '__hotlens_at \"%s\"'", level->name);
}

static void put_fish_offer(struct offer offer, struct strbuf *out)
{
	if (text_equal(offer.kind, "files"))
		strbuf_puts(out, " -F");
	else
		strbuf_printf(out, " -f -a '(__hotlens_offer %s %s)'", offer.kind, offer.words);
}

static void end_fish_line(const char *description, struct strbuf *out)
{
	strbuf_puts(out, " -d '");
	put_escaped(out, description, "\\'");
	strbuf_puts(out, "'\n");
}

static void write_fish_level(const struct level *level, struct arena *arena, struct strbuf *out)
{
	strbuf_printf(out, "\nset -ga __hotlens_levels '%s'\nset -ga __hotlens_arguments %s\n",
	              level->name, level->arguments.kind);
	strbuf_puts(out, "set -ga __hotlens_valued '");
	put_valued_options(level, arena, out);
	strbuf_puts(out, "'\n");
	begin_fish_line(level, out);
	put_fish_offer(level->arguments, out);
	strbuf_putc(out, '\n');
	vec_each (subcommand, &level->subcommands) {
		begin_fish_line(level, out);
		strbuf_printf(out, " -a %s", subcommand->word);
		end_fish_line(subcommand->summary, out);
	}
	vec_each (option, &level->options) {
		begin_fish_line(level, out);
		if (option->letter)
			strbuf_printf(out, " -s %c", option->letter);
		if (option->name)
			strbuf_printf(out, " -l %s", option->name);
		if (option->value) {
			strbuf_puts(out, option->implied ? "" : " -r");
			put_fish_offer(option_offer(option, arena), out);
		}
		end_fish_line(option->help, out);
	}
}

void write_fish_tables(const level_vec *levels, struct arena *arena, struct strbuf *out)
{
	vec_each (level, levels)
		write_fish_level(level, arena, out);
}

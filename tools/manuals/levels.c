/* The tables of commands and options, as the shells' completions see them. */
#include "manuals.h"

#include "cli/command_line.h"
#include "query/keys/keys.h"
#include "query/keys/measures.h"

#include <ctype.h>

/* The lower-case words of "[hw|cache|PATTERN]...". */
static struct offer alternatives(const char *text, struct arena *arena)
{
	AUTO_VEC string_vec pieces = {0};
	const char *words = "";
	text_split(text, "[]|. ", arena, &pieces);
	vec_each (piece, &pieces)
		if (islower((unsigned char)**piece))
			words = arena_printf(arena, "%s%s%s", words, *words ? " " : "", *piece);
	return (struct offer){"words", words};
}

static struct offer keys(bool with_measures, struct arena *arena)
{
	AUTO(strbuf_free) struct strbuf names = {0};
	sort_key_list(&names);
	if (with_measures)
		measure_list(&names);
	return (struct offer){"list", arena_strdup(arena, strbuf_string(&names) + 1)};
}

struct offer option_offer(const struct option_spec *option, struct arena *arena)
{
	static const char *const kinds[][2] = {{"FILE", "files"},
	                                       {"DIR", "folders"},
	                                       {"PID", "processes"},
	                                       {"USER", "users"},
	                                       {"EVENTS", "events"}};
	const char *value = option->value;
	if (option->words)
		return (struct offer){strstr(value, "LIST") || strchr(value, ',') ? "list" : "words",
		                      option->words};
	if (strchr(value, '|'))
		return alternatives(value, arena);
	if (text_equal(value, "KEYS"))
		return keys(option->letter == 'F', arena);
	for (size_t i = 0; i < ARRAY_COUNT(kinds); i++)
		if (text_starts_with(value, kinds[i][0]))
			return (struct offer){kinds[i][1], ""};
	return (struct offer){"nothing", ""};
}

static struct offer arguments_offer(const struct command *command, struct arena *arena)
{
	const char *text = command->arguments;
	if (command->takes_command)
		return (struct offer){"program", ""};
	if (!text || strstr(text, "FUNCTION") || strstr(text, "SYMBOL"))
		return (struct offer){"nothing", ""};
	struct offer offer = alternatives(text, arena);
	return strchr(text, '|') && *offer.words ? offer : (struct offer){"files", ""};
}

static option_vec offered_options(const struct option_spec *table, struct arena *arena)
{
	AUTO_VEC option_vec all = {0};
	option_vec offered = {0};
	options_flatten(table, 0, &all);
	vec_each (option, &all) {
		if (option->kind == OPTION_REFUSED)
			continue;
		vec_push(&offered, *option);
		const char *negation = option->name ? arena_printf(arena, "--no-%s", option->name) : NULL;
		if (negation && strstr(option->help, negation))
			vec_push(&offered, (struct option_spec){
			                       .name = negation + 2,
			                       .help = arena_printf(arena, "turn --%s off", option->name)});
	}
	vec_push(&offered, (struct option_spec){.name = "help", .help = "show the options"});
	return offered;
}

/* The level of that name, which is added if it is new. */
static struct level *level_named(level_vec *levels, const char *name,
                                 const struct option_spec *table, struct arena *arena)
{
	vec_each (level, levels)
		if (text_equal(level->name, name))
			return level;
	vec_push(levels, (struct level){.name = name,
	                                .options = offered_options(table, arena),
	                                .arguments = {"nothing", ""}});
	return vec_last(levels);
}

level_vec levels_list(struct arena *arena)
{
	level_vec levels = {0};
	level_named(&levels, "", program_options, arena);
	for (const struct command *const *each = commands; *each; each++) {
		const struct command *command = *each;
		const char *space = strchrnul(command->name, ' ');
		const char *first = arena_copy(arena, command->name, space - command->name);
		size_t known = levels.count;
		struct level *level = level_named(&levels, first, command->options, arena);
		if (levels.count > known)
			vec_push(&levels.items[0].subcommands, (struct subcommand){first, command->summary});
		if (*space) {
			vec_push(&level->subcommands, (struct subcommand){space + 1, command->summary});
			level = level_named(&levels, command->name, command->options, arena);
		}
		level->arguments = arguments_offer(command, arena);
	}
	return levels;
}

void levels_free(level_vec *levels)
{
	vec_each (level, levels) {
		vec_free(&level->options);
		vec_free(&level->subcommands);
	}
	vec_free(levels);
}

string_vec option_spellings(const struct option_spec *option, struct arena *arena)
{
	string_vec spellings = {0};
	if (option->letter)
		vec_push(&spellings, arena_printf(arena, "-%c", option->letter));
	if (option->name)
		vec_push(&spellings, arena_printf(arena, "--%s", option->name));
	return spellings;
}

void put_escaped(struct strbuf *out, const char *text, const char *special)
{
	for (; *text; text++) {
		strbuf_repeat(out, '\\', strchr(special, *text) != NULL);
		strbuf_putc(out, *text);
	}
}

void put_valued_options(const struct level *level, struct arena *arena, struct strbuf *out)
{
	vec_each (option, &level->options) {
		AUTO_VEC string_vec spellings = option_spellings(option, arena);
		vec_each (spelling, &spellings)
			if (option->value && !option->implied)
				strbuf_printf(out, " %s", *spelling);
	}
}

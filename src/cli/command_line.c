#include "cli/command_line.h"

#include "base/file_kind.h"
#include "base/text.h"

enum {
	SHORTEST_SUBCOMMAND = 3 /* as in perf, "rec" and "rep" will do */
};

#define LINE struct command_line

const struct option_spec program_options[] = {
    CHOICE('p', "paginate", LINE, paging, "use a pager on a terminal (default)"),
    CHOICE(0, "pager", LINE, paging, "the same; --no-pager prints without one"),
    STRING(0, "buildid-dir", "DIR", LINE, build_id_dir, "the build-id cache (default: ~/.debug)"),
    FLAG('v', "version", LINE, wants_version, "print the version"),
    OPTIONS_END,
};

static string_vec first_words(const char *const *words, size_t count)
{
	string_vec copy = {0};
	for (size_t i = 0; i <= count; i++)
		vec_push(&copy, i < count ? words[i] : NULL);
	return copy;
}

static bool are_options_of(const struct command *command, const char *const *words, size_t count)
{
	AUTO_VEC string_vec copy = first_words(words, count);
	void *scratch = command_settings_new(command);
	struct parsed_words parsed = {0};
	struct error *error =
	    options_parse(command->options, scratch, (char *const *)copy.items, true, &parsed);
	bool are_options = !error && !parsed.arguments.count;
	error_free(error);
	vec_free(&parsed.arguments);
	command_settings_free(command, scratch);
	return are_options;
}

static bool abbreviates(const char *word, const char *subcommand)
{
	return strlen(word) >= SHORTEST_SUBCOMMAND && text_starts_with(subcommand, word);
}

static bool is_lacked_subcommand(const struct command *command, const char *const *words)
{
	for (const char *const *name = command->lacked_subcommands; name && *name; name++)
		for (size_t i = 0; words[i]; i++)
			if (abbreviates(words[i], *name) && are_options_of(command, words, i))
				return true;
	return false;
}

/* "report" for "mem report" and the family "mem"; "" for "report" and "report"; otherwise NULL. */
static const char *name_in_family(const struct command *command, const char *family)
{
	size_t length = strcspn(command->name, " ");
	if (strlen(family) != length || !text_starts_with(command->name, family))
		return NULL;
	return command->name + length + (command->name[length] == ' ');
}

/*
 * The subcommand is the first word that names one and is no option's value. If the options before
 * each such word are wrong, the first is taken, so that the error is about them.
 */
static void find_subcommand(struct command_line *line, const char *family)
{
	const char *const *words = line->words;
	size_t place = 0;
	bool is_certain = false;
	for (size_t i = 0; words[i] && !is_certain && (!i || words[0][0] == '-'); i++) {
		for (const struct command *const *command = commands; *command; command++) {
			const char *name = name_in_family(*command, family);
			if (!name || !abbreviates(words[i], name))
				continue;
			is_certain = are_options_of(*command, words, i);
			if (is_certain || !line->command)
				line->command = *command, place = i;
		}
	}
	if (line->command) {
		line->early_words = first_words(words, place);
		line->words += place + 1;
	}
}

static struct error *unknown_command(const char *name)
{
	AUTO(strbuf_free) struct strbuf near = {0};
	bool is_family = false;
	for (const struct command *const *command = commands; *command; command++) {
		is_family |= name_in_family(*command, name) != NULL;
		if (edit_distance(name, (*command)->name) <= 2 || text_starts_with((*command)->name, name))
			strbuf_printf(&near, "%s'%s'", near.size ? " or " : "", (*command)->name);
	}
	if (near.size)
		return error_new("'%s' is not a %scommand; did you mean %s?", name,
		                 is_family ? "whole " : "", strbuf_string(&near));
	return error_new("'%s' is not a command; 'hotlens --help' lists them", name);
}

static struct error *find_command(struct command_line *line)
{
	const char *family = *line->words++;
	for (const struct command *const *command = commands; *command; command++) {
		const char *name = name_in_family(*command, family), *next = *line->words;
		if (!name)
			continue;
		if (!*name) {
			line->command = *command;
			line->is_lacking = is_lacked_subcommand(*command, line->words);
			return NULL;
		}
		find_subcommand(line, family);
		line->wants_help |= next && (text_equal(next, "-h") || text_equal(next, "--help"));
		if (line->command || line->wants_help)
			return NULL;
		break;
	}
	line->is_lacking = true;
	return unknown_command(family);
}

struct error *command_line_read(struct command_line *line, char *const *words)
{
	struct parsed_words parsed = {0};
	struct error *error = options_parse(program_options, line, words, true, &parsed);
	vec_push(&parsed.arguments, NULL);
	line->all_words = parsed.arguments;
	line->words = line->all_words.items;
	line->is_lacking = line->is_misuse = error;
	TRY(error);
	line->wants_help = parsed.wants_help;
	const char *first = *line->words;
	if (first && text_equal(first, "help")) {
		line->wants_help = true;
		line->words++;
	}
	return *line->words ? find_command(line) : NULL;
}

const char *command_stray_recording(const struct command *command, const string_vec *arguments)
{
	if (command->takes_command)
		return NULL;
	vec_each (word, arguments) {
		enum file_kind kind = file_kind_of(*word);
		if (kind == FILE_KIND_RECORDING || kind == FILE_KIND_BUNDLE)
			return are_options_of(command, (const char *[]){"--input", *word}, 2) ? *word : NULL;
	}
	return NULL;
}

static struct error *parse_words(const struct command_line *line, void *settings,
                                 struct parsed_words *parsed)
{
	const struct command *command = line->command;
	if (line->early_words.count)
		TRY(options_parse(command->options, settings, (char *const *)line->early_words.items, true,
		                  parsed));
	if (parsed->arguments.count)
		return error_new("'%s' comes before the subcommand, and is no option",
		                 parsed->arguments.items[0]);
	TRY(options_parse(command->options, settings, (char *const *)line->words,
	                  command->takes_command, parsed));
	if (!parsed->wants_help && parsed->arguments.count > command->max_arguments)
		return error_new("'%s' is one argument too many%s",
		                 parsed->arguments.items[command->max_arguments],
		                 command_stray_recording(command, &parsed->arguments)
		                     ? "; each recording needs an -i before it"
		                     : "");
	return NULL;
}

struct error *command_line_apply(struct command_line *line, void *settings, string_vec *arguments)
{
	struct parsed_words parsed = {0};
	struct error *error = parse_words(line, settings, &parsed);
	*arguments = parsed.arguments;
	line->wants_help = parsed.wants_help;
	line->is_misuse = error;
	return error_wrap(error, "%s", line->command->name);
}

void command_line_free(struct command_line *line)
{
	vec_free(&line->early_words);
	vec_free(&line->all_words);
}

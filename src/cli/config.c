#include "cli/config.h"

#include "base/text.h"
#include "base/text_file.h"

#include <ctype.h>
#include <inttypes.h>

enum {
	CONFIG_SIZE_LIMIT = 1 << 20
};

static const char blanks[] = " \t";

static const char *lower_case_copy(struct arena *arena, const char *text, size_t length)
{
	while (length && strchr(blanks, text[length - 1]))
		length--;
	char *copy = arena_copy(arena, text, length);
	for (char *at = copy; *at; at++)
		*at = tolower((unsigned char)*at);
	return copy;
}

/* Up to a comment, with quotes and backslashes taken out. NULL if a quote is left open. */
static const char *unquote(struct arena *arena, const char *text)
{
	char *value = arena_strdup(arena, text), *out = value, *end = value;
	bool quoted = false;
	for (text += strspn(text, blanks); *text && (quoted || !strchr("#;", *text)); text++) {
		if (*text == '"') {
			quoted = !quoted;
			continue;
		}
		text += text[0] == '\\' && text[1];
		*out++ = *text;
		if (quoted || !strchr(blanks, *text))
			end = out;
	}
	*end = '\0';
	return quoted ? NULL : value;
}

static struct error *parse_line(struct config *config, const char *line, const char *place,
                                const char **section)
{
	if (*line == '[') {
		const char *close = strchr(line, ']');
		if (!close)
			return error_new("%s: the section's name has no ']'", place);
		line += 1 + strspn(line + 1, blanks);
		*section = lower_case_copy(&config->arena, line, close - line);
		line = close + 1 + strspn(close + 1, blanks);
	}
	if (!*line || strchr("#;", *line))
		return NULL;
	size_t length = strcspn(line, "=#;");
	const char *value = line[length] == '=' ? unquote(&config->arena, line + length + 1) : "true";
	if (!value)
		return error_new("%s: a quote is not closed", place);
	const char *name = lower_case_copy(&config->arena, line, length);
	const char *key = arena_printf(&config->arena, "%s.%s", *section, name);
	vec_push(&config->entries, (struct config_entry){key, value, place});
	return NULL;
}

struct config_parser {
	struct config *config;
	const char *path, *section;
	struct error *first_error;
};

static void take_line(void *context, struct text_line line)
{
	struct config_parser *parser = context;
	if (parser->first_error)
		return;
	const char *place =
	    arena_printf(&parser->config->arena, "%s:%" PRIu64, parser->path, line.number);
	parser->first_error = parse_line(parser->config, line.text, place, &parser->section);
}

static struct error *load_file(struct config *config, const char *path, struct runtime *runtime)
{
	struct stat status;
	if (stat(path, &status) != 0 || !status.st_size)
		return NULL;
	if (status.st_uid != 0 && status.st_uid != geteuid()) {
		runtime_say(runtime, SEVERITY_WARNING, "%s belongs to another user and is ignored", path);
		return NULL;
	}
	inputs_add(&runtime->inputs, path, &status, INPUT_SETTING);
	struct config_parser parser = {.config = config, .path = path, .section = ""};
	struct error *error = text_file_read(path, CONFIG_SIZE_LIMIT, take_line, &parser);
	if (error)
		error_free(parser.first_error);
	return error ?: parser.first_error;
}

struct error *config_load(struct config *config, struct runtime *runtime)
{
	const char *only = getenv("PERF_CONFIG"), *home = getenv("HOME");
	if (only)
		return load_file(config, only, runtime);
	if (!getenv("PERF_CONFIG_NOSYSTEM"))
		TRY(load_file(config, "/etc/perfconfig", runtime));
	if (!home || getenv("PERF_CONFIG_NOGLOBAL"))
		return NULL;
	return load_file(config, arena_printf(&config->arena, "%s/.perfconfig", home), runtime);
}

void config_free(struct config *config)
{
	vec_free(&config->entries);
	arena_free(&config->arena);
}

void config_set(struct config *config, const char *key, const char *value)
{
	vec_push(&config->entries, (struct config_entry){key, value, "the command line"});
}

const char *config_get(const struct config *config, const char *key)
{
	for (size_t i = config->entries.count; i--;)
		if (text_equal(config->entries.items[i].key, key))
			return config->entries.items[i].value;
	return NULL;
}

struct error *config_apply(const struct config *config, const struct command *command,
                           void *settings)
{
	vec_each (entry, &config->entries)
		for (const struct config_binding *at = command->bindings; at && at->key; at++)
			if (text_equal(entry->key, at->key))
				TRY(error_wrap(options_set(command->options, settings, at->option, entry->value),
				               "%s: %s", entry->place, entry->key));
	return NULL;
}

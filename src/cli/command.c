#include "cli/command.h"

#include "base/text.h"

void *command_settings_new(const struct command *command)
{
	void *settings = xcalloc(1, command->settings_size);
	if (command->defaults)
		memcpy(settings, command->defaults, command->settings_size);
	return settings;
}

void command_settings_free(const struct command *command, void *settings)
{
	if (command->release)
		command->release(settings);
	free(settings);
}

string_vec command_examples(const struct command *command, struct arena *arena)
{
	string_vec lines = {0};
	text_split(command->examples, "\n", arena, &lines);
	vec_each (line, &lines)
		*line += strspn(*line, " ");
	return lines;
}

/* The commands, in the order of the help. */
#include "cli/command.h"

extern const struct command annotate_command;
extern const struct command report_command;
extern const struct command script_command;
extern const struct command evlist_command;
extern const struct command buildid_list_command;

const struct command *const commands[] = {
    &report_command, &annotate_command,     &script_command,
    &evlist_command, &buildid_list_command, NULL,
};

/* The commands, in the order of the help. */
#include "cli/command.h"

extern const struct command annotate_command;

const struct command *const commands[] = {
    &annotate_command,
    NULL,
};

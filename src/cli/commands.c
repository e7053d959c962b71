/* The commands, in the order of the help. */
#include "cli/command.h"

const struct command *const commands[] = {
    NULL,
};

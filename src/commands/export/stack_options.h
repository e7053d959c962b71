/* From a command line to a stack table, for the commands that write one out. */
#pragma once

#include "commands/export/stack_table.h"
#include "commands/report/command.h"

/* Report's options for input, symbols, filters and stacks, for a struct report_settings. */
extern const struct option_spec stack_input_options[];

/* Opens run->session, and sets run->filter and run->options. */
struct error *stack_input_open(struct invocation *invocation, struct report_settings *settings,
                               struct report_run *run) MUST_CHECK;

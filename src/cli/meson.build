cli_sources = files(
  'command.c',
  'command_line.c',
  'commands.c',
  'config.c',
  'faults.c',
  'help.c',
  'input.c',
  'next_perf.c',
  'options.c',
  'terminal.c',
)

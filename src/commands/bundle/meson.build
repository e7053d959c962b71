cli_sources += files(
  'command.c',
  'plan.c',
  'text.c',
)

cli_sources += files(
  'calls.c',
  'command.c',
  'json.c',
  'text.c',
  'why.c',
)

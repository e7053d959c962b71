cli_sources += files(
  'calls.c',
  'command.c',
  'json.c',
  'reasons.c',
  'text.c',
  'why.c',
)

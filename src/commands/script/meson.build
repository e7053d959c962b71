cli_sources += files(
  'addresses.c',
  'code.c',
  'command.c',
  'fields.c',
  'line.c',
  'names.c',
  'script.c',
)

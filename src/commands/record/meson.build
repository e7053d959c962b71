cli_sources += files(
  'doctor_command.c',
  'list_command.c',
  'options.c',
  'record_command.c',
  'stat_command.c',
  'stat_text.c',
  'top_command.c',
)

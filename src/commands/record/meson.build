cli_sources += files(
  'buildid_cache_command.c',
  'doctor_command.c',
  'list_command.c',
  'options.c',
  'record_command.c',
  'stat_command.c',
  'stat_text.c',
  'top_command.c',
  'version_command.c',
)

cli_sources += files(
  'attr_text.c',
  'build_ids.c',
  'buildid_list_command.c',
  'dump.c',
  'events.c',
  'evlist_command.c',
  'header.c',
  'ibs_text.c',
  'record_text.c',
  'stats.c',
  'tasks.c',
)

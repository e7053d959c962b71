cli_sources += files(
  'c2c.c',
  'c2c_browser.c',
  'c2c_columns.c',
  'c2c_command.c',
  'c2c_json.c',
  'c2c_scan.c',
  'c2c_sharing.c',
  'c2c_text.c',
  'c2c_totals.c',
  'mem_command.c',
  'mem_dump.c',
)

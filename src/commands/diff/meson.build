cli_sources += files(
  'calibration.c',
  'cells.c',
  'change_words.c',
  'code.c',
  'code_rows.c',
  'code_text.c',
  'command.c',
  'diff.c',
  'gate.c',
  'inputs.c',
  'json.c',
  'text.c',
)

sources += files(
  'line.c',
  'screen.c',
  'table_lines.c',
  'tui.c',
)

sources += files(
  'cell.c',
  'json.c',
  'table.c',
  'text.c',
)

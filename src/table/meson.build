sources += files(
  'cell.c',
  'json.c',
  'json_document.c',
  'json_values.c',
  'table.c',
  'text.c',
)

sources += files(
  'annotate_compact.c',
  'annotate_long.c',
  'annotate_page.c',
  'annotate_text.c',
  'instruction.c',
)

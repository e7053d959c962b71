sources += files(
  'expression.c',
  'sites.c',
  'stack.c',
  'unwind.c',
)

sources += files(
  'expression.c',
  'stack.c',
  'unwind.c',
  'unwind_points.c',
)

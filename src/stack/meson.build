sources += files(
  'chain_maker.c',
  'expression.c',
  'stack.c',
  'unwind.c',
  'unwind_points.c',
)

sources += files(
  'chain_maker.c',
  'completion.c',
  'expression.c',
  'stack.c',
  'unwind.c',
  'unwind_points.c',
)

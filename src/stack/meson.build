sources += files(
  'branches.c',
  'chain.c',
  'expression.c',
  'sites.c',
  'stack.c',
  'unwind.c',
)

sources += files(
  'branches.c',
  'chain.c',
  'expression.c',
  'sites.c',
  'stack.c',
  'stitch.c',
  'summary.c',
  'unwind.c',
)

sources += files(
  'branches.c',
  'chain.c',
  'expression.c',
  'plain_steps.c',
  'sites.c',
  'stack.c',
  'stitch.c',
  'summary.c',
  'unwind.c',
)

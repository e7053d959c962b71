sources += files(
  'branches.c',
  'chain.c',
  'expression.c',
  'plain_steps.c',
  'sites.c',
  'skid.c',
  'stack.c',
  'stitch.c',
  'summary.c',
  'unwind.c',
)

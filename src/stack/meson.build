sources += files(
  'chain_maker.c',
  'completion.c',
  'entries.c',
  'expression.c',
  'lost_frame_pointer.c',
  'leaf_callers.c',
  'stack.c',
  'summary.c',
  'unwind.c',
  'unwind_points.c',
)

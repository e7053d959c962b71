sources += files(
  'chain_maker.c',
  'completion.c',
  'expression.c',
  'lost_frame_pointer.c',
  'leaf_callers.c',
  'stack.c',
  'unwind.c',
  'unwind_points.c',
)

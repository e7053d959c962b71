sources += files(
  'annotation.c',
  'annotation_plan.c',
  'function_search.c',
  'sampled.c',
)

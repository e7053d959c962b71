sources += files(
  'report.c',
  'report_columns.c',
  'report_rows.c',
  'annotation.c',
  'annotation_plan.c',
  'function_search.c',
  'sampled.c',
)

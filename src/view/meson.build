sources += files(
  'report.c',
  'report_columns.c',
  'report_rows.c',
  'annotation.c',
  'annotation_plan.c',
  'exact_report.c',
  'focused_scan.c',
  'function_name.c',
  'function_search.c',
  'sampled.c',
)

sources += files(
  'exact.c',
  'filter.c',
  'order.c',
  'profile.c',
  'scan.c',
  'session.c',
  'time_filter.c',
  'tracepoints.c',
)

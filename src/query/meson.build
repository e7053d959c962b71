sources += files(
  'filter.c',
  'session.c',
  'time_filter.c',
)

sources += files(
  'filter.c',
  'profile.c',
  'scan.c',
  'session.c',
  'time_filter.c',
)

sources += files(
  'aux.c',
  'itrace.c',
  'pass.c',
  'trace.c',
)

sources += files(
  'change.c',
  'matcher.c',
)

sources += files(
  'build.c',
  'spaces.c',
  'timeline.c',
)

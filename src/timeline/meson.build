sources += files(
  'build.c',
  'live.c',
  'spaces.c',
  'timeline.c',
)

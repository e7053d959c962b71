sources += files(
  'build.c',
  'mappings.c',
  'spaces.c',
  'timeline.c',
)

sources += files(
  'build.c',
  'mappings.c',
  'namespaces.c',
  'spaces.c',
  'timeline.c',
)

sources += files(
  'build.c',
  'jit_code.c',
  'mappings.c',
  'namespaces.c',
  'spaces.c',
  'timeline.c',
)

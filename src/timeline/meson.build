sources += files(
  'build.c',
  'jit_code.c',
  'mappings.c',
  'spaces.c',
  'timeline.c',
)

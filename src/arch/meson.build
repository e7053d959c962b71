sources += files(
  'arch.c',
)

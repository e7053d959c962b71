sources += files(
  'manifest.c',
  'reader.c',
  'tar.c',
  'writer.c',
)

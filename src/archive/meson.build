sources += files(
  'manifest.c',
  'member_names.c',
  'reader.c',
  'tar.c',
  'writer.c',
)

sources += files(
  'eh_frame.c',
  'elf_file.c',
  'elf_tables.c',
  'inflate.c',
)
